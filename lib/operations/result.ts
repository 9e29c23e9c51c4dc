import type { Success } from '../transaction/outcome.js';

/** What a write did. */
export interface WriteResult {
  /** The version that holds the rows; the latest one, if none was made. */
  readonly version: number;
  /** Of an upsert's rows with equal keys, one counts. */
  readonly rowsWritten: number;
  readonly bytesWritten: number;
  readonly filesWritten: number;
  /** Skipped by way of `onBadRow` or `maxBadRows`. */
  readonly rowsRejected: number;
  /** By a delete, or replaced by an upsert. */
  readonly rowsDeleted: number;
  /** The checkpoint was stored already, so nothing was written. */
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

/** What a transaction's caller is told of its success. */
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

/** `result`, with what the commits before it wrote and deleted. */
export function withEarlier(result: WriteResult, earlier: WriteResult): WriteResult {
  return {
    ...result,
    rowsWritten: earlier.rowsWritten + result.rowsWritten,
    bytesWritten: earlier.bytesWritten + result.bytesWritten,
    filesWritten: earlier.filesWritten + result.filesWritten,
    rowsDeleted: earlier.rowsDeleted + result.rowsDeleted,
  };
}
