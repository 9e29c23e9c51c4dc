// Writes a stream of file text that need never end, in a commit every so often.
import { performance } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import { invalidArgument } from '../../errors.js';
import type { FileBatch, FileBatchReader, FileRequest } from '../../sources/files/reading.js';
import type { FileSource } from '../../sources/files/source.js';
import type { WriterContext } from '../../transaction/context.js';
import { option, phrase } from '../../wording.js';
import { BackgroundMaintenance } from '../maintenance.js';
import { type WriteResult, resultOf, withEarlier } from '../result.js';
import type { WriteOptions } from './options.js';
import { PendingWrite } from './pending-write.js';

export interface CommitSchedule {
  readonly everyMs: number;
  /** Ends the write, once what has arrived is committed. */
  readonly stop: AbortSignal;
  readonly onCommit: (totals: WriteResult) => void;
  readonly onMaintenanceError: (error: unknown) => void;
}

/** The longest that the parser waits for more text before it parses what it has. */
const MAX_PATIENCE_MS = 500;
/** After a stop, the extra time that text which was still being gathered gets to be parsed. */
const GRACE_MS = 100;

/**
 * Writes `files` in a commit for each interval. A failure keeps the commits before it. `mode` and `key` apply
 * to the first commit only, unless the mode is `'upsert'`. So a replace by key cannot be written this way.
 */
export async function writeContinuously(
  context: WriterContext,
  files: FileSource,
  options: WriteOptions,
  schedule: CommitSchedule,
): Promise<WriteResult> {
  if (options.mode === 'replace')
    throw invalidArgument(
      phrase`${option('mode', { value: 'replace' })} needs all of its rows in one commit.`,
    );
  const isInferring = options.mode === 'overwrite' || !(await context.table.latest());
  const later: WriteOptions = {
    ...options,
    newColumns: options.newColumns ?? (isInferring ? 'add' : undefined),
    ...(options.mode !== 'upsert' && { mode: 'append', key: undefined }),
  };
  const maintenance = new BackgroundMaintenance(
    context,
    { compact: true, targetBases: options.targetBases },
    schedule.onMaintenanceError,
  );
  const windows = new CommitWindows(files, schedule);
  let totals = resultOf(0);
  try {
    for (let given = options; !windows.hasEnded; given = later) {
      const write = await PendingWrite.begin(context, given);
      const result = await write.runPart(
        { kind: 'files', files: windows, mayRestart: false },
        totals.rowsRejected,
      );
      totals = withEarlier(result, totals);
      schedule.onCommit(totals);
      if (result.filesWritten > 0) maintenance.afterCommit(result.rowsWritten);
    }
    return totals;
  } finally {
    await windows.close();
    await maintenance.close(schedule.stop);
  }
}

/**
 * Cuts a stream of file parts into time windows. Each `read` gives the parts that arrive within one interval
 * of its first.
 */
class CommitWindows implements FileBatchReader {
  hasEnded = false;
  readonly #files: FileSource;
  readonly #everyMs: number;
  readonly #patienceMs: number;
  readonly #closed = new AbortController();
  readonly #stop: AbortSignal;
  #parts: AsyncGenerator<FileBatch> | undefined;
  #next: Promise<IteratorResult<FileBatch>> | undefined;

  constructor(files: FileSource, { everyMs, stop }: CommitSchedule) {
    this.#files = files;
    this.#everyMs = everyMs;
    this.#patienceMs = Math.ceil(Math.min(everyMs / 4, MAX_PATIENCE_MS));
    this.#stop = stop;
  }

  async *read(request: FileRequest): AsyncGenerator<FileBatch> {
    this.#parts ??= this.#files.read({
      ...request,
      patienceMs: this.#patienceMs,
      signal: this.#closed.signal,
    });
    // After a stop, the last window still gets its full time to drain the parser, however long the previous
    // commit took.
    let isLast = false;
    for (let end = Infinity; ;) {
      if (!isLast && this.#stop.aborted)
        [isLast, end] = [true, performance.now() + this.#patienceMs + GRACE_MS];
      const next = performance.now() < end ? await this.#nextBefore(end, isLast) : undefined;
      if (!next && !isLast && this.#stop.aborted) continue;
      if (!next || next.done) {
        this.hasEnded = isLast || next !== undefined;
        return;
      }
      this.#next = undefined;
      const { batch, rejects } = next.value;
      if (!isLast && batch.rows + rejects.length > 0) end = Math.min(end, performance.now() + this.#everyMs);
      yield next.value;
    }
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.#files.close();
  }

  /**
   * The next part, or `undefined` if the time `end` or a stop comes first. That part is then kept for the
   * next call.
   */
  async #nextBefore(end: number, isLast: boolean): Promise<IteratorResult<FileBatch> | undefined> {
    const done = new AbortController();
    if (!isLast) this.#stop.addEventListener('abort', () => done.abort(), { signal: done.signal });
    const waiting = setTimeout(Math.min(end - performance.now(), 2 ** 31 - 1), undefined, {
      signal: done.signal,
    }).catch(() => undefined);
    try {
      return await Promise.race([(this.#next ??= this.#parts!.next()), waiting]);
    } finally {
      done.abort();
    }
  }
}
