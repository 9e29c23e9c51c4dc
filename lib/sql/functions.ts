// Users' scalar functions. The engine hands over a batch of arguments, and gets a batch of results.
import { types } from 'node:util';
import { isYieldDue, yieldToEventLoop } from '../async/index.js';
import type { Batch, FfiBatch } from '../binding/index.js';
import { type DecodeOptions, ValueRejection, decodeColumn } from '../columns/index.js';
import { LanceError, invalidArgument, show } from '../errors.js';
import { batcherFor } from '../ingest/index.js';
import { type Rules, aFunction, anObject, checkOption, checkOptions } from '../options.js';
import { type DataType, type Value, checkType, contains, withNullable } from '../schema/index.js';
import { caller, method, phrase } from '../wording.js';
import { engine } from './engine.js';

/** A scalar function of your own for SQL. Pass it to {@link Database.registerFunction}. */
export interface SqlFunction<Args extends readonly DataType[] = readonly DataType[]> {
  /**
   * The types of the arguments. Where an argument is null and its type is not nullable, the result is null
   * and `run` is not called.
   */
  readonly args: Args;
  /** The type of the result. A result that does not fit it fails the statement. */
  readonly returns: DataType;
  /** Computes the result for one row. It may return null, or a promise. */
  run(...values: Values<Args>): unknown;
}

/** The JavaScript values that a function receives for arguments of these types. */
type Values<Args extends readonly DataType[]> = {
  -readonly [Index in keyof Args]: Value<Args[Index]>;
} & unknown[];

/** How many rows are decoded together, and so how many calls of an async function may be pending at once. */
const SLICE_ROWS = 256;

const rules: Rules<SqlFunction> = {
  args: { expected: 'an array of types', accepts: Array.isArray },
  returns: { expected: 'a type, such as t.int32()', accepts: anObject.accepts },
  run: aFunction,
};

export function checkFunction(name: string, definition: SqlFunction): SqlFunction {
  if (!/^[a-z_]\w*$/i.test(name))
    throw invalidArgument(
      phrase`${caller('registerFunction')}a name has letters, digits and _, received ${show(name)}.`,
    );
  if (engine().isBuiltIn(name.toLowerCase()))
    throw invalidArgument(phrase`${caller('registerFunction')}${show(name)} is built in.`, {
      remedy: 'choose another name',
    });
  const checked = checkOptions('registerFunction', definition, rules) as SqlFunction;
  for (const key of ['args', 'returns', 'run'] as const)
    checkOption('registerFunction', key, checked[key], rules[key]);
  for (const type of [...checked.args, checked.returns]) {
    checkType(type);
    if (contains(type, 'blob'))
      throw invalidArgument(phrase`${caller('registerFunction')}SQL has blobs as binary values.`, {
        remedy: phrase`declare them as ${method('t.binary', 't.binary()')}`,
      });
  }
  return { ...checked, args: [...checked.args] };
}

/**
 * Calls a function for each row of `batch`, whose columns are its arguments. Gives the results as one column.
 */
export async function callFunction(
  name: string,
  { args, returns, run }: SqlFunction,
  batch: Batch,
  options: DecodeOptions & { readonly signal: AbortSignal },
): Promise<FfiBatch> {
  const columns = [{ name: 'result', type: withNullable(returns, true) }];
  const batcher = batcherFor(
    { columns, newColumns: 'error', sourceFileVersion: '2.2', hints: new Map() },
    Infinity,
  );
  const call = run as (...values: unknown[]) => unknown;
  for (let start = 0; start < batch.rows; start += SLICE_ROWS) {
    const { length, children } = batch.export(start, Math.min(SLICE_ROWS, batch.rows - start));
    const given = args.map((type, index) => decodeColumn(children[index]!, type, options, [name, index]));
    let results: unknown[] = [];
    for (let row = 0; row < length; row++) {
      const values = given.map((column) => column[row]);
      const isNull = values.some((value, index) => value === null && !args[index]!.nullable);
      const result = isNull ? null : call(...values);
      // A promise that rejects before `Promise.all` sees it must not count as an unhandled rejection.
      if (types.isPromise(result)) result.catch(() => {});
      results.push(result);
      if (isYieldDue()) await yieldToEventLoop().then(() => options.signal.throwIfAborted());
    }
    if (results.some(types.isPromise)) results = await Promise.all(results);
    for (const result of results) {
      const outcome = batcher.add({ result });
      if (outcome !== true) throw wrongResult(name, outcome);
    }
  }
  const results = batcher.take();
  const ffiBatch = results.toFfi();
  results.close();
  return ffiBatch;
}

function wrongResult(name: string, outcome: ValueRejection | false): LanceError {
  if (!(outcome instanceof ValueRejection))
    return invalidArgument(`The function ${name} gave a value of another type than it declares.`);
  const { code, problem, value } = outcome;
  return new LanceError(code, `The function ${name} gave a wrong result: ${problem}.`, { value });
}
