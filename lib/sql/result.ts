/** What a statement wrote and deleted. Counts that do not apply to it are 0. */
export interface ExecuteResult {
  /** The number of rows written, including the new rows of an `UPDATE`. */
  readonly rowsWritten: number;
  /** The number of rows that the statement removed or gave new values. */
  readonly rowsDeleted: number;
  /** The size of the files that the statement wrote, in bytes. */
  readonly bytesWritten: number;
  /** The number of files that the statement wrote. */
  readonly filesWritten: number;
  /**
   * The version of the Lance table after the statement. Absent unless the statement writes to a Lance table.
   */
  readonly version?: number;
  /**
   * The paths or URLs of the files that `COPY` or an `INSERT` into an external table wrote. Absent for Lance
   * tables.
   */
  readonly files?: string[];
}

/** The members of {@link ExecuteResult} that apply to one kind of statement. */
export type CommandResult = Partial<ExecuteResult> | void;
