// Runs a native job, a training or a build, over the values of one field.
import { onAbort } from '../async/abort.js';
import type { IndexJob, IndexJobResult } from '../binding/addon.js';
import { fromNative } from '../binding/load.js';
import { scanFragments } from '../fragments/scan.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import type { Fragment } from '../table/generated/messages.js';
import type { Snapshot } from '../table/snapshot.js';
import { type FieldChain, prunedColumn } from './column.js';

/** The rows to index, and the means to do it. */
export interface IndexInput {
  readonly resolver: BasePathResolver;
  /** The version that has the field, and whose bases the fragments refer to. */
  readonly snapshot: Snapshot;
  readonly chain: FieldChain;
  /** The fragments, with the ids that they have or will have once they are committed. */
  readonly fragments: readonly Fragment.$Properties[];
  readonly memoryLimit: number;
  readonly signal: AbortSignal | undefined;
  /** Called with the rows of each batch that has been read. */
  readonly onRows?: (rows: number) => Promise<void>;
}

/** Gives the job every live row of the input, and waits for its result. After a failure the job has stopped. */
export async function runJob(job: IndexJob, input: IndexInput): Promise<IndexJobResult> {
  const { resolver, snapshot: basePaths, chain, fragments, signal, onRows } = input;
  const plan = { resolver, basePaths, fragments, fields: [prunedColumn(chain)], outputs: 1, signal };
  const unwatch = onAbort(signal, () => void job.abort());
  const explain = (error: unknown): never => {
    throw signal?.aborted ? signal.reason : fromNative(error);
  };
  try {
    for await (const batch of scanFragments({ ...plan, withAddresses: true })) {
      if (!(await job.push(batch).catch(explain))) break;
      await onRows?.(batch.rows);
    }
    return await job.finish().catch(explain);
  } catch (error) {
    await job.abort();
    throw error;
  } finally {
    unwatch();
  }
}
