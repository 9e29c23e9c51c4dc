import { performance } from 'node:perf_hooks';
import { withoutSkippingAdvice } from '../columns/value-rejection.js';
import { LanceError } from '../errors.js';
import type { IngestOptions } from './options.js';

const PROGRESS_INTERVAL_MS = 100;

/** Counts a write's rows, and tells the caller of progress and of rows that are refused. */
export class WriteProgress {
  /** Rows read from the source, refused ones included. */
  seen = 0;
  rejected = 0;
  /** The rows in the source, where that is known. */
  total: number | undefined;
  /** How much of its files has been read, where that is known. */
  fraction: number | undefined;
  /** No other source follows, so that a fraction of this one means something. */
  isOneSource = false;
  /** It is one commit of many, so that refusing all of its rows says little. */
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

  /** Returns if the write may go on without this row. */
  async reject(error: LanceError, row: unknown): Promise<void> {
    const { onBadRow, maxBadRows = Infinity } = this.#options;
    if (!this.skipsBadRows) throw error;
    this.#firstError ??= error;
    if (++this.rejected > maxBadRows) {
      throw wrapped(
        'LIMIT_EXCEEDED',
        `More rows were refused than maxBadRows allows (${maxBadRows}). The last one:`,
        error,
      );
    }
    await onBadRow?.(error, row);
  }

  /** A write that stores nothing of what it was given has failed. */
  checkAnyAccepted(): void {
    if (!this.#firstError || this.rejected < this.seen || this.isPartial) return;
    throw wrapped(
      'INVALID_VALUE',
      `Every row was refused, so nothing was written. The first of ${this.seen}:`,
      this.#firstError,
    );
  }

  async report(bytes: number, isLast = false): Promise<void> {
    const { onProgress } = this.#options;
    if (!onProgress || (!isLast && performance.now() < this.#nextReport)) return;
    this.#nextReport = performance.now() + PROGRESS_INTERVAL_MS;
    const progress = { rows: this.seen - this.rejected, bytes };
    const fraction = this.total === undefined ? this.fraction : Math.min(1, this.seen / this.total);
    await onProgress(fraction === undefined ? progress : { ...progress, fraction: isLast ? 1 : fraction });
  }
}

export function skipsBadRows({ onBadRow, maxBadRows = 0 }: IngestOptions): boolean {
  return onBadRow !== undefined || maxBadRows > 0;
}

function wrapped(code: LanceError['code'], summary: string, cause: LanceError): LanceError {
  const { row, path, value, file, line } = cause;
  return new LanceError(code, `${summary} ${withoutSkippingAdvice(cause.message)}`, {
    row,
    path,
    value,
    ...(file && { file, line }),
    cause,
  });
}
