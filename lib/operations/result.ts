import type { Success } from '../transaction/outcome.js';

/** What a write, or any other change of a dataset, did. */
export interface WriteResult {
  /** The version that was made. If no new version was needed, the latest one. */
  readonly version: number;
  /** The rows that were stored. Of an upsert's rows with equal keys, only the last counts. */
  readonly rowsWritten: number;
  /** The total size of the new data files, in bytes. */
  readonly bytesWritten: number;
  /** The number of new data files. */
  readonly filesWritten: number;
  /** The bad rows that were skipped by way of `onBadRow` or `maxBadRows`. */
  readonly rowsRejected: number;
  /** The rows that a delete removed, or that an upsert replaced. */
  readonly rowsDeleted: number;
  /** Whether nothing was written because the checkpoint, or the staged writes, had been committed already. */
  readonly duplicate: boolean;
}

export function resultOf(version: number, counts: Partial<WriteResult> = {}): WriteResult {
  const none = {
    rowsWritten: 0,
    bytesWritten: 0,
    filesWritten: 0,
    rowsRejected: 0,
    rowsDeleted: 0,
    duplicate: false,
  };
  return { version, ...none, ...counts };
}

/** The `WriteResult` of a successful transaction. */
export function writeResultOf({ status, version, stats }: Success): WriteResult {
  const { rowsWritten, bytesWritten, filesWritten, rowsDeleted } = stats;
  return resultOf(version, {
    rowsWritten,
    bytesWritten,
    filesWritten,
    rowsDeleted,
    duplicate: status === 'duplicate',
  });
}

/** Adds the written and deleted counts of `earlier` commits to `result`. */
export function withEarlier(result: WriteResult, earlier: WriteResult): WriteResult {
  return {
    ...result,
    rowsWritten: earlier.rowsWritten + result.rowsWritten,
    bytesWritten: earlier.bytesWritten + result.bytesWritten,
    filesWritten: earlier.filesWritten + result.filesWritten,
    rowsDeleted: earlier.rowsDeleted + result.rowsDeleted,
  };
}
