// Moves accepted entries through the log, if there is one, and into the dataset, a group at a time.
import { setTimeout } from 'node:timers/promises';
import { LanceError, amended, hasCode } from '../errors.js';
import { BackgroundMaintenance } from '../operations/maintenance.js';
import type { WriterContext } from '../transaction/context.js';
import { checkpointAdvances } from '../transaction/preconditions.js';
import { option, phrase } from '../wording.js';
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
export interface AppenderComponents {
  readonly buffer: RowBuffer;
  readonly backlog: Backlog;
  readonly log: Log | undefined;
  readonly metrics: AppenderMetrics;
  readonly maintenance: BackgroundMaintenance;
}

/** A group is committed without delay once it has this many bytes, or half of `maxPendingBytes`. */
const FULL_GROUP_BYTES = 64 << 20;
/**
 * The longest that a sync waits for the latest version, when it checks again a checkpoint that did not
 * advance.
 */
const MAX_REFRESH_MS = 1000;

/**
 * Takes entries from the row buffer. Each then passes these stages in order: `unsynced` and `syncing` if
 * there is a log, then `ready` and `committing`. One sync and one commit run at a time, side by side.
 */
export class GroupCommitQueue {
  /** The error that has stopped the queue for good, if any. All later rows are refused with it. */
  failure: unknown;
  readonly #context: WriterContext;
  readonly #settings: AppenderSettings;
  readonly #components: AppenderComponents;
  readonly #stop = new AbortController();
  #unsynced: PendingEntry[] = [];
  #syncing: PendingEntry[] = [];
  #ready: PendingEntry[] = [];
  #committing: PendingEntry[] = [];
  /**
   * In the state `'pausing'` the `CommitPacer` holds the queue back, so that another client can win a commit, and
   * the next group goes on filling.
   */
  #commitState: 'idle' | 'pausing' | 'committing' = 'idle';
  #committingBytes = 0;
  /**
   * The markers of `flush` calls: entries without rows, which resolve once all entries before them are
   * committed.
   */
  readonly #flushes = new Set<PendingEntry>();
  readonly #pacer: CommitPacer;
  /** Whether the next commit is to start as soon as it can. */
  #isDue = false;
  readonly #commitTimer = new FlushTimer(() => this.#commitNow());
  readonly #syncTimer = new FlushTimer(() => void this.#syncAll());

  constructor(context: WriterContext, settings: AppenderSettings, components: AppenderComponents) {
    this.#context = context;
    this.#settings = settings;
    this.#components = components;
    this.#pacer = new CommitPacer(context.table);
  }

  /** The value of each checkpoint: the dataset's, or a later one that is in the log and not committed yet. */
  get checkpoints(): Map<string, string> {
    const logged = this.#components.log ? [...this.#committing, ...this.#ready] : [];
    const later = logged.flatMap(({ checkpoint }) =>
      checkpoint ? [[checkpoint.name, checkpoint.value] as const] : [],
    );
    return new Map([...Object.entries(this.#context.table.lastSeen?.checkpoints ?? {}), ...later]);
  }

  /** Sets the timers that take the buffer's entries. Call it whenever the buffer has accepted rows. */
  schedule(): void {
    if (this.failure) return this.#collect();
    const { backlog, buffer, log } = this.#components;
    const waitingBytes = backlog.bytes - this.#committingBytes + buffer.bytes;
    const isFull = waitingBytes >= Math.min(FULL_GROUP_BYTES, backlog.maxBytes / 2);
    this.#commitTimer.set(isFull ? 0 : this.#settings.maxDelayMs);
    if (log) this.#syncTimer.set(0);
  }

  /** Resolves once every entry so far is in the dataset, or has been refused on its own account. */
  flush(): Promise<void> {
    const marker: PendingEntry = { batches: [], newColumns: 'error', ack: deferred(), rows: 0, bytes: 0 };
    this.#flushes.add(marker);
    this.#collect(marker);
    this.#commitNow();
    return marker.ack.promise.finally(() => this.#flushes.delete(marker));
  }

  /** Stops retrying: from now on, a failure of the store is final. */
  giveUp(): void {
    this.#stop.abort();
  }

  /**
   * Rejects every waiting call, because the store has not answered in time. The commit under way may still
   * take effect.
   */
  abandon(): void {
    const { log } = this.#components;
    const problem = phrase`${this.#context.table.store.uri} did not answer within ${option('closeTimeoutMs')}.`;
    const failure = log
      ? withLogNotice(log.uri, new LanceError('STORAGE', problem))
      : new LanceError('STORAGE', phrase`${problem} These rows were not committed.`);
    const doubt = log
      ? failure
      : new LanceError('COMMIT_UNKNOWN', phrase`${problem} The last rows may yet be committed.`);
    for (const { ack } of [...this.#committing, ...this.#flushes]) ack.reject(doubt);
    this.#fail(failure);
  }

  /** Stops the timers and closes the log. No entry may still be waiting. */
  async close(): Promise<void> {
    this.#commitTimer.clear();
    this.#syncTimer.clear();
    await this.#components.log?.close();
  }

  /** Moves the buffer's entries into the first stage, and `more` behind them. */
  #collect(...more: PendingEntry[]): void {
    const entries = [...this.#components.buffer.take(), ...more];
    for (const entry of entries) {
      if (this.failure) this.#reject(entry, this.failure);
      else (this.#components.log ? this.#unsynced : this.#ready).push(entry);
    }
    if (entries.length > 0 && !this.failure) this.schedule();
  }

  #commitNow(): void {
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
      if (!this.#flushes.has(entry)) entry.ack.resolve();
      if (this.failure) this.#reject(entry, this.failure);
      else this.#ready.push(entry);
    }
    // The next sync waits a turn, in which the callers that were just answered may bring more rows.
    if (!this.failure) this.schedule();
    if (this.#isDue || synced.some((entry) => this.#flushes.has(entry))) this.#commitNow();
  }

  /** Writes entries to the log, and gives those that go on to be committed. It settles the others. */
  async #sync(entries: readonly PendingEntry[]): Promise<PendingEntry[]> {
    let verdicts = this.#checkCheckpoints(entries);
    if (verdicts.size > 0) {
      // The cached version may be stale: another writer or a restore may have moved the checkpoint, and the
      // caller may have resumed from there.
      const refresh = this.#context.table.latest().catch(() => {});
      await Promise.race([refresh, setTimeout(MAX_REFRESH_MS, undefined, { ref: false })]);
      verdicts = this.#checkCheckpoints(entries);
    }
    const kept = entries.filter((entry) => !verdicts.has(entry));
    try {
      if (kept.some(hasWork))
        await this.#components.log!.write(kept.filter(hasWork), this.#context.table.lastSeen?.version ?? 0);
    } catch (error) {
      this.#components.maintenance.afterFailure();
      this.#components.metrics.recordFailure(error);
      if (hasCode(error, 'COMMIT_UNKNOWN')) this.#fail(error);
      // A flush still waits for the rows that were acknowledged before.
      for (const entry of entries) if (!this.#flushes.has(entry)) this.#reject(entry, error);
      return entries.filter((entry) => this.#flushes.has(entry));
    }
    for (const [entry, verdict] of verdicts) {
      if (verdict === 'duplicate') this.#resolve(entry);
      else this.#reject(entry, verdict);
    }
    return kept;
  }

  /** The entries that their checkpoint keeps out of the log, each with `'duplicate'` or its `CONFLICT`. */
  #checkCheckpoints(entries: readonly PendingEntry[]): Map<PendingEntry, unknown> {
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
      // If entries are only on their way through the log, the commit stays due until they are ready.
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
    const { log, metrics, maintenance } = this.#components;
    const { signal } = this.#stop;
    const entries = group.filter(hasWork);
    let refused: ReadonlyMap<unknown, unknown> = new Map();
    try {
      if (entries.length > 0) {
        const onFailure = (error: LanceError): boolean => {
          metrics.recordFailure(error, !signal.aborted);
          this.#components.maintenance.afterFailure();
          return !signal.aborted;
        };
        const start = this.#context.table.environment.monotonic();
        const options = { position: log?.position, signal, onFailure };
        const committed = await new GroupCommit(this.#context, this.#settings, entries, options).run();
        this.#pacer.committed(start, committed.parent);
        refused = committed.refused;
        metrics.recordCommit(committed.result);
        maintenance.afterCommit(committed.result.rowsWritten);
        await log
          ?.release(entries.at(-1)!.logged!.sequence)
          .catch((error: unknown) => metrics.recordFailure(error));
      }
    } catch (error) {
      const failure = log ? withLogNotice(log.uri, error) : error;
      if (error instanceof LogCopied)
        await log!.markCopied().catch((failed: unknown) => metrics.recordFailure(failed));
      if (log || signal.aborted) this.#fail(failure);
      if (log) metrics.recordFailure(failure);
      refused = new Map(group.map((entry) => [entry, failure]));
    }
    for (const entry of group) {
      if (!refused.has(entry)) this.#resolve(entry);
      else this.#reject(entry, refused.get(entry));
      if (log && !this.failure && refused.has(entry)) metrics.recordFailure(refused.get(entry));
    }
  }

  #fail(failure: unknown): void {
    this.failure ??= failure;
    this.#collect();
    for (const entry of [...this.#ready.splice(0), ...this.#unsynced.splice(0)]) this.#reject(entry, failure);
  }

  #resolve(entry: PendingEntry): void {
    this.#release(entry);
    entry.ack.resolve();
  }

  /**
   * Rejects an entry's calls. Rows that stay in the log after the queue has failed do not count as rejected.
   */
  #reject(entry: PendingEntry, error: unknown): void {
    if (entry.logged === undefined || !this.failure) this.#components.metrics.rowsRejected += entry.rows;
    entry.ack.reject(error);
    this.#release(entry);
  }

  #release(entry: PendingEntry): void {
    this.#components.backlog.remove(entry);
    closeEntry(entry);
  }
}

function hasWork({ batches, checkpoint }: PendingEntry): boolean {
  return batches.length > 0 || checkpoint !== undefined;
}

/** Adds to an error that the acknowledged rows, which it kept from being committed, are still in the log. */
export function withLogNotice(folder: string, cause: unknown): unknown {
  if (!(cause instanceof LanceError)) return cause;
  const next =
    cause instanceof LogCopied
      ? 'and opening it again says how to replay them'
      : 'for the next appender on it to commit';
  const whereRowsAre = `The acknowledged rows are safe in the log at ${folder}, ${next}.`;
  return amended(cause, { problem: phrase`${cause.wording.problem} ${whereRowsAre}`, cause });
}
