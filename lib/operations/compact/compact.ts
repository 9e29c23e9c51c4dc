import { retry } from '../../async/retry.js';
import { ingestRules } from '../../ingest/options.js';
import { type Rules, aBoolean } from '../../options.js';
import type { Progress } from '../../sources/source.js';
import { StaleRead } from '../../transaction/conflicts.js';
import type { WriterContext } from '../../transaction/context.js';
import { type ChangeOptions, changeRules } from '../../transaction/options.js';
import { snapshotFor } from '../../transaction/transaction.js';
import { type WriteResult, writeResultOf } from '../result.js';
import { planCompaction } from './plan.js';
import { runCompactionTasks } from './rewrite.js';

/** What a compaction does. The writer's `maxRowsPerFile` and `maxBytesPerFile` size its files. */
export interface CompactOptions extends ChangeOptions {
  /** Moves all data to these bases. By default it stays in the base where it is. */
  readonly targetBases?: readonly string[];
  /** Also takes fragments that an index covers. Queries stay right, and scan those rows until the index is updated. */
  readonly includeIndexed?: boolean;
  /** A large fragment is written again only if this much of it is deleted, from 0 to 1. Default 0: any row. */
  readonly minDeletedFraction?: number;
  /** Called a few times a second, and once before the commit. */
  readonly onProgress?: (progress: Progress) => unknown;
}

/** What a compaction did. `rowsWritten` counts the rows that it copied. */
export interface CompactResult extends WriteResult {
  readonly fragmentsRemoved: number;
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

/** Plans after which it is plain that other writers keep changing the same fragments, or the schema. */
const MAX_PLANS = 5;

export function compact(context: WriterContext, options: CompactOptions): Promise<CompactResult> {
  return retry({ attempts: MAX_PLANS, when: (error) => error instanceof StaleRead }, async () => {
    const snapshot = await snapshotFor(context, 'rewrite', options);
    const success = await runCompactionTasks(
      context,
      snapshot,
      await planCompaction(context, snapshot, options),
      options,
    );
    if (!success) {
      const problem = `Other writers kept replacing the fragments or the schema of ${context.table.store.uri} during this compaction`;
      throw new StaleRead('CONFLICT', `${problem}. Nothing was committed; try again.`);
    }
    const { fragmentsRemoved, filesWritten: fragmentsAdded, rowsPurged } = success.stats;
    return { ...writeResultOf(success), fragmentsRemoved, fragmentsAdded, rowsPurged };
  });
}
