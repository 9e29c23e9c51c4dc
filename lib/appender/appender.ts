import type { LanceError } from '../errors.js';
import type { WriteResult } from '../operations/result.js';
import type { AppendOptions } from './options.js';

/**
 * Takes rows from many concurrent callers, and commits them in groups. Disposing it closes it, which commits
 * what is left.
 *
 * @example
 * const appender = await writer.openAppender({ log: '/var/lib/ingest' });
 * app.post('/events', async (request, reply) => (await appender.append(request.body), reply.send()));
 */
export interface Appender<Row = object> extends AsyncDisposable {
  /**
   * Appends a row or an array of rows. Resolves once they are committed, or with a `log` once they are synced
   * there. A call is stored whole or not at all, in the order of the calls, and a bad row fails only its own
   * call.
   *
   * Fails with `INVALID_VALUE` or `SCHEMA_MISMATCH` for a row that does not fit, `LIMIT_EXCEEDED` beyond
   * `maxPendingBytes`, `CONFLICT` if the checkpoint's `after` is not the stored value, and `CLOSED` after
   * `close`.
   */
  append(rows: Row | readonly Row[], options?: AppendOptions): Promise<void>;
  /**
   * Commits without waiting for `maxDelayMs`, and resolves once all rows appended so far are in the dataset.
   */
  flush(): Promise<void>;
  /**
   * Commits what is left, and gives the totals of all commits. Calling it again gives the same result.
   *
   * Fails with `STORAGE` or `COMMIT_UNKNOWN` if the store is still failing after `closeTimeoutMs`.
   */
  close(): Promise<WriteResult>;
  /** The value of each checkpoint that has been acknowledged, which is where a consumer resumes. */
  readonly checkpoints: Record<string, string>;
  /** The appender's counters as they are now. */
  stats(): AppenderStats;
}

/** What an appender has done since it was opened, and what it holds. */
export interface AppenderStats {
  /** The last version that the appender made or saw; 0 while there is no dataset. */
  readonly version: number;
  /** The rows that have been committed, including those that were replayed from the log. */
  readonly rowsCommitted: number;
  /** The rows of calls that failed, for any reason. */
  readonly rowsRejected: number;
  /** The rows that have been accepted and are not committed yet. */
  readonly pendingRows: number;
  /** The memory that the accepted and uncommitted rows take, in bytes. `maxPendingBytes` limits it. */
  readonly pendingBytes: number;
  /** The size of the write-ahead log's segments, in bytes; 0 without a log. */
  readonly logBytes: number;
  /** The number of commits that have added rows. */
  readonly commits: number;
  /** The number of attempts to commit that were repeated because the store failed. */
  readonly retries: number;
  /** The number of background compactions that have been committed. */
  readonly compactions: number;
  /** The last failure in background work, if there has been one. */
  readonly lastError: LanceError | undefined;
  /** When `lastError` happened. */
  readonly lastErrorAt: Date | undefined;
}
