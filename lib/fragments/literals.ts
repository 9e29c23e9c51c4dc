// Converts the literals of a predicate to the type of their column.
import type { RowsNode } from '../binding/addon.js';
import { ValueRejection, pastLimit, wrongKind } from '../columns/value-rejection.js';
import { type Scaled, parseInteger, scaleDecimal } from '../columns/values/decimal.js';
import { HALF_FORMATS, fromHalf, toHalf } from '../columns/values/half.js';
import { loneSurrogate } from '../columns/values/json.js';
import { bytesOf } from '../columns/values/kinds.js';
import { MS_PER_DAY, dateMilliseconds, scaleTimestamp } from '../columns/values/time.js';
import { MAX_ROW_BYTES } from '../schema/limits.js';
import { type DataType, describeType, isFloat, isInteger } from '../schema/types.js';

/** A literal converted to its column's stored type. An integer is rounded down, and is then not `isExact`. */
export interface Operand {
  readonly kind: 'integers' | 'floats' | 'strings' | 'bytes';
  readonly value: string | number[];
  readonly isExact: boolean;
}

/** A long list of literals in the buffers of one array, which the addon copies and sorts. */
export interface PackedList {
  readonly node: RowsNode;
  readonly length: number;
}

/**
 * A magnitude beyond every column's range that the addon's integers still hold. Larger literals are clamped
 * to it.
 */
const OUT_OF_RANGE = 10n ** 76n;

/**
 * Packs literals, none of which is null, and leaves out those that no value of `type` can equal. Gives `undefined`
 * if one needs more than 64 bits.
 */
export function packLiterals(values: readonly unknown[], type: DataType): PackedList | undefined {
  if (type.kind === 'string') return packStrings(values, type);
  if (type.kind === 'binary' || type.kind === 'fixedBinary') return packBytes(values, type);
  if (!isFloat(type)) return packIntegers(values, type);
  const floats = new Float64Array(values.length);
  for (let index = 0; index < values.length; index++) floats[index] = floatOf(values[index], type);
  return { node: { layout: 'fixed', type: 'double', values: floats }, length: values.length };
}

function packIntegers(values: readonly unknown[], type: DataType): PackedList | undefined {
  const integers = new BigInt64Array(values.length);
  const words = new Int32Array(integers.buffer);
  const isPlain = isInteger(type);
  let length = 0;
  for (const value of values) {
    if (isPlain && typeof value === 'number' && Number.isSafeInteger(value)) {
      words[length * 2] = value;
      words[length++ * 2 + 1] = Math.floor(value / 2 ** 32);
      continue;
    }
    const { floor, isExact } =
      isPlain && typeof value === 'bigint' ? { floor: value, isExact: true } : integerOf(value, type);
    if (BigInt.asIntN(64, floor) !== floor) return undefined;
    if (isExact) integers[length++] = floor;
  }
  return { node: { layout: 'fixed', type: 'int64', values: integers }, length };
}

function packStrings(values: readonly unknown[], type: DataType): PackedList {
  const lengths = new Int32Array(values.length);
  let total = 0;
  for (let index = 0; index < values.length; index++)
    total += lengths[index] = stringOf(values[index], type).length;
  checkSize(total);
  const bytes = Buffer.from(values.join(''));
  return { node: { layout: 'text', lengths, values: bytes, used: bytes.length }, length: values.length };
}

function packBytes(values: readonly unknown[], type: DataType): PackedList {
  const items = values.map((value) => binaryOf(value, type));
  const lengths = Int32Array.from(items, ({ length }) => length);
  checkSize(lengths.reduce((total, length) => total + length, 0));
  const bytes = Buffer.concat(items);
  return { node: { layout: 'bytes', lengths, values: bytes, used: bytes.length }, length: values.length };
}

function checkSize(bytes: number): void {
  if (bytes > MAX_ROW_BYTES) throw pastLimit(undefined, `list is larger than ${MAX_ROW_BYTES / 1e6} MB`);
}

export function operandOf(value: unknown, type: DataType): Operand {
  if (isFloat(type)) return { kind: 'floats', value: String(floatOf(value, type)), isExact: true };
  if (type.kind === 'string') return { kind: 'strings', value: stringOf(value, type), isExact: true };
  if (type.kind === 'binary' || type.kind === 'fixedBinary')
    return { kind: 'bytes', value: [...binaryOf(value, type)], isExact: true };
  const { floor, isExact } = integerOf(value, type);
  return {
    kind: 'integers',
    value: String(floor > OUT_OF_RANGE ? OUT_OF_RANGE : floor < -OUT_OF_RANGE ? -OUT_OF_RANGE : floor),
    isExact,
  };
}

function floatOf(value: unknown, type: DataType): number {
  if (typeof value !== 'number' && typeof value !== 'bigint') throw wrongKind(value, type, 'a number');
  return asStored(Number(value), type);
}

function stringOf(value: unknown, type: DataType): string {
  if (typeof value !== 'string') throw wrongKind(value, type, 'a string');
  if (!value.isWellFormed()) throw loneSurrogate(value);
  return value;
}

function binaryOf(value: unknown, type: DataType): Uint8Array {
  const bytes = bytesOf(value);
  if (!bytes) throw wrongKind(value, type, 'bytes');
  return bytes;
}

function integerOf(value: unknown, type: DataType): Scaled {
  if (type.kind === 'timestamp') return scaleTimestamp(value, type);
  if (type.kind === 'bool') {
    if (typeof value !== 'boolean') throw wrongKind(value, type, 'true or false');
    return { floor: BigInt(value), isExact: true };
  }
  if (type.kind === 'date') {
    const count = dateMilliseconds(value, type) / (type.large ? 1 : MS_PER_DAY);
    return { floor: BigInt(Math.floor(count)), isExact: Number.isInteger(count) };
  }
  if (type.kind === 'time' || type.kind === 'duration') {
    if (typeof value !== 'bigint') throw wrongKind(value, type, 'a bigint count of its unit');
    return { floor: value, isExact: true };
  }
  if (type.kind !== 'decimal' && !isInteger(type))
    throw new ValueRejection(value, `${describeType(type)} can only be tested with isNull`, []);
  if (value === Infinity || value === -Infinity)
    return { floor: value > 0 ? OUT_OF_RANGE : -OUT_OF_RANGE, isExact: false };
  // Not by way of decimal text: the shortest text of a large number differs from its exact value.
  if (type.kind !== 'decimal' && Number.isInteger(value))
    return { floor: BigInt(value as number), isExact: true };
  const isTaken =
    typeof value === 'number' ||
    typeof value === 'bigint' ||
    (typeof value === 'string' && (type.kind === 'decimal' || parseInteger(value) !== undefined));
  const scaled = isTaken ? scaleDecimal(value, type.kind === 'decimal' ? type.scale : 0) : undefined;
  if (!scaled) throw wrongKind(value, type, 'a finite number or a bigint');
  return scaled;
}

/** Rounds a number as a write to a column of this type would, so that it equals the stored value. */
function asStored(value: number, { kind }: DataType): number {
  if (kind === 'float32') return Number.isFinite(Math.fround(value)) ? Math.fround(value) : value;
  const bits = kind === 'float16' ? toHalf(value, HALF_FORMATS.float16) : undefined;
  return bits === undefined ? value : fromHalf(bits, HALF_FORMATS.float16);
}
