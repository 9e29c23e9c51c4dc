import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import { LanceError, hasCode, invalidArgument } from '../errors.js';
import { checkBases } from '../ingest/options.js';
import { BackgroundMaintenance, removeExpired } from '../operations/maintenance.js';
import type { WriteResult } from '../operations/result.js';
import { checkOptions } from '../options.js';
import { resolveTargetBases } from '../table/target-bases.js';
import type { WriterContext } from '../transaction/context.js';
import { type Checkpoint, checkCheckpoint } from '../transaction/options.js';
import { checkPreconditions } from '../transaction/preconditions.js';
import type { Appender, AppenderStats } from './appender.js';
import { Backlog } from './backlog.js';
import { closeEntry, deferred } from './entry.js';
import { GroupCommitQueue, withLogNotice } from './group-commit-queue.js';
import { GroupCommit } from './group-commit.js';
import { lockLogFolder } from './log/folder.js';
import { beginRun, positionOf } from './log/identity.js';
import { Log } from './log/log.js';
import { type RecoveredLog, clearLog, recoverLog } from './log/recovery.js';
import { AppenderMetrics } from './metrics.js';
import {
  type AppendOptions,
  type AppenderOptions,
  type AppenderSettings,
  appendRules,
  appenderSettings,
} from './options.js';
import { type AcceptedCall, RowBuffer } from './row-buffer.js';

/** A store that fails this often during a replay fails the opening. */
const REPLAY_TRIES = 3;
const REFRESH_INTERVAL_MS = 1000;
/** The extra time after `closeTimeoutMs` that a request under way gets to end with its own result. */
const CLOSE_GRACE_MS = 2000;

/** Opens an appender. With a log, it first commits the entries that an earlier appender left there. */
export async function openAppender(
  context: WriterContext,
  options: AppenderOptions,
  onClose: () => void,
): Promise<OpenAppender> {
  const { table } = context;
  const settings = appenderSettings(
    {
      ...options,
      newBases: options.newBases && checkBases('newBases', options.newBases),
    },
    context.settings.schema,
  );
  const latest = await table.latest();
  checkPreconditions(table, latest, settings.mode ?? 'append');
  await resolveTargetBases(context, latest, settings);
  const metrics = new AppenderMetrics(latest?.version ?? 0, settings.onError);
  if (settings.log === undefined) return new OpenAppender(context, settings, metrics, undefined, onClose);

  const folder = await lockLogFolder(
    settings.log,
    context.settings.fsync ?? table.store.capabilities?.files?.fsync ?? true,
  );
  let log;
  try {
    const recovered = await recoverLog(folder, table);
    for (const report of recovered.reports ?? []) metrics.recordFailure(report);
    await replay(context, settings, recovered, metrics).catch((error: unknown) => {
      throw withLogNotice(folder.store.uri, error);
    });
    await clearLog(folder, recovered);
    const metadata = table.lastSeen?.manifest.tableMetadata ?? {};
    log = await Log.open(folder, await beginRun(folder.store, recovered.identity, table.store.uri, metadata));
    return new OpenAppender(context, settings, metrics, log, onClose);
  } catch (error) {
    await log?.close();
    folder.lock.release();
    throw error;
  }
}

async function replay(
  context: WriterContext,
  settings: AppenderSettings,
  { identity, entries }: RecoveredLog,
  metrics: AppenderMetrics,
): Promise<void> {
  if (entries.length === 0) return;
  let failures = 0;
  const onFailure = async (): Promise<boolean> => {
    // Expired versions may be what fills the disk.
    if (++failures === 1)
      await removeExpired(context, settings).catch((error: unknown) => metrics.recordFailure(error));
    return failures < REPLAY_TRIES;
  };
  const position = positionOf(identity!);
  try {
    const other = entries.find(({ upsert }) => upsert !== settings.upsert);
    if (other) {
      const how = other.upsert ? `an upsert with ${other.upsert}` : 'plain appends';
      throw invalidArgument(
        `The log's rows were accepted as ${how}, but this appender would commit them differently.`,
        {
          remedy: 'open and close an appender with those options first',
        },
      );
    }
    const options = { position, isReplay: true, onFailure };
    const { result, refused } = await new GroupCommit(context, settings, entries, options).run();
    metrics.recordCommit(result);
    for (const error of refused.values()) metrics.recordFailure(error);
  } finally {
    entries.forEach(closeEntry);
  }
}

/**
 * The `Appender` that `openAppender` gives. Calls go into its `RowBuffer`, from which its `GroupCommitQueue`
 * takes them.
 */
export class OpenAppender implements Appender<unknown> {
  readonly #context: WriterContext;
  readonly #settings: AppenderSettings;
  readonly #metrics: AppenderMetrics;
  readonly #log: Log | undefined;
  readonly #queue: GroupCommitQueue;
  readonly #buffer: RowBuffer;
  readonly #backlog: Backlog;
  readonly #maintenance: BackgroundMaintenance;
  readonly #onClose: () => void;
  #closing: Promise<WriteResult> | undefined;
  #nextRefresh = 0;

  constructor(
    context: WriterContext,
    settings: AppenderSettings,
    metrics: AppenderMetrics,
    log: Log | undefined,
    onClose: () => void,
  ) {
    this.#context = context;
    this.#settings = settings;
    this.#metrics = metrics;
    this.#log = log;
    this.#onClose = onClose;
    this.#maintenance = new BackgroundMaintenance(context, settings, (error) => metrics.recordFailure(error));
    this.#backlog = new Backlog(settings.maxPendingBytes);
    this.#buffer = new RowBuffer(context, context.table.lastSeen, settings, this.#backlog);
    const components = { buffer: this.#buffer, backlog: this.#backlog, maintenance: this.#maintenance };
    this.#queue = new GroupCommitQueue(context, settings, { ...components, log, metrics });
    // The commit of a replayed log needs its upkeep like any other.
    if (metrics.commits > 0) this.#maintenance.afterCommit(metrics.totals.rowsWritten);
  }

  get checkpoints(): Record<string, string> {
    return Object.fromEntries(this.#queue.checkpoints);
  }

  append(rows: unknown, options?: AppendOptions): Promise<void> {
    try {
      this.#checkOpen();
      const checkpoint =
        options === undefined ? undefined : checkOptions('appender.append', options, appendRules).checkpoint;
      return this.#accept(rows, checkpoint && checkCheckpoint(checkpoint));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async flush(): Promise<void> {
    if (this.#closing) return void (await this.#closing);
    await this.#buffer.converted();
    await this.#queue.flush();
  }

  close(): Promise<WriteResult> {
    return (this.#closing ??= this.#close());
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  stats(): AppenderStats {
    const { totals, commits, retries, lastError, lastErrorAt } = this.#metrics;
    return {
      version: this.#context.table.lastSeen?.version ?? 0,
      rowsCommitted: totals.rowsWritten,
      rowsRejected: totals.rowsRejected,
      pendingRows: this.#backlog.rows + this.#buffer.rows,
      pendingBytes: this.#backlog.bytes + this.#buffer.bytes,
      logBytes: this.#log?.bytes ?? 0,
      commits,
      retries,
      compactions: this.#maintenance.compactions,
      lastError,
      lastErrorAt,
    };
  }

  #checkOpen(): void {
    if (this.#closing)
      throw new LanceError('CLOSED', `The appender for ${this.#context.table.store.uri} is closed.`, {
        remedy: 'open another',
      });
    if (this.#queue.failure) throw this.#queue.failure;
  }

  #accept(rows: unknown, checkpoint: Checkpoint | undefined): Promise<void> {
    const count = Array.isArray(rows) ? rows.length : 1;
    try {
      const accepted = this.#buffer.add(rows, checkpoint);
      if ('ack' in accepted) return this.#scheduled(accepted);
      return accepted.then(
        (call) => this.#scheduled(call),
        (error: unknown) => this.#reject(error, count),
      );
    } catch (error) {
      return this.#reject(error, count);
    }
  }

  #scheduled({ ack }: AcceptedCall): Promise<void> {
    this.#queue.schedule();
    return ack;
  }

  #reject(error: unknown, rows: number): Promise<never> {
    this.#metrics.rowsRejected += rows;
    if (hasCode(error, 'INVALID_VALUE') && performance.now() >= this.#nextRefresh) {
      // The rows may fit a newer schema than the cached one. While all rows are refused, no commit would
      // refresh that.
      this.#nextRefresh = performance.now() + REFRESH_INTERVAL_MS;
      this.#context.table.latest().catch(() => {});
    }
    return Promise.reject(error);
  }

  async #close(): Promise<WriteResult> {
    const timeout = new AbortController();
    const abandoned = deferred();
    let timer = setTimeout(() => timeout.abort(), this.#settings.closeTimeoutMs);
    timeout.signal.addEventListener('abort', () => {
      this.#queue.giveUp();
      clearTimeout(timer);
      timer = setTimeout(() => (this.#queue.abandon(), abandoned.resolve()), CLOSE_GRACE_MS);
    });
    try {
      await this.#buffer.converted();
      await this.#queue.flush();
      return this.#metrics.totals;
    } catch (error) {
      timeout.abort();
      throw error;
    } finally {
      await Promise.race([this.#maintenance.close(timeout.signal), abandoned.promise]);
      clearTimeout(timer);
      await this.#queue.close();
      this.#onClose();
    }
  }
}
