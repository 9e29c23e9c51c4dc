import { hasCode, invalidArgument } from '../errors.js';
import { FileSet, type WrittenFile } from '../fragments/file-set.js';
import type { SourceKind } from '../sources/source.js';
import { onAbort } from '../storage/abort.js';
import { diskOf } from '../storage/local.js';
import { type Placement, placementOf } from '../table/placement.js';
import type { Snapshot } from '../table/snapshot.js';
import { commitRows } from './commit-rows.js';
import { type WriterContext, fileSettingsOf } from './context.js';
import type { RowsIn } from './drafter.js';
import { Drain, closeUnread, rowsIn } from './drain.js';
import { Feed } from './feed.js';
import type { WriteOptions } from './options.js';
import { mayWrite } from './preconditions.js';
import { type WriteResult, resultOf } from './result.js';
import { Tally } from './tally.js';
import { Target } from './target.js';

/** What a load begins from. */
export interface Start {
  readonly latest: Snapshot | undefined;
  /** Without one, `latest` is assumed: it may be out of date, and the commit is a `CONFLICT` if that matters. */
  readonly placement?: Placement;
  readonly isStaged?: boolean;
}

export const DATASET_FOLDERS = ['data', '_deletions', '_transactions', '_versions'];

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
  readonly #ownerMark: string | undefined;
  readonly #files: FileSet;
  readonly #feed: Feed;
  readonly #drain: Drain;
  readonly #stop = new AbortController();
  readonly #unwatch: () => void;
  /** Wakes the call that is waiting, so that a source that hangs cannot hold up an abort. */
  #interrupt = (): void => {};
  #failure: { readonly error: unknown; readonly cleanup: Promise<void> } | undefined;
  #isCommitting = false;

  static async begin(context: WriterContext, options: WriteOptions): Promise<Load> {
    const latest = await context.table.latest(options.signal);
    const placement = await placementOf(context, latest, options);
    options.signal?.throwIfAborted();
    return new Load(context, options, { latest, placement });
  }

  constructor(context: WriterContext, options: WriteOptions, { latest, placement, isStaged }: Start) {
    this.#isAssumed = !placement;
    this.#ownerMark = placement?.mark;
    const { table, settings } = context;
    this.#context = context;
    this.#options = options;
    this.#latest = latest;
    this.#isDuplicate = !mayWrite(latest, table.store.uri, options);

    const target = new Target(latest, settings, options, isStaged);
    this.#files = new FileSet(fileSettingsOf(context, target.fileVersion, placement));
    this.#feed = new Feed(target, new Tally(options), this.#stop.signal, this.#files, settings.memoryLimit);
    this.#drain = new Drain(this.#feed);
    this.#unwatch = onAbort(options.signal, () => void this.abort(options.signal?.reason));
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

  /** Writes `source` as one commit of a longer stream, which has had `rejected` bad rows so far. */
  async runPart(source: SourceKind, rejected: number): Promise<WriteResult> {
    Object.assign(this.#feed.tally, { isPartial: true, rejected });
    await this.add(source);
    return this.commit();
  }

  add(source: SourceKind): Promise<void> {
    return this.#step(() => (this.#isDuplicate ? closeUnread(source) : this.#drain.read(source)));
  }

  async commit(replaced?: RowsIn): Promise<WriteResult> {
    const { target, tally } = this.#feed;
    const files = await this.#step(async () => (this.#isDuplicate ? [] : this.#finishFiles()));
    this.#isCommitting = true;
    this.#unwatch();

    try {
      if (this.#failure) throw this.#failure.error;
      const { newBases = [] } = this.#options;
      const ownerMarks = this.#ownerMark ? [this.#ownerMark] : [];
      const result = this.#isDuplicate
        ? resultOf(this.#latest!.version, { duplicate: true })
        : await commitRows(
            this.#context,
            { files, target, newBases, ownerMarks, isAssumed: this.#isAssumed, replaced },
            this.#options,
          );
      if (result.duplicate) await this.#files.discard();
      return { ...result, rowsRejected: tally.rejected };
    } catch (error) {
      if (!hasCode(error, 'COMMIT_UNKNOWN')) await this.#fail(error);
      throw error;
    } finally {
      this.#files.keep();
    }
  }

  /** Writes `source` to files that are then another's concern. `isPartial` lets all of its rows be refused. */
  async stage(
    source: SourceKind,
    isPartial: boolean,
  ): Promise<{ files: WrittenFile[]; target: Target; rowsRejected: number }> {
    const { target, tally } = this.#feed;
    Object.assign(tally, { isOneSource: true, isPartial, total: this.#options.onProgress && rowsIn(source) });
    await this.add(source);
    const files = await this.#step(() => this.#finishFiles());
    this.#isCommitting = true;
    this.#unwatch();
    this.#files.keep();
    return { files, target, rowsRejected: tally.rejected };
  }

  /** Fails the load with `reason` and resolves once its files are gone, unless it is committing. */
  async abort(reason: unknown): Promise<void> {
    if (!this.#isCommitting) await this.#fail(reason);
  }

  async #finishFiles(): Promise<WrittenFile[]> {
    const { target, tally } = this.#feed;
    await this.#feed.flush();
    tally.checkAnyAccepted();
    if (tally.seen > 0) target.checkComplete();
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
    await this.#files.checkUnharmed();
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
    this.#unwatch();
    this.#stop.abort(error);
    this.#interrupt();
    return this.#failure.cleanup;
  }

  async #cleanUp(): Promise<void> {
    // An abort may come from inside the source, which cannot be closed while it is running.
    await Promise.resolve();
    await Promise.all([this.#drain.close(), this.#files.discard()]);
    if (!this.#latest) await diskOf(this.#context.table.store)?.removeIfEmpty(DATASET_FOLDERS);
  }
}
