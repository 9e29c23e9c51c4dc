import type { DecodeOptions } from '../../columns/decode.js';
import { type IngestOptions, ingestRules } from '../../ingest/options.js';
import { type Rules, aFunction, aBoolean, aLimit, aWholeNumber, areDistinctStrings } from '../../options.js';
import { type Executor, type JobContext, aModule, anExecutor } from '../../parts/executor.js';
import type { Predicate } from '../../schema/predicate.js';
import type { Progress, Source } from '../../sources/source.js';
import { type ChangeOptions, changeRules } from '../../transaction/options.js';
import type { WriteResult } from '../result.js';
import { scanRules } from '../scan/plan.js';

/** Computes the filled columns for a batch of rows. It gives any source of as many rows, in the same order. */
export type FillFunction<Input = Record<string, unknown>> = (
  rows: Input[],
  context: JobContext,
) => Source | Promise<Source>;

/** The options of `fillColumns`. `expectedVersion` applies to its start, and `checkpoint` is saved at its end. */
export interface FillOptions<Input = Record<string, unknown>>
  extends ChangeOptions, DecodeOptions, Pick<IngestOptions, 'targetBases'> {
  /** A function, which runs in the calling thread, or a module whose default export runs on `executor`. */
  readonly run: FillFunction<Input> | URL | string;
  /** The top-level columns that `run` is given. Default: all but those that are filled. */
  readonly reads?: readonly string[] | undefined;
  /** Fills only the rows that meet this predicate. Default: all rows. */
  readonly where?: Predicate | undefined;
  /** Also takes the rows that have a value already. Default false. */
  readonly recompute?: boolean | undefined;
  /** The most rows for one call of `run`. Default 1,024. */
  readonly batchSize?: number | undefined;
  /** How many calls of `run` are under way at once, in each worker if it is a module. Default 1. */
  readonly concurrency?: number | undefined;
  /** How often the values so far are committed, which is about the work that a crash loses. Default 60,000. */
  readonly commitEveryMs?: number | undefined;
  /** Where a module runs. Default: a pool of worker threads that lasts for this call. */
  readonly executor?: Executor | undefined;
  /** Called with the rows that have been computed, a few times a second. */
  readonly onProgress?: ((progress: Progress) => unknown) | undefined;
}

/** What a fill did, in all its commits. */
export interface FillResult extends WriteResult {
  /** The rows whose computed values were stored. */
  readonly rowsFilled: number;
}

export const FILL_DEFAULTS = { batchSize: 1024, concurrency: 1, commitEveryMs: 60_000 };

export const fillRules: Rules<FillOptions> = {
  ...changeRules,
  int64: scanRules.int64,
  timestamps: scanRules.timestamps,
  where: scanRules.where,
  targetBases: ingestRules.targetBases,
  onProgress: ingestRules.onProgress,
  run: {
    expected: `a function, or ${aModule.expected}`,
    accepts: (run) => aFunction.accepts(run) || aModule.accepts(run),
  },
  reads: { expected: 'an array of distinct names', accepts: areDistinctStrings },
  recompute: aBoolean,
  batchSize: aWholeNumber(1, 2 ** 24),
  concurrency: aWholeNumber(1, 2 ** 16),
  commitEveryMs: aLimit(0),
  executor: anExecutor,
};
