// The order of a shuffled scan. Users resume training runs by it, so it must never change for a seed and a version.
//
// The rows are cut into blocks of neighbours, which are cheap to read together. The blocks are permuted, and the rows
// of each window of blocks are then shuffled among themselves. Rows that fit one window are shuffled uniformly.
import { createHash } from 'node:crypto';

const BLOCK_BYTES = 64 << 10;
const MAX_BLOCK_ROWS = 256;
const WINDOW_BYTES = 32 << 20;
const MAX_WINDOW_ROWS = 131_072;

const FEISTEL_ROUNDS = 6;

function rowsPerWindow(rowBytes: number): number {
  return Math.min(Math.max(Math.floor(WINDOW_BYTES / rowBytes), 1), MAX_WINDOW_ROWS);
}

export interface ShuffledRows {
  readonly seed: number;
  /** The offset of the first of the rows, and their number. */
  readonly first: number;
  readonly count: number;
  readonly rowBytes: number;
}

/** Gives the offsets of the rows in shuffled order, from position `start` up to `end`, one window at a time. */
export function* shuffledWindows(
  { seed, first, count, rowBytes }: ShuffledRows,
  start: number,
  end: number,
): Generator<Float64Array> {
  const digest = createHash('sha256').update(`${seed} ${first}`).digest();
  const keys = Array.from({ length: FEISTEL_ROUNDS + 1 }, (_, index) => digest.readUInt32LE(index * 4));
  const blockRows = Math.min(Math.max(Math.floor(BLOCK_BYTES / rowBytes), 1), MAX_BLOCK_ROWS);
  const blocks = Math.ceil(count / blockRows);
  // Windows are of equal size, so that the last is mixed as well as the others.
  const blocksPerWindow = Math.ceil(blocks / Math.ceil((blocks * blockRows) / rowsPerWindow(rowBytes)));

  for (let block = 0, position = 0; block < blocks && position < end; block += blocksPerWindow) {
    const starts = Array.from(
      { length: Math.min(blocksPerWindow, blocks - block) },
      (_, index) => permuted(block + index, blocks, keys) * blockRows,
    );
    const rows = starts.reduce((sum, row) => sum + Math.min(blockRows, count - row), 0);
    if (position + rows > start) {
      const offsets = new Float64Array(rows);
      const key = mix(keys.at(-1)! ^ block);
      let filled = 0;
      // The inside-out form of the Fisher-Yates shuffle.
      for (const from of starts) {
        for (let row = from; row < Math.min(from + blockRows, count); row++) {
          const place = Math.floor((mix(mix(filled) ^ key) / 2 ** 32) * (filled + 1));
          offsets[filled++] = offsets[place]!;
          offsets[place] = first + row;
        }
      }
      yield offsets.subarray(Math.max(start - position, 0), Math.min(end - position, rows));
    }
    position += rows;
  }
}

/**
 * A permutation of the numbers below `count` that needs no memory. It is a Feistel network with cycle walking, which
 * applies it again until the result is below `count`.
 */
function permuted(index: number, count: number, keys: readonly number[]): number {
  const side = Math.ceil(Math.sqrt(count));
  let value = index;
  do {
    let [left, right] = [Math.floor(value / side), value % side];
    for (let round = 0; round < FEISTEL_ROUNDS; round++)
      [left, right] = [right, (left + mix(right ^ keys[round]!)) % side];
    value = left * side + right;
  } while (value >= count);
  return value;
}

/** Scrambles 32 bits, with the constants of MurmurHash3's finaliser. */
function mix(bits: number): number {
  const once = Math.imul(bits ^ (bits >>> 16), 0x85_eb_ca_6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2_b2_ae_35);
  return (twice ^ (twice >>> 16)) >>> 0;
}
