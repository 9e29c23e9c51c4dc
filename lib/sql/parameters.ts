// Encodes a statement's parameters for the engine. A value gets the type that it would get in a row of a
// write.
import type { FfiBatch } from '../binding/index.js';
import { ValueRejection } from '../columns/index.js';
import { LanceError, invalidArgument } from '../errors.js';
import { batcherFor } from '../ingest/index.js';
import { aString, checkValue } from '../options.js';
import { type DataType, MAX_FIELDS } from '../schema/index.js';
import { Identifier } from './text.js';

/** A parameter in the shape of `Parameter` in native/sql. A `value` names its column in the row of values. */
type Parameter =
  | { identifier: readonly string[] }
  | { text: string }
  | { value: { name: string; digits?: string } };

const INT64: DataType = { kind: 'int64', nullable: true };

/** Describes each parameter, and puts the values that are neither identifiers nor strings into one row. */
export function encodeParameters(values: readonly unknown[]): { parameters: Parameter[]; row: FfiBatch } {
  if (values.length > MAX_FIELDS) {
    const remedy = 'pass a list as one array, and rows as a registered table';
    throw new LanceError('LIMIT_EXCEEDED', `A statement takes up to ${MAX_FIELDS} parameters.`, { remedy });
  }
  const [row, hints] = [{} as Record<string, unknown>, new Map<string, DataType>()];
  const names = new Map<unknown, string>();
  const parameters = Array.from(values, (value, index): Parameter => {
    if (value instanceof Identifier) return { identifier: value.parts };
    if (value === undefined)
      throw invalidArgument(`Parameter ${index + 1} is undefined.`, { remedy: 'for no value, pass null' });
    if (typeof value === 'string') {
      checkValue(`Parameter ${index + 1}`, value, { ...aString, expected: 'well-formed text' });
      return { text: value };
    }
    // Equal values are one parameter, so that `GROUP BY n % $2` matches `SELECT n % $1`.
    const identity = value instanceof Date ? `${Number(value)}` : Object.is(value, -0) ? '-0' : value;
    const name = names.get(identity) ?? `$${index + 1}`;
    names.set(identity, name);
    row[name] = value;
    const type = integerTypeOf(value);
    if (type) hints.set(name, type);
    return { value: { name, digits: type === INT64 && (value as number) >= 0 ? String(value) : undefined } };
  });

  const batcher = batcherFor({ columns: [], newColumns: 'add', sourceFileVersion: '2.2', hints }, Infinity);
  const outcome = batcher.add(row);
  if (outcome instanceof ValueRejection) {
    const { code, problem, value, path } = outcome;
    const message = `Parameter ${String(path[0] ?? '').slice(1)}: ${problem}.`;
    throw new LanceError(code === 'INVALID_VALUE' ? 'INVALID_ARGUMENT' : code, message, { value });
  }
  const batch = batcher.take();
  const ffiBatch = batch.toFfi();
  batch.close();
  return { parameters, row: ffiBatch };
}

/**
 * The type for a whole number or a list of them. A row would infer a float, but `LIMIT` and comparisons with
 * an int64 need an integer.
 */
function integerTypeOf(value: unknown): DataType | undefined {
  const isWhole = (item: unknown): boolean => Number.isSafeInteger(item) && !Object.is(item, -0);
  if (isWhole(value)) return INT64;
  if (typeof value === 'bigint' && value !== BigInt.asIntN(64, value))
    return value === BigInt.asUintN(64, value)
      ? { kind: 'uint64' }
      : { kind: 'decimal', precision: 38, scale: 0 };
  const isList =
    Array.isArray(value) && value.some(isWhole) && value.every((item) => item === null || isWhole(item));
  return isList ? { kind: 'list', item: INT64 } : undefined;
}
