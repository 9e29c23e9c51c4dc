import type { LanceError } from '../errors.js';
import type { Snapshot } from '../table/snapshot.js';

/** What a commit added and removed. */
export interface CommitStats {
  readonly rowsWritten: number;
  readonly bytesWritten: number;
  readonly filesWritten: number;
  readonly rowsDeleted: number;
  /** Of a rewrite: the fragments that it replaced, and the deleted rows that it left out. */
  readonly fragmentsRemoved: number;
  readonly rowsPurged: number;
}

export const NO_STATS: CommitStats = {
  rowsWritten: 0,
  bytesWritten: 0,
  filesWritten: 0,
  rowsDeleted: 0,
  fragmentsRemoved: 0,
  rowsPurged: 0,
};

/** The table is as the operation wants it. */
export interface Success {
  /** `'unchanged'` if there was nothing to do, and `'duplicate'` if an earlier commit had done it. */
  readonly status: 'committed' | 'unchanged' | 'duplicate';
  /** The version that was made, or else the latest. */
  readonly version: number;
  /** The version that the operation was applied to. */
  readonly parent: Snapshot | undefined;
  readonly stats: CommitStats;
}

/** The version may exist, or come to. The files that it names have been kept. */
export interface InDoubt {
  readonly status: 'inDoubt';
  readonly error: LanceError;
  /** Whether asking the store again can settle it. Otherwise a cleanup has removed the evidence. */
  readonly isResolvable: boolean;
}

/** How a transaction ended. After `'notCommitted'` the files that it wrote have been removed. */
export type Outcome = Success | InDoubt | { readonly status: 'notCommitted'; readonly error: unknown };

/** Gives a successful outcome, and throws the error of any other. */
export function successOf(outcome: Outcome): Success {
  if ('error' in outcome) throw outcome.error;
  return outcome;
}
