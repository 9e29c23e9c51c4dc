// Decoders of lists, maps and vectors.
import type { ExportedArray } from '../../binding/addon.js';
import type { Path } from '../../errors.js';
import type { VectorType } from '../../schema/types.js';
import { Decoder, READ_AS_ARROW, unreadable } from './decoder.js';
import { NumberDecoder } from './fixed.js';

export class ListDecoder extends Decoder {
  readonly #offsets: Int32Array;
  readonly #items: Decoder;

  constructor(array: ExportedArray, items: Decoder) {
    super(array);
    this.#offsets = new Int32Array(array.offsets!);
    this.#items = items;
  }

  at(row: number): unknown[] {
    return this.#items.slice(this.#offsets[row]!, this.#offsets[row + 1]!);
  }
}

export class MapDecoder extends Decoder {
  readonly #offsets: Int32Array;
  readonly #keys: Decoder;
  readonly #values: Decoder;
  readonly #path: Path;

  constructor(array: ExportedArray, keys: Decoder, values: Decoder, path: Path) {
    super(array);
    this.#offsets = new Int32Array(array.offsets!);
    this.#keys = keys;
    this.#values = values;
    this.#path = path;
  }

  at(row: number): Map<unknown, unknown> {
    const map = new Map<unknown, unknown>();
    for (let start = this.#offsets[row]!, at = start; at < this.#offsets[row + 1]!; at++) {
      const key = this.#keys.orNull(at);
      if (map.set(key, this.#values.orNull(at)).size === at - start)
        throw unreadable(this.#path, key, 'is a key twice in one map', READ_AS_ARROW);
    }
    return map;
  }
}

/**
 * Other writers can leave nulls inside a vector. Such a vector is decoded as an array, because a typed array
 * cannot hold them.
 */
export class VectorDecoder extends Decoder {
  readonly #items: Decoder;
  readonly #size: number;
  /** False for times, whose bigints go into an ordinary array. */
  readonly #isNumeric: boolean;

  constructor(array: ExportedArray, items: Decoder, { size, item }: VectorType) {
    super(array);
    this.#items = items;
    this.#size = size;
    this.#isNumeric = !('unit' in item);
  }

  at(row: number): unknown {
    const [items, start, end] = [this.#items, row * this.#size, (row + 1) * this.#size];
    if (!this.#isNumeric || !(items instanceof NumberDecoder)) return items.slice(start, end);
    const withNulls = items.validity && items.slice(start, end);
    return withNulls?.includes(null) ? withNulls : items.numbers.slice(start, end);
  }
}
