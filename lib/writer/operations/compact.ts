import { LanceError, hasCode } from '../../errors.js';
import { type Rules, aBoolean } from '../../options.js';
import type { Progress } from '../../sources/source.js';
import { checkRowsMayMove } from '../../table/features.js';
import { planCompaction } from '../compaction/plan.js';
import { rewriteRuns } from '../compaction/rewrite.js';
import type { WriterContext } from '../context.js';
import { type ChangeOptions, changeRules, stageRules } from '../options.js';
import { type WriteResult, countsOf, resultOf } from '../result.js';
import { begin } from './change.js';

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
  targetBases: stageRules.targetBases,
  onProgress: stageRules.onProgress,
  includeIndexed: aBoolean,
  minDeletedFraction: {
    expected: 'a number from 0 to 1',
    accepts: (value) => typeof value === 'number' && value >= 0 && value <= 1,
  },
};

/** Tries after which it is plain that other writers keep changing the same fragments, or the schema. */
const MAX_TRIES = 5;

export async function compact(context: WriterContext, options: CompactOptions): Promise<CompactResult> {
  const { table } = context;
  const { uri } = table.store;
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const snapshot = await begin(table, 'compact', options);
    checkRowsMayMove(snapshot, uri, 'compact');
    const runs = await planCompaction(context, snapshot, options);
    const done = await rewriteRuns(context, snapshot, runs, options).catch(async (error: unknown) => {
      // Another compaction may have replaced the fragments, and a cleanup removed their files.
      if (!hasCode(error, 'NOT_FOUND') || (await table.latest())?.version === snapshot.version) throw error;
    });
    if (!done || (done.isOvertaken && done.removed.length === 0)) continue;

    const { version, files, removed } = done;
    return {
      ...resultOf(version, countsOf(files)),
      fragmentsRemoved: removed.length,
      fragmentsAdded: files.length,
      rowsPurged: done.rowsPurged,
    };
  }
  throw new LanceError(
    'CONFLICT',
    `Other writers kept replacing the fragments or the schema of ${uri} during this compaction. Nothing was committed; try again.`,
  );
}
