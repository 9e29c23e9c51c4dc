import { performance } from 'node:perf_hooks';
import { clearTimeout, setTimeout } from 'node:timers';
import { LanceError, hasCode } from '../../errors.js';
import { checkOptions } from '../../options.js';
import { diskOf } from '../../storage/local.js';
import { placementOf } from '../../table/placement.js';
import { Upkeep } from '../compaction/upkeep.js';
import type { WriterContext } from '../context.js';
import { checkBases, checkCheckpoint } from '../options.js';
import { mayWrite } from '../preconditions.js';
import type { WriteResult } from '../result.js';
import type { Appender, AppenderStats } from './appender.js';
import { GroupCommit } from './committer.js';
import { type Entry, closeEntry, deferred } from './entry.js';
import { Intake } from './intake.js';
import { Ledger } from './ledger.js';
import { openLogFolder } from './log-folder.js';
import { Log } from './log.js';
import {
  type AppendOptions,
  type AppenderOptions,
  type AppenderSettings,
  appendRules,
  appenderSettings,
} from './options.js';
import { Pipeline, keptIn } from './pipeline.js';

/** A store that fails this often during a replay fails the opening. */
const REPLAY_TRIES = 3;
const REFRESH_INTERVAL_MS = 1000;
/** What a request that is under way gets after `closeTimeoutMs`, to end with its own result. */
const CLOSE_GRACE_MS = 2000;

/** Resolves once what an earlier appender left in the log is in the dataset. */
export async function openAppender(
  context: WriterContext,
  options: AppenderOptions,
  onClose: () => void,
): Promise<OpenAppender> {
  const { table } = context;
  const settings = appenderSettings({
    ...options,
    newBases: options.newBases && checkBases('newBases', options.newBases),
  });
  const latest = await table.latest();
  mayWrite(latest, table.store.uri, {});
  await placementOf(context, latest, settings);
  const ledger = new Ledger(latest?.version ?? 0, settings.onError);
  if (settings.log === undefined) return new OpenAppender(context, settings, ledger, undefined, onClose);

  const folder = await openLogFolder(
    settings.log,
    table,
    context.settings.fsync ?? diskOf(table.store)?.fsync ?? true,
  );
  const log = new Log(folder);
  try {
    await replay(context, settings, log, folder.entries, ledger);
    return new OpenAppender(context, settings, ledger, log, onClose);
  } catch (error) {
    await log.close();
    throw error;
  }
}

async function replay(
  context: WriterContext,
  settings: AppenderSettings,
  log: Log,
  entries: readonly Entry[],
  ledger: Ledger,
): Promise<void> {
  let failures = 0;
  const onFailure = (): boolean => ++failures < REPLAY_TRIES;
  try {
    if (entries.length > 0) {
      const surroundings = {
        logKey: log.key,
        isReplay: true,
        signal: new AbortController().signal,
        onFailure,
      };
      const { result, refused } = await new GroupCommit(context, settings, entries, surroundings).run();
      ledger.landed(result);
      for (const error of refused.values()) ledger.failed(error);
    }
  } catch (error) {
    throw keptIn(log, error);
  } finally {
    entries.forEach(closeEntry);
  }
  await log.release();
}

export class OpenAppender implements Appender<unknown> {
  readonly #context: WriterContext;
  readonly #settings: AppenderSettings;
  readonly #ledger: Ledger;
  readonly #log: Log | undefined;
  readonly #pipeline: Pipeline;
  readonly #intake: Intake;
  readonly #upkeep: Upkeep;
  readonly #onClose: () => void;
  #closing: Promise<WriteResult> | undefined;
  #nextRefresh = 0;

  constructor(
    context: WriterContext,
    settings: AppenderSettings,
    ledger: Ledger,
    log: Log | undefined,
    onClose: () => void,
  ) {
    this.#context = context;
    this.#settings = settings;
    this.#ledger = ledger;
    this.#log = log;
    this.#onClose = onClose;
    this.#upkeep = new Upkeep(context, settings, (error) => ledger.failed(error));
    const calls = { seal: () => this.#intake.seal(), onCommit: () => this.#upkeep.afterCommit() };
    this.#pipeline = new Pipeline(context, settings, { log, ledger, ...calls });
    this.#intake = new Intake(context, context.table.lastSeen, settings.newColumns, this.#pipeline);
  }

  get checkpoints(): Record<string, string> {
    return Object.fromEntries(this.#pipeline.checkpoints);
  }

  append(rows: unknown, options?: AppendOptions): Promise<void> {
    try {
      this.#checkOpen();
      const checkpoint =
        options === undefined ? undefined : checkOptions('appender.append', options, appendRules).checkpoint;
      return this.#intake.add(rows, checkpoint && checkCheckpoint(checkpoint), this.#refused);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  async flush(): Promise<void> {
    if (this.#closing) return void (await this.#closing);
    await this.#intake.drain();
    await this.#pipeline.flush();
  }

  close(): Promise<WriteResult> {
    return (this.#closing ??= this.#close());
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.close();
  }

  stats(): AppenderStats {
    const { totals, commits, retries, lastError, lastErrorAt } = this.#ledger;
    return {
      version: this.#context.table.lastSeen?.version ?? 0,
      rowsCommitted: totals.rowsWritten,
      rowsRejected: totals.rowsRejected,
      pendingRows: this.#pipeline.pendingRows + this.#intake.rows,
      pendingBytes: this.#pipeline.pendingBytes + this.#intake.bytes,
      logBytes: this.#log?.bytes ?? 0,
      commits,
      retries,
      compactions: this.#upkeep.compactions,
      lastError,
      lastErrorAt,
    };
  }

  #checkOpen(): void {
    if (this.#closing)
      throw new LanceError(
        'CLOSED',
        `The appender for ${this.#context.table.store.uri} is closed. Open another.`,
      );
    if (this.#pipeline.failure) throw this.#pipeline.failure;
  }

  readonly #refused = (error: unknown, rows: number): void => {
    this.#ledger.rowsRejected += rows;
    if (!hasCode(error, 'INVALID_VALUE') || performance.now() < this.#nextRefresh) return;
    // The rows may fit a schema that is newer than ours. While all are refused, no commit would show that.
    this.#nextRefresh = performance.now() + REFRESH_INTERVAL_MS;
    this.#context.table.latest().catch(() => {});
  };

  async #close(): Promise<WriteResult> {
    const timeout = new AbortController();
    const abandoned = deferred();
    let timer = setTimeout(() => timeout.abort(), this.#settings.closeTimeoutMs);
    timeout.signal.addEventListener('abort', () => {
      this.#pipeline.giveUp();
      clearTimeout(timer);
      timer = setTimeout(() => (this.#pipeline.abandon(), abandoned.resolve()), CLOSE_GRACE_MS);
    });
    try {
      await this.#intake.drain();
      await this.#pipeline.flush();
      return this.#ledger.totals;
    } catch (error) {
      timeout.abort();
      throw error;
    } finally {
      await Promise.race([this.#upkeep.close(timeout.signal), abandoned.promise]);
      clearTimeout(timer);
      await this.#pipeline.close();
      this.#onClose();
    }
  }
}
