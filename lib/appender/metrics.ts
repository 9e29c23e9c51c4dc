import { fromNative } from '../binding/load.js';
import { type LanceError, messageOf } from '../errors.js';
import { type WriteResult, resultOf, withEarlier } from '../operations/result.js';
import type { AppenderOptions } from './options.js';

/** Failures closer together than this give one process warning. */
const WARNING_INTERVAL_MS = 60_000;

/** Counts what an appender does, and reports its failures in background work. */
export class AppenderMetrics {
  rowsRejected = 0;
  commits = 0;
  retries = 0;
  lastError: LanceError | undefined;
  lastErrorAt: Date | undefined;
  readonly #onError: AppenderOptions['onError'];
  #totals: WriteResult;
  #nextWarning = 0;

  constructor(version: number, onError: AppenderOptions['onError']) {
    this.#totals = resultOf(version);
    this.#onError = onError;
  }

  get totals(): WriteResult {
    return { ...this.#totals, rowsRejected: this.rowsRejected };
  }

  recordCommit(result: WriteResult): void {
    if (result.filesWritten > 0) this.commits++;
    this.#totals = withEarlier(result, this.#totals);
  }

  /**
   * Records a background failure, and reports it to `onError` or as a process warning. It never throws,
   * whatever `onError` does.
   */
  recordFailure(thrown: unknown, isRetried = false): void {
    const error = fromNative(thrown);
    [this.lastError, this.lastErrorAt] = [error, new Date()];
    if (isRetried) this.retries++;
    const onError = this.#onError;
    if (!onError) return this.#warn(`${error.message}${isRetried ? ' The appender keeps trying.' : ''}`);
    (async () => onError(error))().catch((own: unknown) =>
      this.#warn(`An appender's onError failed: ${messageOf(own)}`),
    );
  }

  #warn(message: string): void {
    if (Date.now() < this.#nextWarning) return;
    this.#nextWarning = Date.now() + WARNING_INTERVAL_MS;
    process.emitWarning(message, { type: 'LancewrightWarning', code: 'LANCEWRIGHT_APPENDER' });
  }
}
