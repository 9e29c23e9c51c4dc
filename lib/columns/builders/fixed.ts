// Builders of values that all have one size.
import type { RowsNode } from '../../binding/addon.js';
import { bufferTypeOf, widthOf } from '../../schema/logical-type.js';
import type { DataType, DecimalType, FixedBinaryType, TimestampType } from '../../schema/types.js';
import { doesNotFit, wrongKind } from '../value-rejection.js';
import { parseInteger, scaleDecimal, scaleShortDecimal } from '../values/decimal.js';
import { HALF_FORMATS, toHalf } from '../values/half.js';
import { parseIsoTime, parsed } from '../values/iso-time.js';
import { NUMBER_ARRAYS, type TypedArrayClass, bytesOf, timeOf } from '../values/kinds.js';
import { MAX_DATE_MS, MS_PER_DAY, UNIT_DIGITS, dateMilliseconds, scaleTimestamp } from '../values/time.js';
import { Builder, type BuilderContext, resized } from './builder.js';

const WORD = 2 ** 32;

/** Stores each value as `stride` elements of a typed array. */
export abstract class FixedBuilder extends Builder {
  values: Float64Array;
  readonly #stride: number;

  constructor(type: DataType, context: BuilderContext, Values: TypedArrayClass) {
    super(type, context);
    // Subclasses store only numbers, so any of these arrays serves as this one's type.
    this.values = new Values(0) as Float64Array;
    this.#stride = widthOf(type) / Values.BYTES_PER_ELEMENT;
    this.width = 1 + widthOf(type);
  }

  node(): RowsNode {
    const { present, values, declared } = this;
    return {
      layout: declared.kind === 'bool' ? 'bool' : 'fixed',
      type: bufferTypeOf(declared),
      present,
      values,
    };
  }

  /** The value in `slot` as a text for comparing: two slots give the same text only if they hold equal values. */
  textAt(slot: number): string {
    return this.values.subarray(slot * this.#stride, (slot + 1) * this.#stride).join();
  }

  override clear(start: number, end: number): void {
    super.clear(start, end);
    this.values.fill(0, start * this.#stride, end * this.#stride);
  }

  override resize(slots: number): void {
    super.resize(slots);
    this.values = resized(this.values, slots * this.#stride);
  }
}

export class BoolBuilder extends FixedBuilder {
  constructor(type: DataType, context: BuilderContext) {
    super(type, context, Uint8Array);
  }

  set(slot: number, value: unknown): void {
    if (typeof value !== 'boolean') throw wrongKind(value, this.declared, 'true or false');
    this.values[slot] = value ? 1 : 0;
  }
}

/** Builds integers of up to 32 bits. */
export class IntegerBuilder extends FixedBuilder {
  readonly min: number;
  readonly max: number;

  constructor(type: DataType, context: BuilderContext) {
    super(type, context, NUMBER_ARRAYS[type.kind]!);
    const count = 2 ** (widthOf(type) * 8);
    this.min = type.kind.startsWith('u') ? 0 : -count / 2;
    this.max = this.min + count - 1;
  }

  set(slot: number, value: unknown): void {
    this.values[slot] = Number(wholeNumberOf(value, this.declared, this.min, this.max));
  }
}

export class FloatBuilder extends FixedBuilder {
  constructor(type: DataType, context: BuilderContext) {
    super(type, context, NUMBER_ARRAYS[type.kind] ?? Uint16Array);
  }

  set(slot: number, value: unknown): void {
    const type = this.declared;
    if (typeof value === 'number') {
      const stored = type.kind === 'float64' ? value : narrow(value, type.kind);
      if (stored === undefined) throw doesNotFit(value, type, 'it would become infinite');
      this.values[slot] = stored;
    } else if (typeof value === 'bigint' && type.kind === 'float64') {
      const nearest = Number(value);
      if (!Number.isFinite(nearest) || BigInt(nearest) !== value) {
        throw doesNotFit(value, type, 'it would be rounded', 'use int64 or a decimal');
      }
      this.values[slot] = nearest;
    } else {
      throw wrongKind(value, type, 'a number');
    }
  }
}

/** Stores integers of any width as 32-bit words, so that a number needs no bigint. */
abstract class WordsBuilder extends FixedBuilder {
  readonly #words: number;

  constructor(type: DataType, context: BuilderContext) {
    super(type, context, Int32Array);
    this.#words = widthOf(type) / 4;
  }

  /** Stores a safe integer. Only a builder of 64-bit values may call it. */
  protected storeNumber(slot: number, value: number): void {
    this.values[slot * 2] = value | 0;
    this.values[slot * 2 + 1] = Math.floor(value / WORD);
  }

  /** Stores a safe integer in a builder of any width that holds it. */
  protected storeExtended(slot: number, value: number): void {
    const words = this.#words;
    this.values[slot * words] = value | 0;
    for (let word = 1; word < words; word++)
      this.values[slot * words + word] = word === 1 ? Math.floor(value / WORD) : value < 0 ? -1 : 0;
  }

  protected storeBigint(slot: number, value: bigint): void {
    for (let word = 0, rest = value; word < this.#words; word += 2, rest >>= 64n) {
      scratch[0] = rest;
      this.values[slot * this.#words + word] = scratchWords[0]!;
      if (this.#words === 1) return;
      this.values[slot * this.#words + word + 1] = scratchWords[1]!;
      if (this.#words === 2) return;
    }
  }
}

const scratch = new BigInt64Array(1);
const scratchWords = new Int32Array(scratch.buffer);

const INT64_MIN = -(2n ** 63n);
const INT64_MAX = 2n ** 63n - 1n;

export class Integer64Builder extends WordsBuilder {
  readonly #isSigned = this.declared.kind === 'int64';
  readonly #min = this.#isSigned ? INT64_MIN : 0n;
  readonly #max = this.#isSigned ? INT64_MAX : 2n ** 64n - 1n;

  set(slot: number, value: unknown): void {
    const number = typeof value === 'string' ? parseInteger(value) : value;
    if (typeof number === 'number' && Number.isSafeInteger(number) && (this.#isSigned || number >= 0))
      return this.storeNumber(slot, number);
    const isInRange = typeof number === 'bigint' && number >= this.#min && number <= this.#max;
    const whole = isInRange ? number : wholeNumberOf(value, this.declared, this.#min, this.#max);
    if (typeof whole === 'number') {
      throw doesNotFit(value, this.declared, 'a number past 2^53 - 1 may have been rounded', 'pass a bigint');
    }
    this.storeBigint(slot, whole);
  }
}

/** Builds times of day and durations, which are both bigint counts of a unit. */
export class CountBuilder extends WordsBuilder {
  readonly #min = this.declared.kind === 'time' ? 0n : INT64_MIN;
  readonly #max =
    this.declared.kind === 'time' ? 86_400n * 10n ** BigInt(UNIT_DIGITS[this.declared.unit]) - 1n : INT64_MAX;

  set(slot: number, value: unknown): void {
    if (typeof value !== 'bigint') throw wrongKind(value, this.declared, 'a bigint count of its unit');
    if (value < this.#min || value > this.#max) {
      throw doesNotFit(value, this.declared, `${this.#min} to ${this.#max}`, 'correct the value');
    }
    this.storeBigint(slot, value);
  }
}

export class TimestampBuilder extends WordsBuilder {
  readonly #type = this.declared as TimestampType;
  readonly #perSecond = 10 ** UNIT_DIGITS[this.#type.unit];
  /** Seconds and milliseconds read back as a Date, so they must stay within a Date's range. */
  readonly #max = this.#perSecond <= 1000 ? BigInt((MAX_DATE_MS / 1000) * this.#perSecond) : INT64_MAX;
  readonly #min = this.#perSecond <= 1000 ? -this.#max : INT64_MIN;
  /** Up to here, a time with any fraction is in range. */
  readonly #maxSeconds = Number(this.#max) / this.#perSecond - 2;
  readonly #nanosecondsPerUnit = 1e9 / this.#perSecond;
  readonly #needsOffset = this.#type.zone !== null;

  set(slot: number, value: unknown): void {
    if (typeof value === 'string' && this.#storeText(slot, value)) return;
    const ms = typeof value === 'number' ? value : timeOf(value);
    if (ms !== undefined && Number.isInteger(ms) && Math.abs(ms) <= MAX_DATE_MS) {
      const count = this.#perSecond === 1 ? ms / 1000 : ms * (this.#perSecond / 1000);
      if (Number.isSafeInteger(count)) return this.storeNumber(slot, count);
    }
    const { floor, isExact } = scaleTimestamp(value, this.#type);
    if (floor < this.#min || floor > this.#max)
      throw doesNotFit(value, this.#type, 'it is too far from 1970', 'correct the value');
    if (!isExact)
      throw doesNotFit(value, this.#type, 'it is finer than the unit', 'round it or use a finer unit');
    this.storeBigint(slot, floor);
  }

  /** Stores ISO 8601 text without making a bigint. Gives false for text that may have to be refused. */
  #storeText(slot: number, text: string): boolean {
    if (!parseIsoTime(text) || parsed.isFinerThanNanoseconds || (this.#needsOffset && !parsed.hasOffset))
      return false;
    const { seconds } = parsed;
    const units = parsed.nanoseconds / this.#nanosecondsPerUnit;
    if (Math.floor(units) !== units || Math.abs(seconds) > this.#maxSeconds) return false;
    // The low word is exact. The product for the high word may be rounded, but by far less than a word.
    const low = (Math.imul(seconds, this.#perSecond) + units) >>> 0;
    this.values[slot * 2] = low;
    this.values[slot * 2 + 1] = Math.round((seconds * this.#perSecond + units - low) / WORD);
    return true;
  }
}

export class DateBuilder extends WordsBuilder {
  set(slot: number, value: unknown): void {
    const ms = dateMilliseconds(value, this.declared);
    const days = ms / MS_PER_DAY;
    if (Math.floor(days) * MS_PER_DAY !== ms)
      throw doesNotFit(value, this.declared, 'it is not at UTC midnight', 'use a timestamp');
    if (this.declared.large) this.storeNumber(slot, ms);
    else this.values[slot] = days;
  }
}

export class DecimalBuilder extends WordsBuilder {
  readonly #type = this.declared as DecimalType;
  readonly #bound = 10n ** BigInt(this.#type.precision);
  readonly #numberBound = Number(this.#bound);

  set(slot: number, value: unknown): void {
    const { precision, scale } = this.#type;
    if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'bigint') {
      throw wrongKind(value, this.#type, 'a string, a bigint or a number');
    }
    const short = scaleShortDecimal(String(value), scale);
    if (Math.abs(short) < this.#numberBound) return this.storeExtended(slot, short);
    const scaled = scaleDecimal(value, scale);
    if (!scaled) throw doesNotFit(value, this.#type, 'it is not a decimal number', 'correct the value');
    if (scaled.floor >= this.#bound || scaled.floor <= -this.#bound) {
      throw doesNotFit(value, this.#type, `at most ${precision - scale} digits before the point`);
    }
    if (!scaled.isExact)
      throw doesNotFit(
        value,
        this.#type,
        `at most ${scale} digits after the point`,
        'round it or use a larger scale',
      );
    this.storeBigint(slot, scaled.floor);
  }
}

export class FixedBinaryBuilder extends FixedBuilder {
  constructor(type: DataType, context: BuilderContext) {
    super(type, context, Uint8Array);
  }

  set(slot: number, value: unknown): void {
    const type = this.declared as FixedBinaryType;
    const bytes = bytesOf(value);
    if (!bytes) throw wrongKind(value, type, 'a Uint8Array, a Buffer or an ArrayBuffer');
    if (bytes.length !== type.size)
      throw doesNotFit(value, type, `it has ${bytes.length} bytes`, 'use binary');
    this.values.set(bytes, slot * type.size);
  }
}

/** Checks a value for an integer column. Text is taken as database drivers give a large integer. */
function wholeNumberOf(
  value: unknown,
  type: DataType,
  min: number | bigint,
  max: number | bigint,
): number | bigint {
  const whole = typeof value === 'string' ? parseInteger(value) : value;
  if (typeof whole !== 'number' && typeof whole !== 'bigint')
    throw wrongKind(value, type, 'a whole number, a bigint or their plain digits');
  if (typeof whole === 'number' && !Number.isInteger(whole)) {
    throw doesNotFit(value, type, 'it is not a whole number', 'round it or use float64');
  }
  if (whole < min || whole > max) throw doesNotFit(value, type, `${min} to ${max}`);
  return whole;
}

/** The value to store for a float32, or the bits for a 16-bit float; `undefined` if a finite value would overflow. */
function narrow(value: number, kind: DataType['kind']): number | undefined {
  if (kind === 'float16' || kind === 'bfloat16') return toHalf(value, HALF_FORMATS[kind]);
  return Number.isFinite(value) && !Number.isFinite(Math.fround(value)) ? undefined : value;
}
