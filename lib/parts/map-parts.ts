import { randomUUID } from 'node:crypto';
import { ValueRejection } from '../columns/value-rejection.js';
import { jsonText, jsonValue } from '../columns/values/json.js';
import { invalidArgument, show, showPath } from '../errors.js';
import { aFunction, aSignal, checkOptions } from '../options.js';
import { MAX_ROW_BYTES } from '../schema/limits.js';
import type { Json } from '../schema/row-types.js';
import { type Executor, anExecutor, moduleUrl } from './executor.js';
import { withExecutor } from './thread-executor.js';

/** The options of {@link mapParts}. */
export interface MapPartsOptions {
  /** Default: threads, for this call. */
  readonly executor?: Executor;
  readonly signal?: AbortSignal;
  /** Called after each part. */
  readonly onProgress?: (progress: { readonly parts: number; readonly fraction: number }) => unknown;
}

/**
 * Calls the default export of the module `job` for each part, in parallel, and gives the JSON values
 * that it returns in the parts' order. The first failure stops the rest.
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
    const hint = parts instanceof Promise ? ' Await it first.' : '';
    throw invalidArgument(`The parts must be an array of JSON values, received ${show(parts)}.${hint}`);
  }
  return Array.from(parts, (part, index) => asJson(part, `Part ${index}`));
}

/** Refuses what JSON would change, so that a job sees the same wherever it runs. */
export function asJson(value: unknown, what: string): string {
  try {
    return jsonText(value ?? null, MAX_ROW_BYTES);
  } catch (thrown) {
    if (!(thrown instanceof ValueRejection)) throw thrown;
    const place = thrown.path.length > 0 ? `, at ${showPath(thrown.path)}` : '';
    throw invalidArgument(`${what} is not JSON${place}: ${thrown.problem}. ${thrown.remedy}.`, {
      path: thrown.path,
    });
  }
}
