// Writes a stream of file text that need never end, in a commit every so often.
import { performance } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import type { FilePart, FileParts, FileRequest } from '../../sources/files/reading.js';
import type { FileSource } from '../../sources/files/source.js';
import type { WriterContext } from '../../transaction/context.js';
import { BackgroundMaintenance } from '../maintenance.js';
import { type WriteResult, resultOf, withEarlier } from '../result.js';
import type { WriteOptions } from './options.js';
import { PendingWrite } from './pending-write.js';

export interface CommitSchedule {
  readonly everyMs: number;
  /** Ends the write, once what has arrived is committed. */
  readonly stop: AbortSignal;
  readonly onCommit: (totals: WriteResult) => void;
  readonly onUpkeepError: (error: unknown) => void;
}

const MAX_PATIENCE_MS = 500;
/** For text that has waited out its patience to be parsed. */
const GRACE_MS = 100;

/** A failure keeps the commits before it. `mode` and `key` count for the first, and an upsert for all. */
export async function writeContinuously(
  context: WriterContext,
  files: FileSource,
  options: WriteOptions,
  pacing: CommitSchedule,
): Promise<WriteResult> {
  const isInferring = options.mode === 'overwrite' || !(await context.table.latest());
  const later: WriteOptions = {
    ...options,
    newColumns: options.newColumns ?? (isInferring ? 'add' : undefined),
    ...(options.mode !== 'upsert' && { mode: 'append', key: undefined }),
  };
  const maintenance = new BackgroundMaintenance(
    context,
    { compact: true, targetBases: options.targetBases },
    pacing.onUpkeepError,
  );
  const windows = new Windows(files, pacing);
  let totals = resultOf(0);
  try {
    for (let given = options; !windows.hasEnded; given = later) {
      const load = await PendingWrite.begin(context, given);
      const result = await load.runPart(
        { kind: 'files', files: windows, mayRestart: false },
        totals.rowsRejected,
      );
      totals = withEarlier(result, totals);
      pacing.onCommit(totals);
      if (result.filesWritten > 0) maintenance.afterCommit();
    }
    return totals;
  } finally {
    await windows.close();
    await maintenance.close(pacing.stop);
  }
}

/** Gives each write the parts that arrive within one interval of its first. */
class Windows implements FileParts {
  hasEnded = false;
  readonly #files: FileSource;
  readonly #everyMs: number;
  readonly #patienceMs: number;
  readonly #closed = new AbortController();
  readonly #stop: AbortSignal;
  #parts: AsyncGenerator<FilePart> | undefined;
  #next: Promise<IteratorResult<FilePart>> | undefined;

  constructor(files: FileSource, { everyMs, stop }: CommitSchedule) {
    this.#files = files;
    this.#everyMs = everyMs;
    this.#patienceMs = Math.ceil(Math.min(everyMs / 4, MAX_PATIENCE_MS));
    this.#stop = stop;
  }

  async *read(request: FileRequest): AsyncGenerator<FilePart> {
    this.#parts ??= this.#files.read({
      ...request,
      patienceMs: this.#patienceMs,
      signal: this.#closed.signal,
    });
    // A stop makes a window the last only once it has had its time, however long the commit before it took.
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

  /** None once the time is up or a stop comes. The part then waits for the next call. */
  async #nextBefore(end: number, isLast: boolean): Promise<IteratorResult<FilePart> | undefined> {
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
