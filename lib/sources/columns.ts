import { type Buffers, fixedOf, structOf, vectorOf } from '../columns/arrow-buffers.js';
import { holdStream, streamsIn } from '../columns/blobs/inputs.js';
import { isDetached, isTypedArray, itemTypeOf } from '../columns/values/kinds.js';
import { LanceError, invalidArgument, show, showPath } from '../errors.js';
import { anObject, checkValue, isRecord } from '../options.js';
import { checkName, checkType } from '../schema/check.js';
import { MAX_ARRAY_LENGTH, MAX_FIELDS, tooManyFields } from '../schema/limits.js';
import type { TypedArray } from '../schema/row-types.js';
import type { DataType, Field } from '../schema/types.js';
import { caller, method, phrase } from '../wording.js';

/** One column's values: an array, a typed array, or vectors as the rows of a matrix. */
export type ColumnValues =
  | readonly unknown[]
  | TypedArray
  | { readonly data: TypedArray; readonly shape: readonly number[] };

interface Column {
  readonly name: string;
  readonly length: number;
  readonly at: (row: number) => unknown;
  /** The type and the buffers of a column that was given as one typed array. */
  readonly typed?: { readonly type: DataType; readonly buffers: Buffers };
}

/** Rows given column by column. Make one with `from.columns`. */
export class ColumnsSource {
  /** @internal */
  readonly rows: number;
  readonly #columns: readonly Column[];

  /** @internal */
  constructor(columns: Readonly<Record<string, unknown>>) {
    checkValue(phrase`The argument of ${method('from.columns')}`, columns, anObject);
    this.#columns = Object.entries(columns).map(([name, values]) => columnOf(name, values));
    for (const stream of streamsIn(columns)) holdStream(stream);
    const [first] = this.#columns;
    if (!first) throw invalidArgument(phrase`${method('from.columns')} needs at least one column.`);
    if (this.#columns.length > MAX_FIELDS) throw tooManyFields();
    const other = this.#columns.find(({ length }) => length !== first.length);
    if (other) {
      const lengths = `${showPath([first.name])} has ${first.length} rows, but ${showPath([other.name])} has ${other.length}`;
      throw invalidArgument(phrase`${caller('from.columns')}${lengths}. All columns must be as long.`, {
        path: [other.name],
      });
    }
    this.rows = first.length;
  }

  /** @internal The fields of the columns that were given as typed arrays, whose types need no inference. */
  get typedFields(): Field[] {
    return this.#columns.flatMap(({ name, typed }) =>
      typed ? [{ name, type: { ...typed.type, nullable: true } }] : [],
    );
  }

  /** @internal All columns as the buffers of one struct array; `undefined` unless every column is a typed array. */
  get buffers(): Buffers | undefined {
    const all = this.#columns.flatMap(({ name, typed }) => (typed ? [{ ...typed.buffers, name }] : []));
    return all.length === this.#columns.length ? structOf(all) : undefined;
  }

  /** @internal */
  *[Symbol.iterator](): Generator<object> {
    // Each row is a copy of this object, so all rows have one shape for V8, and `__proto__` is an ordinary key.
    const blank: Record<string, unknown> = Object.fromEntries(this.#columns.map(({ name }) => [name, null]));
    for (let index = 0; index < this.rows; index++) {
      const row = { ...blank };
      for (const { name, at } of this.#columns) row[name] = at(index);
      yield row;
    }
  }
}

function columnOf(name: string, values: unknown): Column {
  checkName(name, [], true);
  const where = phrase`${caller('from.columns')}${showPath([name])}`;
  const resized = (): LanceError =>
    invalidArgument(phrase`${where} was transferred or resized during the write.`, { path: [name] });
  if (Array.isArray(values)) {
    const { length } = values;
    if (length > MAX_ARRAY_LENGTH) {
      const problem = phrase`${where} has ${length} values, and the limit for an array is ${MAX_ARRAY_LENGTH}.`;
      throw new LanceError('LIMIT_EXCEEDED', problem, { path: [name], remedy: 'write it in several parts' });
    }
    const at = (row: number): unknown => {
      if (values.length < length) throw resized();
      return values[row];
    };
    return { name, length, at };
  }
  const { data, shape } = isTypedArray(values)
    ? { data: values, shape: [values.length] }
    : isRecord(values)
      ? values
      : { data: null, shape: null };
  if (isDetached(data))
    throw new LanceError('INVALID_VALUE', phrase`${where} has been transferred.`, { path: [name] });
  if (!isTypedArray(data) || !Array.isArray(shape)) {
    throw invalidArgument(
      phrase`${where} must be an array, a typed array or { data, shape }; received ${show(values)}.`,
      { path: [name] },
    );
  }
  const [length = NaN, size = 1] = shape as number[];
  if (
    shape.length > 2 ||
    !Number.isInteger(length) ||
    !Number.isInteger(size) ||
    length * size !== data.length
  ) {
    const expected = `[rows] or [rows, size], whose product is its ${data.length} values`;
    throw invalidArgument(phrase`${where} has the shape ${show(shape)}; expected ${expected}.`, {
      path: [name],
    });
  }

  const item = itemTypeOf(data)!;
  const items = fixedOf(data, item);
  const isMatrix = shape.length === 2;
  const type: DataType = isMatrix ? { kind: 'vector', size, item } : item;
  checkType(type, [name]);
  const at = (row: number): unknown => {
    if (data.length !== length * size) throw resized();
    return isMatrix ? data.subarray(row * size, (row + 1) * size) : data[row];
  };
  return { name, length, at, typed: { type, buffers: isMatrix ? vectorOf(items, size) : items } };
}
