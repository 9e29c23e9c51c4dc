// Reports each commit on a diagnostics channel. An event is a frozen copy that holds only numbers and names, so a
// subscriber sees no credentials and no rows, and cannot change what the commit's caller is told.
import { channel } from 'node:diagnostics_channel';
import { type ErrorCode, LanceError } from '../errors.js';
import type { Table } from '../table/table.js';
import type { Operation } from './operation.js';
import { NO_STATS, type Outcome } from './outcome.js';

/**
 * The message that the diagnostics channel `lancewright:commit` gets when a commit of this thread ends.
 *
 * @example
 * subscribe('lancewright:commit', (message) => latency.record((message as CommitEvent).durationMs));
 */
export interface CommitEvent {
  /** The dataset's path or URL. */
  readonly dataset: string;
  /** What the commit does. */
  readonly operation: CommitOperation;
  /**
   * How the commit ended. Only `'committed'` is known to have made a version. `'unchanged'` had nothing to do,
   * `'duplicate'` had been done before, and `'inDoubt'` may or may not have made one.
   */
  readonly status: 'committed' | 'unchanged' | 'duplicate' | 'inDoubt' | 'failed';
  /** The version that was made, or else the latest. It is `undefined` if the commit failed or is in doubt. */
  readonly version: number | undefined;
  /**
   * Why the commit failed or is in doubt: the code of its `LanceError`, `'ABORTED'` for its signal, or `'OTHER'`
   * for any other exception. It is `undefined` after a success.
   */
  readonly errorCode: ErrorCode | 'ABORTED' | 'OTHER' | undefined;
  /** The number of attempts. Each after the first follows a race that was lost to another writer. */
  readonly attempts: number;
  /** When the commit began, in epoch milliseconds. A write's data files are complete by then. */
  readonly startTime: number;
  /** How long the commit took, including its wait for this process's earlier commits. */
  readonly durationMs: number;
  /** The rows that were stored: those that were inserted, and those that were updated. */
  readonly rowsWritten: number;
  /** The rows that were added. For an upsert, the keys that the dataset lacked. */
  readonly rowsInserted: number;
  /** The keys whose stored row an upsert replaced or patched. */
  readonly rowsUpdated: number;
  /** The stored rows that were deleted, replaced or patched. */
  readonly rowsDeleted: number;
  /** The source rows of an upsert that left no trace. */
  readonly rowsSkipped: number;
  /** The number of new data files. */
  readonly filesWritten: number;
  /** The total size of the new data files, in bytes. */
  readonly bytesWritten: number;
}

/** What a commit does: a write's mode, or another change. `'reserveFragments'` prepares the compaction of indexed rows. */
export type CommitOperation =
  | 'append'
  | 'create'
  | 'overwrite'
  | 'upsert'
  | 'replace'
  | 'update'
  | 'delete'
  | 'fill'
  | 'alterSchema'
  | 'setMetadata'
  | 'addBases'
  | 'restore'
  | 'clone'
  | 'index'
  | 'dropIndex'
  | 'reserveFragments'
  | 'compact'
  | 'cleanup';

const commits = channel('lancewright:commit');

/**
 * Starts timing a commit, and gives the function that reports its end. Gives `undefined` if nobody subscribes.
 *
 * @internal
 */
export function observeCommit(
  { store, environment }: Table,
  kind: Operation['kind'],
  signal: AbortSignal | undefined,
): ((outcome: Outcome, attempts: number) => void) | undefined {
  if (!commits.hasSubscribers) return undefined;
  const [startTime, start] = [environment.now(), environment.monotonic()];
  return (outcome, attempts) => {
    const isFailure = 'error' in outcome;
    const stats = isFailure ? NO_STATS : outcome.stats;
    const event: CommitEvent = {
      dataset: store.uri,
      operation: publicNameOf(kind),
      status: outcome.status === 'notCommitted' ? 'failed' : outcome.status,
      version: isFailure ? undefined : outcome.version,
      errorCode: isFailure ? codeOf(outcome.error, signal) : undefined,
      attempts,
      startTime,
      durationMs: environment.monotonic() - start,
      rowsWritten: stats.rowsWritten,
      rowsInserted: stats.rowsInserted,
      rowsUpdated: stats.rowsUpdated,
      rowsDeleted: stats.rowsDeleted,
      rowsSkipped: stats.rowsSkipped,
      filesWritten: stats.filesWritten,
      bytesWritten: stats.bytesWritten,
    };
    // Node catches what a subscriber throws, and raises it later as an uncaught exception.
    commits.publish(Object.freeze(event));
  };
}

function publicNameOf(kind: Operation['kind']): CommitOperation {
  switch (kind) {
    case 'rewrite':
      return 'compact';
    case 'addSegments':
    case 'restateSegments':
      return 'index';
    case 'fence':
    case 'restateDeletions':
    case 'removeUnusedBases':
      return 'cleanup';
    default:
      return kind;
  }
}

function codeOf(error: unknown, signal: AbortSignal | undefined): CommitEvent['errorCode'] {
  if (signal?.aborted && error === signal.reason) return 'ABORTED';
  return error instanceof LanceError ? error.code : 'OTHER';
}
