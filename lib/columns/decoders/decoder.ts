import type { ExportedArray } from '../../binding/addon.js';
import { LanceError, type Path, show, showPath } from '../../errors.js';
import type { Phrase } from '../../wording.js';

/** Options for the JavaScript form of values that can be read in more than one. */
export interface DecodeOptions {
  /**
   * How int64 and uint64 values are read. With `'number'`, one that is not a safe integer is `INVALID_VALUE`.
   * Default `'bigint'`.
   */
  readonly int64?: 'bigint' | 'number' | undefined;
  /**
   * How timestamps finer than milliseconds are read: `'exact'` gives bigints, and `'date'` gives Dates, rounded
   * down to the millisecond. Default `'exact'`.
   */
  readonly timestamps?: 'exact' | 'date' | undefined;
}

export const READ_AS_ARROW = 'read the column as Arrow';

/** Gives the values of one exported array, row by row. Rows must be asked for in ascending order. */
export abstract class Decoder {
  /** The validity bitmap; `undefined` if no row is null. */
  readonly validity: Uint8Array | undefined;

  constructor({ validity, nullCount, length }: ExportedArray) {
    // An array of the null type has nulls without a bitmap.
    this.validity =
      nullCount === 0 ? undefined : new Uint8Array(validity ?? new ArrayBuffer((length + 7) >> 3));
  }

  /** The value of a row that is not null. */
  abstract at(row: number): unknown;

  orNull(row: number): unknown {
    return this.validity === undefined || bitAt(this.validity, row) ? this.at(row) : null;
  }

  /** Which of the array's `count` rows are not null. */
  validRows(count: number): Uint32Array {
    const rows = new Uint32Array(count);
    let found = 0;
    for (let row = 0; row < count; row++)
      if (!this.validity || bitAt(this.validity, row)) rows[found++] = row;
    return rows.subarray(0, found);
  }

  /** The values of the rows from `start` to `end`. */
  slice(start: number, end: number): unknown[] {
    const values = arrayOfLength(end - start);
    for (let row = start; row < end; row++) values[row - start] = this.orNull(row);
    return values;
  }
}

/** Decodes a mostly null array that was exported without the slots of its nulls. */
export class PackedDecoder extends Decoder {
  readonly #positions: Uint32Array;
  readonly #values: Decoder;
  #index = 0;

  constructor(array: ExportedArray, values: Decoder) {
    super(array);
    this.#positions = new Uint32Array(array.positions!);
    this.#values = values;
  }

  at(row: number): unknown {
    while (this.#positions[this.#index]! < row) this.#index++;
    return this.#values.at(this.#index);
  }

  override validRows(): Uint32Array {
    return this.#positions;
  }
}

export function bitAt(bits: Uint8Array, index: number): boolean {
  return ((bits[index >> 3]! >> (index & 7)) & 1) === 1;
}

/** An array to fill. One that grows by `push` would take room for at least 17 items. */
export function arrayOfLength<Item>(length: number): Item[] {
  // oxlint-disable-next-line unicorn/no-new-array -- `Array.from` would store every item twice
  return new Array<Item>(length);
}

export function unreadable(path: Path, value: unknown, problem: string, remedy: Phrase): LanceError {
  return new LanceError(
    'INVALID_VALUE',
    `Column ${showPath(path)}: ${typeof value === 'string' ? show(value) : String(value)} ${problem}.`,
    { path, value, remedy },
  );
}
