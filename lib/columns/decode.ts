// Turns arrays that the addon exported into JavaScript values: the mirror of builders/.
import { isAscii } from 'node:buffer';
import type { ExportedArray } from '../binding/addon.js';
import { LanceError, type Path, show, showPath } from '../errors.js';
import { widthOf } from '../schema/logical-type.js';
import type { TypedArray } from '../schema/row-types.js';
import type { DataType, DecimalType, Field, TimestampType, VectorType } from '../schema/types.js';
import { type Phrase, option, phrase } from '../wording.js';
import { compile, literal } from './compile.js';
import { formatDecimal } from './values/decimal.js';
import { HALF_FORMATS, fromHalf } from './values/half.js';
import { jsonValue } from './values/json.js';
import { NUMBER_ARRAYS } from './values/kinds.js';
import { MAX_DATE_MS, MS_PER_DAY, UNIT_DIGITS } from './values/time.js';

/** Options for the JavaScript form of values that can be read in more than one. */
export interface DecodeOptions {
  /**
   * How int64 and uint64 values are read. With `'number'`, one that is not a safe integer is `INVALID_VALUE`.
   * Default `'bigint'`.
   */
  readonly int64?: 'bigint' | 'number';
  /**
   * How timestamps finer than milliseconds are read: `'exact'` gives bigints, and `'date'` gives Dates, rounded
   * down to the millisecond. Default `'exact'`.
   */
  readonly timestamps?: 'exact' | 'date';
}

type Row = Record<string, unknown>;
type RowMaker = (columns: readonly ArrayLike<unknown>[], length: number) => Row[];

/**
 * ASCII text is decoded in pieces of this size and then sliced. A slice keeps its whole piece alive, so pieces are
 * short.
 */
const TEXT_PIECE_BYTES = 8 << 10;

/** The fewest rows for which it pays to generate the code that builds their objects. */
const MIN_GENERATED_ROWS = 16;

const READ_AS_ARROW = 'read the column as Arrow';

const rowMakers = new WeakMap<readonly Field[], RowMaker | undefined>();

/**
 * Decodes a struct array into one object for each row, even for a null row. `array` may have more children than
 * `fields`.
 */
export function decodeRows(
  array: ExportedArray,
  fields: readonly Field[],
  options: DecodeOptions,
  path: Path = [],
): Row[] {
  const columns = fields.map(({ name, type }, index) =>
    decodeColumn(array.children[index]!, type, options, [...path, name]),
  );
  if (array.length >= MIN_GENERATED_ROWS && !rowMakers.has(fields))
    rowMakers.set(fields, generateRowMaker(fields));
  return (
    rowMakers.get(fields)?.(columns, array.length) ??
    Array.from({ length: array.length }, (_, row) =>
      Object.fromEntries(fields.map(({ name }, index) => [name, columns[index]![row]])),
    )
  );
}

/** Decodes one column. Numbers without nulls come as a typed array, and everything else as an array. */
export function decodeColumn(
  array: ExportedArray,
  type: DataType,
  options: DecodeOptions,
  path: Path,
): TypedArray | unknown[] {
  const numbers = decodeNumbers(array, type, options, path);
  if (numbers && array.nullCount === 0) return numbers;
  const valueAt = numbers ? (row: number): unknown => numbers[row] : decoderOf(array, type, options, path);
  const isValid = validityOf(array);
  const values: unknown[] = [];
  for (let row = 0; row < array.length; row++) values.push(isValid(row) ? valueAt(row) : null);
  return values;
}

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
  const numbers = new Numbers(array.values!);
  if (options.int64 !== 'number' || !type.kind.endsWith('int64')) return numbers;

  const isValid = validityOf(array);
  return Float64Array.from({ length: array.length }, (_, row) => {
    const number = isValid(row) ? Number(numbers[row]) : 0;
    if (Number.isSafeInteger(number)) return number;
    throw unreadable(
      path,
      numbers[row],
      'is not a safe integer',
      phrase`scan without ${option('int64', { value: 'number' })}`,
    );
  });
}

export function bitAt(bits: Uint8Array, index: number): boolean {
  return ((bits[index >> 3]! >> (index & 7)) & 1) === 1;
}

function validityOf(array: ExportedArray): (row: number) => boolean {
  if (!array.validity) return () => array.nullCount === 0;
  const bits = new Uint8Array(array.validity);
  return (row) => bitAt(bits, row);
}

/** Makes the function that decodes one row that is not null. Rows must be asked for in ascending order. */
function decoderOf(
  array: ExportedArray,
  type: DataType,
  options: DecodeOptions,
  path: Path,
): (row: number) => unknown {
  const bytes = new Uint8Array(array.values ?? new ArrayBuffer(0));
  const offsets = new Int32Array(array.offsets ?? new ArrayBuffer(0));
  switch (type.kind) {
    case 'bool':
      return (row) => bitAt(bytes, row);
    case 'string':
      return textDecoder(bytes, offsets);
    case 'json': {
      const textAt = textDecoder(bytes, offsets);
      return (row): unknown => jsonValue(textAt(row));
    }
    case 'binary':
      return (row) => bytes.slice(offsets[row], offsets[row + 1]);
    case 'fixedBinary':
      return (row) => bytes.slice(row * type.size, (row + 1) * type.size);
    case 'decimal':
      return decimalDecoder(bytes.buffer, type);
    case 'timestamp':
      return timestampDecoder(new BigInt64Array(bytes.buffer), type, options, path);
    case 'date':
    case 'time':
    case 'duration': {
      const counts = widthOf(type) === 4 ? new Int32Array(bytes.buffer) : new BigInt64Array(bytes.buffer);
      if (type.kind !== 'date') return (row) => BigInt(counts[row]!);
      return (row) => dateOf(Number(counts[row]) * (type.large ? 1 : MS_PER_DAY), path);
    }
    case 'vector':
      return vectorDecoder(array.children[0]!, type, options, path);
    case 'list': {
      const items = decodeColumn(array.children[0]!, type.item, options, path);
      return (row) => arrayOf(items, offsets[row]!, offsets[row + 1]!);
    }
    case 'map': {
      const [keys, values] = [type.key, type.value].map((side, at) =>
        decodeColumn(array.children[0]!.children[at]!, side, options, path),
      );
      return (row) => {
        const map = new Map<unknown, unknown>();
        for (let at = offsets[row]!; at < offsets[row + 1]!; at++) {
          if (map.has(keys![at]))
            throw unreadable(path, keys![at], 'is a key twice in one map', READ_AS_ARROW);
          map.set(keys![at], values![at]);
        }
        return map;
      };
    }
    case 'struct': {
      const rows = decodeRows(array, type.fields, options, path);
      return (row) => rows[row];
    }
    default:
      return () => null;
  }
}

function textDecoder(bytes: Uint8Array, offsets: Int32Array): (row: number) => string {
  const buffer = Buffer.from(bytes.buffer);
  if (!isAscii(buffer)) return (row) => buffer.toString('utf8', offsets[row], offsets[row + 1]);
  let piece = '';
  let pieceStart = 0;
  return (row) => {
    const start = offsets[row]!;
    const end = offsets[row + 1]!;
    if (end > pieceStart + piece.length) {
      piece = buffer.toString('latin1', start, Math.max(end, start + TEXT_PIECE_BYTES));
      pieceStart = start;
    }
    return piece.slice(start - pieceStart, end - pieceStart);
  };
}

function decimalDecoder(buffer: ArrayBuffer, type: DecimalType): (row: number) => string {
  const words = new BigUint64Array(buffer);
  const count = widthOf(type) / 8;
  return (row) => {
    let stored = 0n;
    for (let word = count - 1; word >= 0; word--) stored = (stored << 64n) | words[row * count + word]!;
    return formatDecimal(BigInt.asIntN(count * 64, stored), type.scale);
  };
}

function timestampDecoder(
  counts: BigInt64Array,
  type: TimestampType,
  options: DecodeOptions,
  path: Path,
): (row: number) => unknown {
  const finerDigits = UNIT_DIGITS[type.unit] - UNIT_DIGITS.ms;
  if (finerDigits <= 0) return (row) => dateOf(Number(counts[row]) * 10 ** -finerDigits, path);
  if (options.timestamps !== 'date') return (row) => counts[row];
  const perMs = 10n ** BigInt(finerDigits);
  return (row) => dateOf(Number(counts[row]! / perMs - (counts[row]! % perMs < 0n ? 1n : 0n)), path);
}

/**
 * Other writers can leave nulls inside a vector. Such a vector is decoded as an array, because a typed array
 * cannot hold them.
 */
function vectorDecoder(
  items: ExportedArray,
  type: VectorType,
  options: DecodeOptions,
  path: Path,
): (row: number) => unknown {
  const { size, item } = type;
  const numbers = decodeNumbers(items, item, options, path);
  const values = numbers && items.nullCount === 0 ? numbers : decodeColumn(items, item, options, path);
  return (row) => {
    const vector = values.slice(row * size, (row + 1) * size);
    return numbers && Array.isArray(vector) && !vector.includes(null)
      ? numbers.slice(row * size, (row + 1) * size)
      : vector;
  };
}

function arrayOf(items: ArrayLike<unknown>, start: number, end: number): unknown[] {
  const array = [];
  for (let index = start; index < end; index++) array.push(items[index]);
  return array;
}

function dateOf(ms: number, path: Path): Date {
  if (Math.abs(ms) <= MAX_DATE_MS) return new Date(ms);
  throw unreadable(path, ms, 'is more milliseconds from 1970 than a Date can hold', READ_AS_ARROW);
}

function unreadable(path: Path, value: unknown, problem: string, remedy: Phrase): LanceError {
  return new LanceError(
    'INVALID_VALUE',
    `Column ${showPath(path)}: ${typeof value === 'string' ? show(value) : String(value)} ${problem}.`,
    { path, value, remedy },
  );
}

function generateRowMaker(fields: readonly Field[]): RowMaker | undefined {
  // Only as a computed key is __proto__ an ordinary property.
  const keys = fields.map(({ name }) => (name === '__proto__' ? `[${literal(name)}]` : literal(name)));
  const body = `
    const [${fields.map((_, index) => `c${index}`).join()}] = columns;
    const rows = [];
    for (let row = 0; row < length; row++) rows.push({ ${keys.map((key, index) => `${key}: c${index}[row]`).join()} });
    return rows;`;
  return compile<RowMaker>('columns, length', body);
}
