/** What a statement did. */
export interface ExecuteResult {
  /** By `UPDATE` too. */
  readonly rowsWritten: number;
  /** By `DELETE`, or replaced by `UPDATE`. */
  readonly rowsDeleted: number;
  readonly bytesWritten: number;
  readonly filesWritten: number;
  /** That of the Lance table that it wrote to. */
  readonly version?: number;
  /** The paths or URLs of the files that it wrote, unless they are Lance's. */
  readonly files?: string[];
}

/** What one kind of statement reports. */
export type Done = Partial<ExecuteResult> | void;
