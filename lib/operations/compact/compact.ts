import { retry } from '../../async/retry.js';
import { IN_FULL } from '../../indices/tiers.js';
import { ingestRules } from '../../ingest/options.js';
import { type Rules, aBoolean } from '../../options.js';
import type { Progress } from '../../sources/source.js';
import { StaleRead } from '../../transaction/conflicts.js';
import type { WriterContext } from '../../transaction/context.js';
import { type ChangeOptions, changeRules } from '../../transaction/options.js';
import { onRecentHead, snapshotFor } from '../../transaction/transaction.js';
import { withIndicesCurrent } from '../indices/update.js';
import { type WriteResult, writeResultOf } from '../result.js';
import { planCompaction, planIndices } from './plan.js';
import { runCompactionTasks } from './rewrite.js';

/** The options of `compact`. The writer's `maxRowsPerFile` and `maxBytesPerFile` size the new files. */
export interface CompactOptions extends ChangeOptions {
  /** Moves all data to these bases. By default it stays in the base where it is. */
  readonly targetBases?: readonly string[] | undefined;
  /**
   * Also compacts the fragments of an index that lancewright does not keep current. Queries stay correct, but scan
   * those rows until that index is updated. Default false.
   */
  readonly includeIndexed?: boolean | undefined;
  /**
   * The share of a large fragment's rows, from 0 to 1, that must be deleted for it to be rewritten. Default
   * 0: any row.
   */
  readonly minDeletedFraction?: number | undefined;
  /** Called with the rows and bytes copied so far, a few times a second and once before the commit. */
  readonly onProgress?: ((progress: Progress) => unknown) | undefined;
}

/** What a compaction did. `rowsWritten` counts the rows that it copied. */
export interface CompactResult extends WriteResult {
  /** The number of fragments that were replaced. */
  readonly fragmentsRemoved: number;
  /** The number of fragments that were written in their place. */
  readonly fragmentsAdded: number;
  /** Deleted rows that the new version no longer stores. */
  readonly rowsPurged: number;
}

export const compactRules: Rules<CompactOptions> = {
  ...changeRules,
  targetBases: ingestRules.targetBases,
  onProgress: ingestRules.onProgress,
  includeIndexed: aBoolean,
  minDeletedFraction: {
    expected: 'a number from 0 to 1',
    accepts: (value) => typeof value === 'number' && value >= 0 && value <= 1,
  },
};

/**
 * How often a compaction plans anew because other writers have replaced its fragments or changed the schema.
 */
const MAX_PLANS = 5;

export async function compact(context: WriterContext, options: CompactOptions): Promise<CompactResult> {
  const result = await compactFragments(context, options);
  // An index may also hold rows of fragments that were deleted whole, which no task has touched.
  const policy = { ...IN_FULL, minDeadShare: options.minDeletedFraction ?? 0 };
  return withIndicesCurrent(context, result, options, policy);
}

function compactFragments(context: WriterContext, options: CompactOptions): Promise<CompactResult> {
  return retry({ attempts: MAX_PLANS, when: (error) => error instanceof StaleRead }, async () => {
    const snapshot = await snapshotFor(context, 'rewrite', options);
    const indices = await planIndices(context, snapshot, options.signal);
    const tasks = await planCompaction(context, snapshot, indices, options);
    const request = onRecentHead(context, { ...options, indices: indices.kept });
    const success = await runCompactionTasks(context, snapshot, tasks, request);
    if (!success) {
      const problem = `Other writers kept replacing the fragments or the schema of ${context.table.store.uri} during this compaction`;
      throw new StaleRead('CONFLICT', `${problem}. Nothing was committed.`, { remedy: 'try again' });
    }
    const { fragmentsRemoved, filesWritten: fragmentsAdded, rowsPurged } = success.stats;
    return { ...writeResultOf(success), fragmentsRemoved, fragmentsAdded, rowsPurged };
  });
}
