import type { WrittenFile } from '../fragments/file-set.js';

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

export function countsOf(
  files: readonly WrittenFile[],
): Pick<WriteResult, 'rowsWritten' | 'bytesWritten' | 'filesWritten'> {
  return {
    rowsWritten: files.reduce((sum, { rows }) => sum + rows, 0),
    bytesWritten: files.reduce((sum, { entry }) => sum + entry.size, 0),
    filesWritten: files.length,
  };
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
