import { onAbort } from '../../async/abort.js';
import { invalidArgument } from '../../errors.js';
import type { FragmentWriter } from '../../fragments/fragment-writer.js';
import { warmCache } from '../../fragments/warm-cache.js';
import { BatchWriter } from '../../ingest/batch-writer.js';
import type { MergeRules } from '../../ingest/merge-options.js';
import { SourceReader, closeUnread, rowsIn } from '../../ingest/source-reader.js';
import { WriteProgress } from '../../ingest/write-progress.js';
import { WriteSchema } from '../../ingest/write-schema.js';
import type { SourceKind } from '../../sources/source.js';
import { type TargetBases, resolveTargetBases } from '../../table/target-bases.js';
import { ReadSet, type VersionRead } from '../../table/read-set.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { CommitRequest } from '../../transaction/committer.js';
import type { WriterContext } from '../../transaction/context.js';
import type { PendingFiles, RowSelection } from '../../transaction/operation.js';
import { successOf } from '../../transaction/outcome.js';
import { checkPreconditions, isDuplicate } from '../../transaction/preconditions.js';
import { Transaction } from '../../transaction/transaction.js';
import { withIndicesCurrent } from '../indices/update.js';
import { type WriteResult, resultOf, writeResultOf } from '../result.js';
import { type WriteOptions, operationFor } from './options.js';

const PIPE_LOOK_BACK_MS = 5000;

/** What a write begins from. */
export interface WriteStart {
  readonly latest: Snapshot | undefined;
  /** Whether `latest` came from the cache and may be out of date. The commit is a `CONFLICT` if that matters. */
  readonly isSnapshotAssumed?: boolean;
  readonly head?: CommitRequest['head'];
  /** Where the files go. Default: the dataset's own folder. */
  readonly writeTargets?: TargetBases;
  readonly isStaged?: boolean;
  /** For a part of `writeParts`: the write id of the whole job. */
  readonly writeId?: string;
  /** For a part of `writeParts`: the versions that the job's module has read so far. */
  readonly reads?: ReadSet;
}

/** The finished files of a write, and what their commit must know. */
export interface FinishedWrite extends PendingFiles {
  readonly rules: MergeRules | undefined;
  readonly rowsRejected: number;
  readonly hasIncompleteRows: boolean;
  readonly read: VersionRead | undefined;
}

/**
 * One write, from its sources to its commit. It owns the transaction, and the reader and writers that fill
 * it.
 *
 * Calls must not overlap, except for `abort`. The first failure removes all files, and every later call
 * rejects with it.
 */
export class PendingWrite {
  readonly #context: WriterContext;
  readonly #options: WriteOptions;
  readonly #start: WriteStart;
  readonly #isDuplicate: boolean;
  readonly #transaction: Transaction;
  readonly #files: FragmentWriter;
  readonly #batches: BatchWriter;
  readonly #reader: SourceReader;
  readonly #reads: ReadSet;
  readonly #stop = new AbortController();
  readonly #unwatch: () => void;
  /** Wakes the call that is waiting, so that a source that hangs cannot hold up an abort. */
  #interrupt = (): void => {};
  #failure: { readonly error: unknown; readonly cleanup: Promise<void> } | undefined;
  #isFinished = false;

  static async begin(context: WriterContext, options: WriteOptions): Promise<PendingWrite> {
    const latest = await context.table.latest(options.signal);
    const writeTargets = await resolveTargetBases(context, latest, options);
    options.signal?.throwIfAborted();
    return new PendingWrite(context, options, { latest, writeTargets });
  }

  constructor(context: WriterContext, options: WriteOptions, start: WriteStart) {
    const { table, settings } = context;
    const { latest } = start;
    this.#context = context;
    this.#options = options;
    this.#start = start;
    this.#isDuplicate = isDuplicate(table, latest, options.checkpoint);
    if (!this.#isDuplicate) checkPreconditions(table, latest, options.mode ?? 'append', options);

    const schema = new WriteSchema(latest, settings, options);
    this.#transaction = new Transaction(context, latest, start.writeId);
    this.#files = this.#transaction.files.newWriter(schema.sourceFileVersion, start.writeTargets);
    const progress = new WriteProgress(options);
    this.#batches = new BatchWriter(schema, progress, this.#stop.signal, this.#files, settings.memoryLimit);
    // Rows that are staged without a mode can still be committed as an upsert, which must know if they lack keys.
    if (start.isStaged && latest && options.mode === undefined && start.writeId === undefined)
      this.#batches.keyLists = {
        isForAll: false,
        implied: settings.schema?.fields.map(({ name }) => name) ?? [],
        ignored: new Set(),
      };
    this.#reader = new SourceReader(this.#batches);
    this.#reads = start.reads ?? new ReadSet();
    this.#unwatch = onAbort(options.signal, () => void this.abort(options.signal?.reason));
  }

  /** Aborted once the write has failed. */
  get stopped(): AbortSignal {
    return this.#stop.signal;
  }

  /** Writes `source` as the write's only source, and commits. */
  async run(source: SourceKind): Promise<WriteResult> {
    this.#expectOnly(source);
    const { latest } = this.#start;
    const { mode, signal } = this.#options;
    const willSearch = latest && mode === 'upsert' && !this.#isDuplicate;
    const stopWarming = willSearch ? warmCache(this.#context.resolver, latest, signal) : undefined;
    try {
      await this.add(source);
      return await this.commit();
    } finally {
      stopWarming?.();
    }
  }

  /** Writes `source` as one commit of a longer stream, which has had `rowsRejected` bad rows so far. The caller updates the indices. */
  async runPart(source: SourceKind, rowsRejected: number): Promise<WriteResult> {
    const { progress } = this.#batches;
    progress.isPartial = true;
    progress.rowsRejected = rowsRejected;
    await this.add(source);
    return this.#commitRows();
  }

  add(source: SourceKind): Promise<void> {
    const read = (): Promise<void> => (this.#isDuplicate ? closeUnread(source) : this.#reader.read(source));
    this.#watchForStreamedScans(source);
    return this.#step(() => (this.#mayReplaceWhatItReads(source) ? this.#reads.track(read) : read()));
  }

  /** Adds an ordinary row if that needs no waiting. Gives false, and adds nothing, if it must go through `add`. */
  addAtOnce(row: unknown): boolean {
    try {
      return this.#batches.addOne(row);
    } catch {
      // A getter of the row has thrown. It does so again in `add`, which fails the write.
      return false;
    }
  }

  /**
   * Finishes the files, commits them, and updates the indices. With `replaces`, the commit is an update that
   * also deletes those rows.
   */
  async commit(replaces?: RowSelection): Promise<WriteResult> {
    return withIndicesCurrent(this.#context, await this.#commitRows(replaces), this.#options);
  }

  async #commitRows(replaces?: RowSelection): Promise<WriteResult> {
    const { latest, writeTargets, isSnapshotAssumed, head } = this.#start;
    if (this.#isDuplicate) {
      await this.#step(() => this.#transaction.abort());
      this.#stopAcceptingAborts();
      return resultOf(latest!.version, { duplicate: true });
    }
    const { files, schema, rules, rowsRejected, read } = await this.#step(() => this.#finishFiles());
    this.#stopAcceptingAborts();
    const newBases = writeTargets?.newBases ?? [];
    const ownerMarks = writeTargets?.mark ? [writeTargets.mark] : [];
    const outcome = await this.#transaction.commit(
      {
        writes: [{ files, schema }],
        newBases,
        ownerMarks,
        rules,
        read,
        ...(replaces ? { kind: 'update', replaces } : operationFor(this.#options)),
        enforcesKey: this.#context.enforcesKey,
      },
      { ...this.#options, isSnapshotAssumed, head },
    );
    if (outcome.status === 'notCommitted') await this.#fail(outcome.error);
    return { ...writeResultOf(successOf(outcome)), rowsRejected };
  }

  /**
   * Writes `source` to data files without committing. The caller must commit or discard them.
   * `isPartial` lets all of its rows be refused.
   */
  async stage(source: SourceKind, isPartial: boolean): Promise<FinishedWrite> {
    this.#expectOnly(source);
    this.#batches.progress.isPartial = isPartial;
    await this.add(source);
    const finished = await this.#step(() => this.#finishFiles());
    this.#stopAcceptingAborts();
    this.#transaction.files.handOver();
    return finished;
  }

  /** Fails the write with `reason` and resolves once its files are gone, unless it is committing. */
  async abort(reason: unknown): Promise<void> {
    if (!this.#isFinished) await this.#fail(reason);
  }

  #expectOnly(source: SourceKind): void {
    const { progress } = this.#batches;
    progress.isOneSource = true;
    if (this.#options.onProgress) progress.total = rowsIn(source);
  }

  /**
   * Whether the source's reads must be tracked, because this write may overwrite a dataset that it reads.
   * Only a scan, or a stream that may wrap one, can read a dataset. With `expectedVersion`, the caller has
   * said which version to replace.
   */
  #mayReplaceWhatItReads({ kind }: SourceKind): boolean {
    const { mode, expectedVersion } = this.#options;
    if (!this.#start.latest || expectedVersion !== undefined) return false;
    if (mode === 'overwrite') return kind === 'native' || kind === 'async' || kind === 'reader';
    // Rows that were staged without a mode can still be committed as an overwrite.
    return kind === 'native' && mode === undefined && this.#start.isStaged === true;
  }

  /** The rows of an overwrite may come from its own dataset through a pipe, or through the caller's loop of writes. */
  #watchForStreamedScans(source: SourceKind): void {
    const { mode, expectedVersion } = this.#options;
    if (
      mode !== 'overwrite' ||
      !this.#start.latest ||
      expectedVersion !== undefined ||
      source.kind === 'files'
    )
      return;
    if (this.#batches.progress.isOneSource && source.kind !== 'async' && source.kind !== 'reader') return;
    // A pipe may have drained a short scan into its buffer before the write began.
    const isPipe =
      source.kind === 'async' &&
      ('unpipe' in source.items ? 'write' in source.items : 'pipeTo' in source.items);
    this.#reads.watch(this.#context.table.store.uri, isPipe ? PIPE_LOOK_BACK_MS : 0);
  }

  async #finishFiles(): Promise<FinishedWrite> {
    const { writeSchema: schema, progress } = this.#batches;
    const { latest } = this.#start;
    await this.#batches.flush();
    progress.checkAnyAccepted();
    schema.finalize();
    if (schema.columns.length === 0) {
      if (!latest)
        throw invalidArgument('The source has no rows, so there is no schema to create the dataset with.', {
          remedy: ['check the source', 'declare the columns'],
        });
      ({ fields: schema.columns, metadata: schema.metadata } = latest.schema);
    }
    const files = await this.#files.finish();
    this.#stop.signal.throwIfAborted();
    await progress.report(this.#files.bytesWritten, true);
    const read = await this.#reads.oldestIn(this.#context.table, latest);
    const { hasIncompleteRows } = this.#batches;
    return {
      files,
      schema: schema.pending,
      rules: schema.rules,
      rowsRejected: progress.rowsRejected,
      hasIncompleteRows,
      read,
    };
  }

  /** Marks the point after which an abort is ignored. Throws the error of one that came before. */
  #stopAcceptingAborts(): void {
    this.#isFinished = true;
    this.#unwatch();
    this.#reads.unwatch();
    if (this.#failure) throw this.#failure.error;
  }

  /**
   * Runs one step of the write. If it fails or the write is aborted, this removes the files and throws the
   * first failure.
   */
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
    this.#reads.unwatch();
    this.#stop.abort(error);
    this.#interrupt();
    return this.#failure.cleanup;
  }

  async #cleanUp(): Promise<void> {
    // An abort may come from inside the source, which cannot be closed while it is running.
    await Promise.resolve();
    await Promise.all([this.#reader.close(), this.#transaction.abort()]);
  }
}
