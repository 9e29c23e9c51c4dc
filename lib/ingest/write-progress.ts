import { performance } from 'node:perf_hooks';
import { LanceError, amended } from '../errors.js';
import { type Phrase, option, phrase, termsOf } from '../wording.js';
import type { IngestOptions } from './options.js';

const PROGRESS_INTERVAL_MS = 100;

/** Counts a write's rows, and tells the caller of progress and of rows that are refused. */
export class WriteProgress {
  /** Rows read from the source, refused ones included. */
  rowsRead = 0;
  rowsRejected = 0;
  /** The rows in the source, where that is known. */
  total: number | undefined;
  /** The share of the source's files that has been read, from 0 to 1, where that is known. */
  fraction: number | undefined;
  /** Whether the write has just one source, so that the share read of it is the progress of the whole write. */
  isOneSource = false;
  /** Whether the write is one part of a larger one, so that it does not fail when all its rows are bad. */
  isPartial = false;
  readonly #options: IngestOptions;
  #firstError: LanceError | undefined;
  #nextReport = 0;

  constructor(options: IngestOptions) {
    this.#options = options;
  }

  get skipsBadRows(): boolean {
    return skipsBadRows(this.#options);
  }

  /** Counts a bad row and tells `onBadRow` of it. Throws unless the write may go on without the row. */
  async reject(error: LanceError, row: unknown): Promise<void> {
    const { onBadRow, maxBadRows = Infinity } = this.#options;
    if (!this.skipsBadRows) throw error;
    this.#firstError ??= error;
    if (++this.rowsRejected > maxBadRows) {
      throw summaryError(
        'LIMIT_EXCEEDED',
        phrase`More rows were refused than ${option('maxBadRows')} allows (${maxBadRows}). The last one:`,
        error,
      );
    }
    await onBadRow?.(error, row);
  }

  /** Throws `INVALID_VALUE` if the source had rows and every one of them was bad. */
  checkAnyAccepted(): void {
    if (!this.#firstError || this.rowsRejected < this.rowsRead || this.isPartial) return;
    throw summaryError(
      'INVALID_VALUE',
      `Every row was refused, so nothing was written. The first of ${this.rowsRead}:`,
      this.#firstError,
    );
  }

  async report(bytes: number, isLast = false): Promise<void> {
    const { onProgress } = this.#options;
    if (!onProgress || (!isLast && performance.now() < this.#nextReport)) return;
    this.#nextReport = performance.now() + PROGRESS_INTERVAL_MS;
    const progress = { rows: this.rowsRead - this.rowsRejected, bytes };
    const fraction = this.total === undefined ? this.fraction : Math.min(1, this.rowsRead / this.total);
    await onProgress(fraction === undefined ? progress : { ...progress, fraction: isLast ? 1 : fraction });
  }
}

export function skipsBadRows({ onBadRow, maxBadRows = 0 }: IngestOptions): boolean {
  return onBadRow !== undefined || maxBadRows > 0;
}

/** An error for the whole write that quotes a bad row's. It drops the advice to skip bad rows, which the write does already. */
function summaryError(code: LanceError['code'], summary: Phrase, cause: LanceError): LanceError {
  const { problem, remedy } = cause.wording;
  return amended(cause, {
    code,
    problem: phrase`${summary} ${problem}`,
    remedy: remedy.filter((way) => termsOf(way).every((term) => term.option !== 'onBadRow')),
    option: undefined,
    cause,
  });
}
