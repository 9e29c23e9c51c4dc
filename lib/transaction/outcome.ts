import type { LanceError } from '../errors.js';
import type { Snapshot } from '../table/snapshot.js';

/** What a commit added and removed. */
export interface CommitStats {
  readonly rowsWritten: number;
  readonly bytesWritten: number;
  readonly filesWritten: number;
  readonly rowsDeleted: number;
  readonly rowsInserted: number;
  readonly rowsUpdated: number;
  readonly rowsSkipped: number;
  /** The fragments that a rewrite replaced. */
  readonly fragmentsRemoved: number;
  /** The deleted rows that a rewrite left out of its copies. */
  readonly rowsPurged: number;
  readonly segmentsAdded: number;
}

export const NO_STATS: CommitStats = {
  rowsWritten: 0,
  bytesWritten: 0,
  filesWritten: 0,
  rowsDeleted: 0,
  rowsInserted: 0,
  rowsUpdated: 0,
  rowsSkipped: 0,
  fragmentsRemoved: 0,
  rowsPurged: 0,
  segmentsAdded: 0,
};

/** An outcome after which the table has the operation's effect. */
export interface Success {
  /** `'unchanged'` if there was nothing to do, and `'duplicate'` if an earlier commit had done it. */
  readonly status: 'committed' | 'unchanged' | 'duplicate';
  /** The version that was made, or else the latest. */
  readonly version: number;
  /** The version that the operation was applied to. */
  readonly parent: Snapshot | undefined;
  readonly stats: CommitStats;
}

/** An outcome whose version may exist, or may yet appear. The files that it names have been kept. */
export interface InDoubt {
  readonly status: 'inDoubt';
  readonly error: LanceError;
  /** Whether asking the store again can settle the outcome. If not, a cleanup has removed the evidence. */
  readonly isResolvable: boolean;
}

/** How a transaction ended. After `'notCommitted'` the files that it wrote have been removed. */
export type Outcome = Success | InDoubt | { readonly status: 'notCommitted'; readonly error: unknown };

/** Gives a successful outcome, and throws the error of any other. */
export function successOf(outcome: Outcome): Success {
  if ('error' in outcome) throw outcome.error;
  return outcome;
}
