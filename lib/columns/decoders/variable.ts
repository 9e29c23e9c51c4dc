// Decoders of strings, JSON and bytes.
import { isAscii } from 'node:buffer';
import type { ExportedArray } from '../../binding/addon.js';
import { jsonValue } from '../values/json.js';
import { Decoder, arrayOfLength } from './decoder.js';

/**
 * ASCII text is decoded in pieces of this size and then sliced. A slice keeps its whole piece alive, so pieces are
 * short.
 */
const TEXT_PIECE_BYTES = 8 << 10;

/** The number of strings that are remembered for reuse, and their greatest length in bytes. */
const [REUSED_STRINGS, MAX_REUSED_BYTES] = [256, 32];

/** Strings are no longer looked up once the misses lead the hits by this many. */
const MAX_MISSES = 128;

export class BinaryDecoder extends Decoder {
  readonly #bytes: Uint8Array;
  readonly #offsets: Int32Array;

  constructor(array: ExportedArray) {
    super(array);
    this.#bytes = new Uint8Array(array.values!);
    this.#offsets = new Int32Array(array.offsets!);
  }

  at(row: number): Uint8Array {
    return this.#bytes.slice(this.#offsets[row], this.#offsets[row + 1]);
  }
}

/** Decodes strings. A short one that repeats is made only once, which leaves less for the garbage collector. */
export class TextDecoder extends Decoder {
  readonly #bytes: Buffer;
  readonly #offsets: Int32Array;
  readonly #isAscii: boolean;
  #piece = '';
  #pieceStart = 0;
  /** By hash: a row that was decoded before, and its string. */
  #reused: (number | string)[] | undefined;
  #missesLeft: number;

  constructor(array: ExportedArray) {
    super(array);
    this.#bytes = Buffer.from(array.values!);
    this.#offsets = new Int32Array(array.offsets ?? new ArrayBuffer(0));
    this.#isAscii = isAscii(this.#bytes);
    this.#missesLeft = array.length - array.nullCount > MAX_MISSES ? MAX_MISSES : 0;
  }

  at(row: number): string {
    const start = this.#offsets[row]!;
    const end = this.#offsets[row + 1]!;
    if (this.#missesLeft > 0 && end > start && end - start <= MAX_REUSED_BYTES)
      return this.#reusedOrNew(row, start, end);
    return this.#text(start, end);
  }

  #text(start: number, end: number): string {
    if (!this.#isAscii) return this.#bytes.toString('utf8', start, end);
    if (end > this.#pieceStart + this.#piece.length) {
      this.#piece = this.#bytes.toString('latin1', start, Math.max(end, start + TEXT_PIECE_BYTES));
      this.#pieceStart = start;
    }
    return this.#piece.slice(start - this.#pieceStart, end - this.#pieceStart);
  }

  #reusedOrNew(row: number, start: number, end: number): string {
    const [bytes, offsets] = [this.#bytes, this.#offsets];
    const reused = (this.#reused ??= arrayOfLength<number | string>(REUSED_STRINGS * 2).fill(''));
    const hash = bytes[start]! * 31 + bytes[(start + end) >> 1]! * 127 + bytes[end - 1]! + (end - start) * 57;
    const slot = (hash & (REUSED_STRINGS - 1)) * 2;
    const earlier = reused[slot];
    if (typeof earlier === 'number' && offsets[earlier + 1]! - offsets[earlier]! === end - start) {
      const shift = offsets[earlier]! - start;
      let at = start;
      while (at < end && bytes[at] === bytes[at + shift]) at++;
      if (at === end) {
        if (this.#missesLeft < MAX_MISSES) this.#missesLeft++;
        return reused[slot + 1] as string;
      }
    }
    this.#missesLeft -= earlier === '' ? 1 : 4;
    reused[slot] = row;
    return (reused[slot + 1] = this.#text(start, end));
  }
}

/** Decodes JSON. It parses many small values as one array, because each call of the parser has its cost. */
export class JsonDecoder extends Decoder {
  readonly #texts: TextDecoder;
  readonly #offsets: Int32Array;
  #values: unknown[] = [];
  #firstRow = 0;

  constructor(array: ExportedArray) {
    super(array);
    this.#texts = new TextDecoder(array);
    this.#offsets = new Int32Array(array.offsets ?? new ArrayBuffer(0));
  }

  at(row: number): unknown {
    if (row >= this.#firstRow + this.#values.length) this.#parseFrom(row);
    return this.#values[row - this.#firstRow];
  }

  #parseFrom(first: number): void {
    const offsets = this.#offsets;
    const end = Math.min(offsets.length - 1, first + TEXT_PIECE_BYTES);
    const texts = [this.#texts.at(first)];
    for (let row = first + 1; row < end && offsets[row + 1]! - offsets[first]! <= TEXT_PIECE_BYTES; row++)
      texts.push((this.#texts.orNull(row) as string | null) || 'null');
    this.#values =
      texts.length === 1 ? [jsonValue(texts[0]!)] : (jsonValue(`[${texts.join()}]`) as unknown[]);
    this.#firstRow = first;
  }
}
