// Moves accepted entries through the log, if there is one, and into the dataset, a group at a time.
import { setTimeout } from 'node:timers/promises';
import { LanceError, hasCode } from '../errors.js';
import { BackgroundMaintenance } from '../operations/maintenance.js';
import type { WriterContext } from '../transaction/context.js';
import { checkpointAdvances } from '../transaction/preconditions.js';
import { Backlog } from './backlog.js';
import { type PendingEntry, closeEntry, deferred } from './entry.js';
import { FlushTimer } from './flush-timer.js';
import { GroupCommit, LogCopied } from './group-commit.js';
import type { Log } from './log/log.js';
import type { AppenderMetrics } from './metrics.js';
import type { AppenderSettings } from './options.js';
import { CommitPacer } from './pacing.js';
import { RowBuffer } from './row-buffer.js';

/** The other parts of the appender that a queue belongs to. None of them calls the queue. */
export interface AppenderMembers {
  readonly buffer: RowBuffer;
  readonly backlog: Backlog;
  readonly log: Log | undefined;
  readonly metrics: AppenderMetrics;
  readonly maintenance: BackgroundMaintenance;
}

/** A group this large, or half the pending limit, is not kept waiting. */
const FULL_GROUP_BYTES = 64 << 20;
/** How long the log's acknowledgements may wait for a look at the dataset. */
const MAX_LOOK_MS = 1000;

/**
 * Takes entries from the row buffer. Each then passes these stages in order: `unsynced` and `syncing` if
 * there is a log, then `ready` and `committing`. One sync and one commit run at a time, side by side.
 */
export class GroupCommitQueue {
  /** Why no more rows can be accepted. */
  failure: unknown;
  readonly #context: WriterContext;
  readonly #settings: AppenderSettings;
  readonly #members: AppenderMembers;
  readonly #stop = new AbortController();
  #unsynced: PendingEntry[] = [];
  #syncing: PendingEntry[] = [];
  #ready: PendingEntry[] = [];
  #committing: PendingEntry[] = [];
  /** While it is `'pausing'` for another client's commit, the next group goes on filling. */
  #commitState: 'idle' | 'pausing' | 'committing' = 'idle';
  #committingBytes = 0;
  /** Entries without rows, which are answered only once all before them are committed. */
  readonly #flushes = new Set<PendingEntry>();
  readonly #pacer: CommitPacer;
  /** The next commit is to start as soon as it can. */
  #isDue = false;
  readonly #commitTimer = new FlushTimer(() => this.#hurry());
  readonly #syncTimer = new FlushTimer(() => void this.#syncAll());

  constructor(context: WriterContext, settings: AppenderSettings, members: AppenderMembers) {
    this.#context = context;
    this.#settings = settings;
    this.#members = members;
    this.#pacer = new CommitPacer(context.table);
  }

  /** With the values that are in the log, and not yet in the dataset. */
  get checkpoints(): Map<string, string> {
    const logged = this.#members.log ? [...this.#committing, ...this.#ready] : [];
    const later = logged.flatMap(({ checkpoint }) =>
      checkpoint ? [[checkpoint.name, checkpoint.value] as const] : [],
    );
    return new Map([...Object.entries(this.#context.table.lastSeen?.checkpoints ?? {}), ...later]);
  }

  /** Sets the timers that take the buffer's entries. Call it whenever the buffer has accepted rows. */
  schedule(): void {
    if (this.failure) return this.#collect();
    const { backlog, buffer, log } = this.#members;
    const waitingBytes = backlog.bytes - this.#committingBytes + buffer.bytes;
    const isFull = waitingBytes >= Math.min(FULL_GROUP_BYTES, backlog.maxBytes / 2);
    this.#commitTimer.set(isFull ? 0 : this.#settings.maxDelayMs);
    if (log) this.#syncTimer.set(0);
  }

  /** Resolves once every entry so far is in the dataset, or has been refused on its own account. */
  flush(): Promise<void> {
    const marker: PendingEntry = { batches: [], newColumns: 'error', answer: deferred(), rows: 0, bytes: 0 };
    this.#flushes.add(marker);
    this.#collect(marker);
    this.#hurry();
    return marker.answer.promise.finally(() => this.#flushes.delete(marker));
  }

  /** From now on, a failure of the store is final. */
  giveUp(): void {
    this.#stop.abort();
  }

  /** Answers all who wait, though the store has not answered. The commit under way may yet land. */
  abandon(): void {
    const { log } = this.#members;
    const problem = `${this.#context.table.store.uri} did not answer within closeTimeoutMs.`;
    const failure = log
      ? keptIn(log.uri, new LanceError('STORAGE', problem))
      : new LanceError('STORAGE', `${problem} These rows were not committed.`);
    const doubt = log
      ? failure
      : new LanceError('COMMIT_UNKNOWN', `${problem} The last rows may yet be committed.`);
    for (const { answer } of [...this.#committing, ...this.#flushes]) answer.reject(doubt);
    this.#halt(failure);
  }

  /** No entry may be waiting. */
  async close(): Promise<void> {
    this.#commitTimer.clear();
    this.#syncTimer.clear();
    await this.#members.log?.close();
  }

  /** Moves the buffer's entries into the first stage, and `more` behind them. */
  #collect(...more: PendingEntry[]): void {
    const entries = [...this.#members.buffer.take(), ...more];
    for (const entry of entries) {
      if (this.failure) this.#refuse(entry, this.failure);
      else (this.#members.log ? this.#unsynced : this.#ready).push(entry);
    }
    if (entries.length > 0 && !this.failure) this.schedule();
  }

  #hurry(): void {
    this.#isDue = true;
    void this.#commitAll();
  }

  async #syncAll(): Promise<void> {
    if (this.#syncing.length > 0) return;
    this.#collect();
    if (this.#unsynced.length === 0) return;
    this.#syncing = this.#unsynced.splice(0);
    const synced = await this.#sync(this.#syncing);
    this.#syncing = [];
    for (const entry of synced) {
      if (!this.#flushes.has(entry)) entry.answer.resolve();
      if (this.failure) this.#refuse(entry, this.failure);
      else this.#ready.push(entry);
    }
    // The next sync waits a turn, in which the callers that were just answered may bring more rows.
    if (!this.failure) this.schedule();
    if (this.#isDue || synced.some((entry) => this.#flushes.has(entry))) this.#hurry();
  }

  /** Gives the entries that go on to be committed. The others have been answered. */
  async #sync(entries: readonly PendingEntry[]): Promise<PendingEntry[]> {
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
        await this.#members.log!.write(kept.filter(hasWork), this.#context.table.lastSeen?.version ?? 0);
    } catch (error) {
      this.#members.maintenance.afterFailure();
      this.#members.metrics.failed(error);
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
  #judge(entries: readonly PendingEntry[]): Map<PendingEntry, unknown> {
    const verdicts = new Map<PendingEntry, unknown>();
    let values;
    for (const entry of entries) {
      const { checkpoint } = entry;
      if (!checkpoint) continue;
      values ??= this.checkpoints;
      try {
        if (
          !checkpointAdvances(checkpoint, values.get(checkpoint.name) ?? null, this.#context.table.store.uri)
        )
          verdicts.set(entry, 'duplicate');
        values.set(checkpoint.name, checkpoint.value);
      } catch (error) {
        verdicts.set(entry, error);
      }
    }
    return verdicts;
  }

  async #commitAll(): Promise<void> {
    while (this.#isDue && this.#commitState === 'idle') {
      const pausing = this.#pacer.pause(this.#stop.signal);
      if (pausing) {
        this.#commitState = 'pausing';
        await pausing;
        this.#commitState = 'idle';
      }
      this.#collect();
      // What is being synced stays due.
      this.#isDue = this.#ready.length === 0 && (this.#unsynced.length > 0 || this.#syncing.length > 0);
      this.#commitTimer.clear();
      if (this.#ready.length === 0) return;
      const group = (this.#committing = this.#ready.splice(0));
      this.#committingBytes = group.reduce((sum, { bytes }) => sum + bytes, 0);
      this.#commitState = 'committing';
      await this.#commit(group);
      [this.#commitState, this.#committing, this.#committingBytes] = ['idle', [], 0];
    }
  }

  async #commit(group: readonly PendingEntry[]): Promise<void> {
    const { log, metrics, maintenance } = this.#members;
    const { signal } = this.#stop;
    const entries = group.filter(hasWork);
    let refused: ReadonlyMap<unknown, unknown> = new Map();
    try {
      if (entries.length > 0) {
        const onFailure = (error: LanceError): boolean => {
          metrics.failed(error, !signal.aborted);
          this.#members.maintenance.afterFailure();
          return !signal.aborted;
        };
        const start = this.#context.table.environment.monotonic();
        const options = { position: log?.position, signal, onFailure };
        const committed = await new GroupCommit(this.#context, this.#settings, entries, options).run();
        this.#pacer.committed(start, committed.parent);
        refused = committed.refused;
        metrics.landed(committed.result);
        maintenance.afterCommit();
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
    this.#collect();
    for (const entry of [...this.#ready.splice(0), ...this.#unsynced.splice(0)]) this.#refuse(entry, failure);
  }

  #answer(entry: PendingEntry): void {
    this.#members.backlog.remove(entry);
    closeEntry(entry);
    entry.answer.resolve();
  }

  /** An entry that is in the log has been answered already, and its rows are not counted as rejected. */
  #refuse(entry: PendingEntry, error: unknown): void {
    if (entry.logged === undefined || !this.failure) this.#members.metrics.rowsRejected += entry.rows;
    entry.answer.reject(error);
    this.#answer(entry);
  }
}

function hasWork({ batches: parts, checkpoint }: PendingEntry): boolean {
  return parts.length > 0 || checkpoint !== undefined;
}

/** For a failure after which acknowledged rows are only in the log. */
export function keptIn(folder: string, cause: unknown): unknown {
  if (!(cause instanceof LanceError)) return cause;
  const { code, message, path } = cause;
  const remedy = `The acknowledged rows are safe in the log at ${folder}, for the next appender on it to commit.`;
  return new LanceError(code, `${message} ${remedy}`, { path, cause });
}
