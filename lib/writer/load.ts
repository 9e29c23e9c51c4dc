import { hasCode, invalidArgument } from '../errors.js';
import type { MemoryBudget } from '../fragments/budget.js';
import { FileSet, type FileSettings, type WrittenFile } from '../fragments/file-set.js';
import type { SourceKind } from '../sources/source.js';
import { diskOf } from '../storage/local.js';
import type { OpenTable } from '../table/open.js';
import type { Snapshot } from '../table/snapshot.js';
import { commitRows } from './commit-rows.js';
import { Drain, closeUnread, rowsIn } from './drain.js';
import { Feed } from './feed.js';
import type { WriteOptions, WriteResult, WriterSettings } from './options.js';
import { mayWrite } from './preconditions.js';
import { Tally } from './tally.js';
import { Target } from './target.js';

/** What all the writes of one writer share. */
export interface WriterContext extends OpenTable {
  readonly settings: WriterSettings;
  readonly budget: MemoryBudget;
}

const DATASET_FOLDERS = ['data', '_transactions', '_versions'];

/**
 * Rows on their way into one commit. Calls must not overlap, but for `abort`. The first failure
 * removes all files, and is what every later call rejects with.
 */
export class Load {
  readonly #context: WriterContext;
  readonly #options: WriteOptions;
  readonly #latest: Snapshot | undefined;
  readonly #isAssumed: boolean;
  readonly #isDuplicate: boolean;
  readonly #settings: FileSettings;
  readonly #files: FileSet;
  readonly #feed: Feed;
  readonly #drain: Drain;
  readonly #stop = new AbortController();
  readonly #onAbort = (): void => void this.abort(this.#options.signal?.reason);
  /** Wakes the call that is waiting, so that a source that hangs cannot hold up an abort. */
  #interrupt = (): void => {};
  #failure: { readonly error: unknown; readonly cleanup: Promise<void> } | undefined;
  #isCommitting = false;

  static async begin(context: WriterContext, options: WriteOptions): Promise<Load> {
    const latest = await context.table.latest(options.signal);
    options.signal?.throwIfAborted();
    return new Load(context, options, latest);
  }

  /** With `isAssumed`, `latest` may be out of date, and the commit is a `CONFLICT` if that matters. */
  constructor(
    context: WriterContext,
    options: WriteOptions,
    latest: Snapshot | undefined,
    isAssumed = false,
  ) {
    this.#isAssumed = isAssumed;
    const { table, settings, budget } = context;
    this.#context = context;
    this.#options = options;
    this.#latest = latest;
    this.#isDuplicate = !mayWrite(latest, table.store.uri, options);

    const target = new Target(latest, settings, options);
    const { compression, maxRows, maxBytes } = settings;
    const { fileVersion } = target;
    this.#settings = {
      store: table.store,
      uuid: table.environment.uuid,
      budget,
      fileVersion,
      compression,
      maxRows,
      maxBytes,
    };
    this.#files = new FileSet(this.#settings);
    this.#feed = new Feed(target, new Tally(options), this.#stop.signal, this.#files, settings.memoryLimit);
    this.#drain = new Drain(this.#feed);
    options.signal?.addEventListener('abort', this.#onAbort);
  }

  /** Aborted once the load has failed. */
  get stopped(): AbortSignal {
    return this.#stop.signal;
  }

  /** Writes `source` as the load's only one. */
  async run(source: SourceKind): Promise<WriteResult> {
    this.#feed.tally.isOneSource = true;
    if (this.#options.onProgress) this.#feed.tally.total = rowsIn(source);
    await this.add(source);
    return this.commit();
  }

  add(source: SourceKind): Promise<void> {
    return this.#step(() => (this.#isDuplicate ? closeUnread(source) : this.#drain.read(source)));
  }

  async commit(): Promise<WriteResult> {
    const { target, tally } = this.#feed;
    const files = await this.#step(async () => (this.#isDuplicate ? [] : this.#finishFiles()));
    this.#isCommitting = true;
    this.#options.signal?.removeEventListener('abort', this.#onAbort);

    let outcome = { version: this.#latest?.version ?? 0, duplicate: true };
    try {
      if (this.#failure) throw this.#failure.error;
      if (!this.#isDuplicate)
        outcome = await commitRows(
          this.#context,
          { files, target, settings: this.#settings, isAssumed: this.#isAssumed },
          this.#options,
        );
    } catch (error) {
      if (!hasCode(error, 'COMMIT_UNKNOWN')) await this.#fail(error);
      throw error;
    }

    const written = outcome.duplicate ? [] : files;
    if (outcome.duplicate) await this.#files.discard();
    return {
      version: outcome.version,
      rowsWritten: written.reduce((sum, { rows }) => sum + rows, 0),
      bytesWritten: written.reduce((sum, { entry }) => sum + entry.size, 0),
      filesWritten: written.length,
      rowsRejected: tally.rejected,
      rowsDeleted: 0,
      duplicate: outcome.duplicate,
    };
  }

  /** Fails the load with `reason` and resolves once its files are gone, unless it is committing. */
  async abort(reason: unknown): Promise<void> {
    if (!this.#isCommitting) await this.#fail(reason);
  }

  async #finishFiles(): Promise<WrittenFile[]> {
    const { target, tally } = this.#feed;
    await this.#feed.flush();
    tally.checkAnyAccepted();
    target.close();
    if (target.columns.length === 0) {
      if (!this.#latest)
        throw invalidArgument(
          'The source has no rows, so there is no schema to create the dataset with. Check the source, or declare the columns.',
        );
      ({ fields: target.columns, metadata: target.metadata } = this.#latest.schema);
    }
    const files = await this.#files.finish();
    this.#stop.signal.throwIfAborted();
    await tally.report(this.#files.bytesWritten, true);
    return files;
  }

  async #step<T>(work: () => Promise<T>): Promise<T> {
    try {
      if (this.#failure) throw this.#failure.error;
      const result = await new Promise<T>((resolve, reject) => {
        this.#interrupt = reject;
        work().then(resolve, reject);
      });
      this.#stop.signal.throwIfAborted();
      return result;
    } catch (error) {
      await this.#fail(error);
      throw this.#failure!.error;
    }
  }

  #fail(error: unknown): Promise<void> {
    if (this.#failure) return this.#failure.cleanup;
    this.#failure = { error, cleanup: this.#cleanUp() };
    this.#options.signal?.removeEventListener('abort', this.#onAbort);
    this.#stop.abort(error);
    this.#interrupt();
    return this.#failure.cleanup;
  }

  async #cleanUp(): Promise<void> {
    // An abort may come from inside the source, which cannot be closed while it is running.
    await Promise.resolve();
    await Promise.all([this.#drain.close(), this.#files.discard()]);
    if (!this.#latest) await diskOf(this.#settings.store)?.removeIfEmpty(DATASET_FOLDERS);
  }
}
