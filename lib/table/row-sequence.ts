// The sequences in which a fragment of a table with stable row ids keeps a number for each physical row: its id,
// the version that created it, and the version that last updated it.
import {
  type EncodedU64Array,
  RowDatasetVersionSequence,
  RowIdSequence,
  type U64Segment,
} from './generated/messages.js';
import { decode, encode, toNumber } from './messages.js';

/** About the bytes that a segment takes besides its array or bitmap. */
const SEGMENT_BYTES = 12;

/** A number for each row, kept as runs. Within a run ids count up, and versions stay the same. */
export class RowSequence {
  length = 0;
  /** For each run, its first row and that row's number. */
  readonly #starts: number[] = [];
  readonly #firsts: number[] = [];
  #lastFound = 0;

  private constructor(readonly step: 0 | 1) {}

  static ofIds(bytes?: Uint8Array | null): RowSequence {
    const ids = new RowSequence(1);
    for (const segment of bytes ? decode(RowIdSequence, bytes).segments : [])
      forEachRun(segment, (first, count) => ids.push(first, count));
    return ids;
  }

  static ofVersions(bytes?: Uint8Array | null): RowSequence {
    const versions = new RowSequence(0);
    // Of a run's offsets only their count means anything, because compaction leaves them as they were.
    for (const { offsets, version } of bytes ? decode(RowDatasetVersionSequence, bytes).runs : [])
      forEachRun(offsets ?? {}, (_, count) => versions.push(toNumber(version), count));
    return versions;
  }

  /** Appends `count` rows, of which the first has the number `first`. */
  push(first: number, count = 1): void {
    if (count === 0) return;
    const run = this.#starts.length - 1;
    if (run < 0 || first !== this.#firsts[run]! + (this.length - this.#starts[run]!) * this.step) {
      this.#starts.push(this.length);
      this.#firsts.push(first);
    }
    this.length += count;
  }

  at(row: number): number {
    const starts = this.#starts;
    let run = this.#lastFound;
    if (row < starts[run]! || row >= this.#endOf(run)) {
      run = 0;
      for (let end = starts.length; end - run > 1;) {
        const middle = (run + end) >>> 1;
        if (starts[middle]! <= row) run = middle;
        else end = middle;
      }
      this.#lastFound = run;
    }
    return this.#firsts[run]! + (row - starts[run]!) * this.step;
  }

  encode(): Uint8Array {
    if (this.step === 1) return encode(RowIdSequence, { segments: this.#segments() });
    const runs = this.#starts.map((start, run) => ({
      offsets: { range: { start, end: this.#endOf(run) } },
      version: this.#firsts[run]!,
    }));
    return encode(RowDatasetVersionSequence, { runs });
  }

  #endOf(run: number): number {
    return run + 1 < this.#starts.length ? this.#starts[run + 1]! : this.length;
  }

  /** Cuts ids into ranges, bitmaps for ranges with many holes, and arrays for ids in no order. */
  #segments(): U64Segment.$Properties[] {
    const segments: U64Segment.$Properties[] = [];
    const firsts = this.#firsts;
    const idAfter = (run: number): number => firsts[run]! + this.#endOf(run) - this.#starts[run]!;
    let scattered: number[] = [];
    const endScattered = (): void => {
      const offsets = new Uint8Array(BigUint64Array.from(scattered, BigInt).buffer);
      if (scattered.length > 0) segments.push({ array: { u64Array: { offsets } } });
      scattered = [];
    };
    for (let run = 0, next; run < firsts.length; run = next) {
      // A run joins a bitmap if its bits, and those of the gap before it, take less room than a segment.
      const joins = (later: number): boolean =>
        firsts[later]! > idAfter(later - 1) && idAfter(later) - idAfter(later - 1) < SEGMENT_BYTES * 8;
      const isShort = idAfter(run) - firsts[run]! < SEGMENT_BYTES * 8;
      for (next = run + 1; isShort && next < firsts.length && joins(next);) next++;
      const [firstRow, endRow] = [this.#starts[run]!, this.#endOf(next - 1)];
      const [start, end] = [firsts[run]!, idAfter(next - 1)];
      if (endRow - firstRow < 4) {
        for (let row = firstRow; row < endRow; row++) scattered.push(this.at(row));
        continue;
      }
      endScattered();
      if (next === run + 1) {
        segments.push({ range: { start, end } });
        continue;
      }
      const bitmap = new Uint8Array(Math.ceil((end - start) / 8));
      for (let row = firstRow; row < endRow; row++) {
        const bit = this.at(row) - start;
        bitmap[bit >> 3]! |= 1 << (bit & 7);
      }
      segments.push({ rangeWithBitmap: { start, end, bitmap } });
    }
    endScattered();
    return segments;
  }
}

/** Calls `visit` with each stretch of consecutive numbers in a segment. */
function forEachRun(segment: U64Segment.$Properties, visit: (first: number, count: number) => void): void {
  const { range, rangeWithHoles, rangeWithBitmap, sortedArray, array } = segment;
  const bounds = range ?? rangeWithHoles ?? rangeWithBitmap;
  if (!bounds) return numbersOf(sortedArray ?? array).forEach((number) => visit(number, 1));
  let [start, end] = [toNumber(bounds.start), toNumber(bounds.end)];
  const bitmap = rangeWithBitmap?.bitmap;
  if (bitmap) {
    for (let bit = 0; bit < end - start; bit++)
      if ((bitmap[bit >> 3]! >> (bit & 7)) & 1) visit(start + bit, 1);
    return;
  }
  for (const hole of numbersOf(rangeWithHoles?.holes)) {
    visit(start, hole - start);
    start = hole + 1;
  }
  visit(start, end - start);
}

function numbersOf(array: EncodedU64Array.$Properties | null | undefined): Float64Array {
  const { u16Array, u32Array, u64Array } = array ?? {};
  const { base, offsets } = u16Array ?? u32Array ?? u64Array ?? {};
  const { buffer } = Uint8Array.from(offsets ?? []);
  const numbers: Iterable<number | bigint> = u16Array
    ? new Uint16Array(buffer)
    : u32Array
      ? new Uint32Array(buffer)
      : new BigUint64Array(buffer);
  const first = toNumber(base);
  return Float64Array.from(numbers, (offset) => first + Number(offset));
}
