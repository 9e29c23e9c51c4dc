// Moves accepted entries through the log, if there is one, and into the dataset, a group at a time.
import { setTimeout } from 'node:timers/promises';
import { LanceError, hasCode } from '../errors.js';
import type { WriterContext } from '../transaction/context.js';
import { advances } from '../transaction/preconditions.js';
import { closeEntry, deferred } from './entry.js';
import { FlushTimer } from './flush-timer.js';
import { GroupCommit, LogCopied } from './group-commit.js';
import type { Log } from './log/log.js';
import type { AppenderMetrics } from './metrics.js';
import type { AppenderSettings } from './options.js';
import { CommitPacer } from './pacing.js';
import type { Outlet, Pending } from './row-buffer.js';

export interface Neighbours {
  readonly log: Log | undefined;
  readonly metrics: AppenderMetrics;
  /** Gives the pipeline the rows that are still being gathered. */
  readonly seal: () => void;
  readonly onCommit: () => void;
  /** Hears that the store or the log's disk has failed. */
  readonly onFailure: () => void;
}

/** A group this large, or half the pending limit, is not kept waiting. */
const FULL_GROUP_BYTES = 64 << 20;
/** How long the log's acknowledgements may wait for a look at the dataset. */
const MAX_LOOK_MS = 1000;

export class GroupCommitQueue implements Outlet {
  pendingRows = 0;
  pendingBytes = 0;
  /** Why no more rows can be accepted. */
  failure: unknown;
  readonly #context: WriterContext;
  readonly #settings: AppenderSettings;
  readonly #neighbours: Neighbours;
  readonly #stop = new AbortController();
  /** Entries in order: being committed, waiting for that, being synced, and waiting for that. */
  #committing: Pending[] | undefined;
  #ready: Pending[] = [];
  #syncing: Pending[] | undefined;
  #unsynced: Pending[] = [];
  #committingBytes = 0;
  /** Entries without rows, which are answered only once all before them are committed. */
  readonly #flushes = new Set<Pending>();
  readonly #pacer: CommitPacer;
  #isDue = false;
  readonly #commitTimer = new FlushTimer(() => this.#hurry());
  readonly #syncTimer = new FlushTimer(() => void this.#syncAll());

  constructor(context: WriterContext, settings: AppenderSettings, neighbours: Neighbours) {
    this.#context = context;
    this.#settings = settings;
    this.#neighbours = neighbours;
    this.#pacer = new CommitPacer(context.table);
  }

  /** With the values that are in the log, and not yet in the dataset. */
  get checkpoints(): Map<string, string> {
    const logged = this.#neighbours.log ? [...(this.#committing ?? []), ...this.#ready] : [];
    const later = logged.flatMap(({ checkpoint }) =>
      checkpoint ? [[checkpoint.name, checkpoint.value] as const] : [],
    );
    return new Map([...Object.entries(this.#context.table.lastSeen?.checkpoints ?? {}), ...later]);
  }

  room(): number {
    return this.#settings.maxPendingBytes - this.pendingBytes;
  }

  holding(bytes: number): void {
    const { maxDelayMs, maxPendingBytes } = this.#settings;
    const isFull =
      this.pendingBytes - this.#committingBytes + bytes >= Math.min(FULL_GROUP_BYTES, maxPendingBytes / 2);
    this.#commitTimer.set(isFull ? 0 : maxDelayMs);
    if (this.#neighbours.log) this.#syncTimer.set(0);
  }

  take(entry: Pending): void {
    this.pendingRows += entry.rows;
    this.pendingBytes += entry.bytes;
    if (this.failure) return this.#refuse(entry, this.failure);
    (this.#neighbours.log ? this.#unsynced : this.#ready).push(entry);
    this.holding(0);
  }

  /** Resolves once every entry so far is in the dataset, or has been refused on its own account. */
  flush(): Promise<void> {
    const marker: Pending = { parts: [], newColumns: 'error', answer: deferred(), rows: 0, bytes: 0 };
    this.#flushes.add(marker);
    this.take(marker);
    this.#hurry();
    return marker.answer.promise.finally(() => this.#flushes.delete(marker));
  }

  /** From now on, a failure of the store is final. */
  giveUp(): void {
    this.#stop.abort();
  }

  /** Answers all who wait, though the store has not answered. The commit under way may yet land. */
  abandon(): void {
    const { log } = this.#neighbours;
    const problem = `${this.#context.table.store.uri} did not answer within closeTimeoutMs.`;
    const failure = log
      ? keptIn(log.uri, new LanceError('STORAGE', problem))
      : new LanceError('STORAGE', `${problem} These rows were not committed.`);
    const doubt = log
      ? failure
      : new LanceError('COMMIT_UNKNOWN', `${problem} The last rows may yet be committed.`);
    for (const { answer } of [...(this.#committing ?? []), ...this.#flushes]) answer.reject(doubt);
    this.#halt(failure);
  }

  /** No entry may be waiting. */
  async close(): Promise<void> {
    this.#commitTimer.clear();
    this.#syncTimer.clear();
    await this.#neighbours.log?.close();
  }

  #hurry(): void {
    this.#isDue = true;
    void this.#commitAll();
  }

  async #syncAll(): Promise<void> {
    if (this.#syncing) return;
    this.#neighbours.seal();
    if (this.#unsynced.length === 0) return;
    this.#syncing = this.#unsynced.splice(0);
    const synced = await this.#sync(this.#syncing);
    this.#syncing = undefined;
    for (const entry of synced) {
      if (!this.#flushes.has(entry)) entry.answer.resolve();
      if (this.failure) this.#refuse(entry, this.failure);
      else this.#ready.push(entry);
    }
    // The next sync waits a turn, in which the callers that were just answered may bring more rows.
    if (!this.failure) this.holding(0);
    if (this.#isDue || synced.some((entry) => this.#flushes.has(entry))) this.#hurry();
  }

  /** Gives the entries that go on to be committed. The others have been answered. */
  async #sync(entries: readonly Pending[]): Promise<Pending[]> {
    let verdicts = this.#judge(entries);
    if (verdicts.size > 0) {
      // The checkpoint may have been moved by another writer or a restore, and the caller have resumed from there.
      const look = this.#context.table.latest().catch(() => {});
      await Promise.race([look, setTimeout(MAX_LOOK_MS, undefined, { ref: false })]);
      verdicts = this.#judge(entries);
    }
    const kept = entries.filter((entry) => !verdicts.has(entry));
    try {
      if (kept.some(hasWork))
        await this.#neighbours.log!.write(kept.filter(hasWork), this.#context.table.lastSeen?.version ?? 0);
    } catch (error) {
      this.#neighbours.onFailure();
      this.#neighbours.metrics.failed(error);
      if (hasCode(error, 'COMMIT_UNKNOWN')) this.#halt(error);
      // A flush still waits for the rows that were acknowledged before.
      for (const entry of entries) if (!this.#flushes.has(entry)) this.#refuse(entry, error);
      return entries.filter((entry) => this.#flushes.has(entry));
    }
    for (const [entry, verdict] of verdicts) {
      if (verdict === 'duplicate') this.#answer(entry);
      else this.#refuse(entry, verdict);
    }
    return kept;
  }

  /** The entries whose checkpoint keeps them out of the log. */
  #judge(entries: readonly Pending[]): Map<Pending, unknown> {
    const verdicts = new Map<Pending, unknown>();
    let values;
    for (const entry of entries) {
      const { checkpoint } = entry;
      if (!checkpoint) continue;
      values ??= this.checkpoints;
      try {
        if (!advances(checkpoint, values.get(checkpoint.name) ?? null, this.#context.table.store.uri))
          verdicts.set(entry, 'duplicate');
        values.set(checkpoint.name, checkpoint.value);
      } catch (error) {
        verdicts.set(entry, error);
      }
    }
    return verdicts;
  }

  async #commitAll(): Promise<void> {
    while (this.#isDue && !this.#committing) {
      const pausing = this.#pacer.pause(this.#stop.signal);
      if (pausing) {
        // An empty group keeps other calls out, while the next one goes on filling.
        this.#committing = [];
        await pausing;
        this.#committing = undefined;
      }
      this.#neighbours.seal();
      // What is being synced stays due.
      this.#isDue = this.#ready.length === 0 && (this.#unsynced.length > 0 || this.#syncing !== undefined);
      this.#commitTimer.clear();
      if (this.#ready.length === 0) return;
      const group = (this.#committing = this.#ready.splice(0));
      this.#committingBytes = group.reduce((sum, { bytes }) => sum + bytes, 0);
      await this.#commit(group);
      [this.#committing, this.#committingBytes] = [undefined, 0];
    }
  }

  async #commit(group: readonly Pending[]): Promise<void> {
    const { log, metrics, onCommit } = this.#neighbours;
    const { signal } = this.#stop;
    const entries = group.filter(hasWork);
    let refused: ReadonlyMap<unknown, unknown> = new Map();
    try {
      if (entries.length > 0) {
        const onFailure = (error: LanceError): boolean => {
          metrics.failed(error, !signal.aborted);
          this.#neighbours.onFailure();
          return !signal.aborted;
        };
        const start = this.#context.table.environment.monotonic();
        const options = { position: log?.position, signal, onFailure };
        const committed = await new GroupCommit(this.#context, this.#settings, entries, options).run();
        this.#pacer.committed(start);
        refused = committed.refused;
        metrics.landed(committed.result);
        onCommit();
        await log?.release(entries.at(-1)!.logged!.sequence).catch((error: unknown) => metrics.failed(error));
      }
    } catch (error) {
      const failure = log ? keptIn(log.uri, error) : error;
      if (error instanceof LogCopied)
        await log!.markCopied().catch((failed: unknown) => metrics.failed(failed));
      if (log || signal.aborted) this.#halt(failure);
      if (log) metrics.failed(failure);
      refused = new Map(group.map((entry) => [entry, failure]));
    }
    for (const entry of group) {
      if (!refused.has(entry)) this.#answer(entry);
      else this.#refuse(entry, refused.get(entry));
      if (log && !this.failure && refused.has(entry)) metrics.failed(refused.get(entry));
    }
  }

  #halt(failure: unknown): void {
    this.failure ??= failure;
    this.#neighbours.seal();
    for (const entry of [...this.#ready.splice(0), ...this.#unsynced.splice(0)]) this.#refuse(entry, failure);
  }

  #answer(entry: Pending): void {
    this.pendingRows -= entry.rows;
    this.pendingBytes -= entry.bytes;
    closeEntry(entry);
    entry.answer.resolve();
  }

  /** An entry that is in the log has been answered already, and its rows are not counted as rejected. */
  #refuse(entry: Pending, error: unknown): void {
    if (entry.logged === undefined || !this.failure) this.#neighbours.metrics.rowsRejected += entry.rows;
    entry.answer.reject(error);
    this.#answer(entry);
  }
}

function hasWork({ parts, checkpoint }: Pending): boolean {
  return parts.length > 0 || checkpoint !== undefined;
}

/** For a failure after which acknowledged rows are only in the log. */
export function keptIn(folder: string, cause: unknown): unknown {
  if (!(cause instanceof LanceError)) return cause;
  const { code, message, path } = cause;
  const remedy = `The acknowledged rows are safe in the log at ${folder}, for the next appender on it to commit.`;
  return new LanceError(code, `${message} ${remedy}`, { path, cause });
}
