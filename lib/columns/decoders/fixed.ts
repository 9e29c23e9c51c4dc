// Decoders of values that all have one size.
import type { ExportedArray } from '../../binding/addon.js';
import type { Path } from '../../errors.js';
import { widthOf } from '../../schema/logical-type.js';
import type { TypedArray } from '../../schema/row-types.js';
import type { DataType, DecimalType, TimestampType } from '../../schema/types.js';
import { option, phrase } from '../../wording.js';
import { formatDecimal } from '../values/decimal.js';
import { HALF_FORMATS, fromHalf } from '../values/half.js';
import { NUMBER_ARRAYS } from '../values/kinds.js';
import { MAX_DATE_MS, UNIT_DIGITS } from '../values/time.js';
import { type DecodeOptions, Decoder, READ_AS_ARROW, bitAt, unreadable } from './decoder.js';

const WORD = 2 ** 32;

/**
 * Decodes a numeric column into a typed array, with arbitrary values for nulls. Gives `undefined` for other types.
 */
export function decodeNumbers(
  array: ExportedArray,
  type: DataType,
  options: DecodeOptions,
  path: Path,
): TypedArray | undefined {
  if (type.kind === 'float16' || type.kind === 'bfloat16') {
    const format = HALF_FORMATS[type.kind];
    return Float32Array.from(new Uint16Array(array.values!), (bits) => fromHalf(bits, format));
  }
  const Numbers = NUMBER_ARRAYS[type.kind];
  if (!Numbers) return undefined;
  const exact = new Numbers(array.values!);
  if (options.int64 !== 'number' || !type.kind.endsWith('int64')) return exact;

  const words = new Int32Array(array.values!);
  const numbers = new Float64Array(array.length);
  const least = type.kind === 'int64' ? Number.MIN_SAFE_INTEGER : 0;
  for (let row = 0; row < numbers.length; row++) {
    const number = (numbers[row] = int64At(words, row * 2));
    if (number >= least && number <= Number.MAX_SAFE_INTEGER) continue;
    if (array.validity && !bitAt(new Uint8Array(array.validity), row)) continue;
    const remedy = phrase`scan without ${option('int64', { value: 'number' })}`;
    throw unreadable(path, exact[row], 'is not a safe integer', remedy);
  }
  return numbers;
}

export class NumberDecoder extends Decoder {
  constructor(
    array: ExportedArray,
    readonly numbers: TypedArray,
  ) {
    super(array);
  }

  at(row: number): unknown {
    return this.numbers[row];
  }
}

export class NullDecoder extends Decoder {
  at(): null {
    return null;
  }

  override validRows(): Uint32Array {
    return new Uint32Array(0);
  }
}

export class BoolDecoder extends Decoder {
  readonly #bits: Uint8Array;

  constructor(array: ExportedArray) {
    super(array);
    this.#bits = new Uint8Array(array.values!);
  }

  at(row: number): boolean {
    return bitAt(this.#bits, row);
  }
}

export class FixedBinaryDecoder extends Decoder {
  readonly #bytes: Uint8Array;
  readonly #size: number;

  constructor(array: ExportedArray, size: number) {
    super(array);
    this.#bytes = new Uint8Array(array.values!);
    this.#size = size;
  }

  at(row: number): Uint8Array {
    return this.#bytes.slice(row * this.#size, (row + 1) * this.#size);
  }
}

/** The base of decoders that read integers as 32-bit words, so that a small one needs no bigint. */
abstract class WordsDecoder extends Decoder {
  protected readonly words: Int32Array;
  protected readonly wordsPerValue: number;

  constructor(array: ExportedArray, type: DataType) {
    super(array);
    this.words = new Int32Array(array.values!);
    this.wordsPerValue = widthOf(type) / 4;
  }

  /** The low 64 bits of a value, rounded to a number. */
  protected numberAt(row: number): number {
    return this.wordsPerValue === 1 ? this.words[row]! : int64At(this.words, row * this.wordsPerValue);
  }

  protected bigintAt(row: number): bigint {
    const first = row * this.wordsPerValue;
    let value = BigInt(this.words[first + this.wordsPerValue - 1]!);
    for (let word = first + this.wordsPerValue - 2; word >= first; word--)
      value = (value << 32n) | BigInt(this.words[word]! >>> 0);
    return value;
  }
}

export class DecimalDecoder extends WordsDecoder {
  readonly #scale: number;

  constructor(array: ExportedArray, type: DecimalType) {
    super(array, type);
    this.#scale = type.scale;
  }

  at(row: number): string {
    const low = this.numberAt(row);
    let isSmall = Number.isSafeInteger(low);
    for (let word = 2; word < this.wordsPerValue; word++)
      isSmall &&= this.words[row * this.wordsPerValue + word] === (low < 0 ? -1 : 0);
    return formatDecimal(isSmall ? low : this.bigintAt(row), this.#scale);
  }
}

/** Decodes counts of a unit of `msPerUnit` milliseconds, which is at least 1, as Dates. */
export class DateDecoder extends WordsDecoder {
  readonly #msPerUnit: number;
  readonly #path: Path;

  constructor(array: ExportedArray, type: DataType, msPerUnit: number, path: Path) {
    super(array, type);
    this.#msPerUnit = msPerUnit;
    this.#path = path;
  }

  at(row: number): Date {
    return dateOf(this.numberAt(row) * this.#msPerUnit, this.#path);
  }
}

/** Decodes timestamps that are finer than milliseconds as Dates, rounded down. */
export class RoundedDateDecoder extends WordsDecoder {
  readonly #perMs: number;
  readonly #path: Path;

  constructor(array: ExportedArray, type: TimestampType, path: Path) {
    super(array, type);
    this.#perMs = 10 ** (UNIT_DIGITS[type.unit] - UNIT_DIGITS.ms);
    this.#path = path;
  }

  at(row: number): Date {
    // Long division, a word at a time, stays within the integers that a number holds.
    const high = this.words[row * 2 + 1]!;
    const highMs = Math.floor(high / this.#perMs);
    const rest = (high - highMs * this.#perMs) * WORD + (this.words[row * 2]! >>> 0);
    return dateOf(highMs * WORD + Math.floor(rest / this.#perMs), this.#path);
  }
}

function int64At(words: Int32Array, index: number): number {
  return words[index + 1]! * WORD + (words[index]! >>> 0);
}

function dateOf(ms: number, path: Path): Date {
  if (Math.abs(ms) <= MAX_DATE_MS) return new Date(ms);
  throw unreadable(path, ms, 'is more milliseconds from 1970 than a Date can hold', READ_AS_ARROW);
}
