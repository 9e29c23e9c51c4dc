import { randomUUID } from 'node:crypto';
import { ValueRejection } from '../columns/value-rejection.js';
import { jsonText, jsonValue } from '../columns/values/json.js';
import { invalidArgument, show, showPath } from '../errors.js';
import { aFunction, aSignal, checkOptions } from '../options.js';
import { MAX_ROW_BYTES } from '../schema/limits.js';
import type { Json } from '../schema/row-types.js';
import { phrase } from '../wording.js';
import { type Executor, anExecutor, moduleUrl } from './executor.js';
import { withExecutor } from './thread-executor.js';

/** The options of {@link mapParts}. */
export interface MapPartsOptions {
  /** Where the parts run. Default: a pool of worker threads that lasts for this call. */
  readonly executor?: Executor | undefined;
  /** Stops all parts. The call then rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
  /** Called after each part, with the number of finished parts and their share of all. */
  readonly onProgress?:
    | ((progress: { readonly parts: number; readonly fraction: number }) => unknown)
    | undefined;
}

/**
 * Calls the default export of the module `job` for each part, in parallel, and gives the JSON values that it
 * returns in the parts' order. The first failure stops the other parts, and is what the call rejects with.
 *
 * Fails with `INVALID_ARGUMENT` if a part or a result is not JSON, and with `NOT_FOUND` if `job` is no file.
 *
 * @example
 * const counts = await mapParts(await dataset.shards({ count: 8 }), new URL('./count.mjs', import.meta.url));
 */
export async function mapParts<Result = Json>(
  parts: readonly unknown[],
  job: URL | string,
  options?: MapPartsOptions,
): Promise<Result[]> {
  const rules = { executor: anExecutor, signal: aSignal, onProgress: aFunction };
  const {
    executor: given,
    signal = new AbortController().signal,
    onProgress,
  } = checkOptions('mapParts', options, rules);
  const [texts, url] = [partsAsJson(parts), moduleUrl('The job', job)];
  signal.throwIfAborted();
  const results: Result[] = [];
  let done = 0;
  async function onResult(index: number, value: string): Promise<void> {
    results[index] = jsonValue(value) as Result;
    await onProgress?.({ parts: ++done, fraction: done / texts.length });
  }
  await withExecutor(given, (executor) =>
    executor.run({
      task: { id: randomUUID(), job: url, setup: executor.setup },
      parts: texts,
      signal,
      onEvent: async () => {},
      onResult,
    }),
  );
  return results;
}

export function partsAsJson(parts: readonly unknown[]): string[] {
  if (!Array.isArray(parts)) {
    const remedy = parts instanceof Promise ? 'await it first' : undefined;
    throw invalidArgument(`The parts must be an array of JSON values, received ${show(parts)}.`, { remedy });
  }
  return Array.from(parts, (part, index) => asJson(part, `Part ${index}`));
}

/**
 * The JSON text of `value`. It refuses what JSON would change, so that a job sees the same value wherever it
 * runs.
 */
export function asJson(value: unknown, what: string): string {
  try {
    return jsonText(value ?? null, MAX_ROW_BYTES);
  } catch (thrown) {
    if (!(thrown instanceof ValueRejection)) throw thrown;
    const where = thrown.path.length > 0 ? `, at ${showPath(thrown.path)}` : '';
    throw invalidArgument(phrase`${what} is not JSON${where}: ${thrown.problem}.`, {
      remedy: thrown.ways,
      path: thrown.path,
    });
  }
}
