import type { LanceError } from '../errors.js';
import type { WriteResult } from '../operations/result.js';
import type { AppendOptions } from './options.js';

/**
 * Takes rows one at a time from many callers, who share commits. Disposing it drains it.
 *
 * @example
 * const appender = await writer.openAppender({ log: '/var/lib/ingest' });
 * app.post('/events', async (request, reply) => (await appender.append(request.body), reply.send()));
 */
export interface Appender<Row = object> extends AsyncDisposable {
  /**
   * Resolves once the rows are committed, or with a log once they are synced there. A call lands whole
   * or not at all, in the order of the calls, and a bad row fails its own call alone.
   */
  append(rows: Row | readonly Row[], options?: AppendOptions): Promise<void>;
  /** Resolves once all that has been appended so far is in the dataset. */
  flush(): Promise<void>;
  /** Commits what is left, and gives the totals. Calling it again gives the same result. */
  close(): Promise<WriteResult>;
  /** The value of each checkpoint that has been acknowledged, which is where a consumer resumes. */
  readonly checkpoints: Record<string, string>;
  /** Its counters as they are now. */
  stats(): AppenderStats;
}

/** What an appender has done since it was opened, and what it holds. */
export interface AppenderStats {
  /** The last version that it made or saw; 0 while there is no dataset. */
  readonly version: number;
  /** Those that it replayed from the log included. */
  readonly rowsCommitted: number;
  /** In calls that failed, for any reason. */
  readonly rowsRejected: number;
  /** Accepted, and not yet committed. */
  readonly pendingRows: number;
  readonly pendingBytes: number;
  readonly logBytes: number;
  readonly commits: number;
  /** Tries to commit that the store failed. */
  readonly retries: number;
  readonly compactions: number;
  /** The last failure in background work, and when that was. */
  readonly lastError: LanceError | undefined;
  readonly lastErrorAt: Date | undefined;
}
