// The one way in which a table changes. docs/commit-protocol.md gives the steps and why they are safe.
import { newWriteId } from '../table/file-names.js';
import { DATASET_FOLDERS } from '../table/layout.js';
import type { Snapshot } from '../table/snapshot.js';
import { type Published, checkPublished } from './check-published.js';
import { observeCommit } from './commit-events.js';
import { type CommitRequest, Committer } from './committer.js';
import type { WriterContext } from './context.js';
import type { Operation } from './operation.js';
import type { ChangeOptions } from './options.js';
import { type Outcome, type Success, successOf } from './outcome.js';
import { OwnedFiles } from './owned-files.js';
import { checkPreconditions } from './preconditions.js';

/**
 * One change of a table: the version that it read, the files that it owns, and one operation.
 *
 * Write files through `files`, and then call `commit` or `abort`. Either removes every file that no
 * version names.
 */
export class Transaction {
  readonly files: OwnedFiles;
  readonly #context: WriterContext;
  #committer: Committer | undefined;
  #kind: Operation['kind'] | undefined;
  #aborting: Promise<void> | undefined;

  constructor(
    context: WriterContext,
    /** The latest version when the transaction began; `undefined` if there was no dataset. */
    readonly snapshot: Snapshot | undefined,
    /** A worker passes the write id of the coordinator's transaction, for which it writes files. */
    writeId = newWriteId(context.table.environment.uuid()),
  ) {
    this.#context = context;
    this.files = new OwnedFiles(context, writeId, snapshot?.version ?? 0);
  }

  /**
   * Applies `operation` to whichever version is the latest by then. A failure is an outcome, never a
   * rejection.
   */
  async commit(operation: Operation, request: CommitRequest = {}): Promise<Outcome> {
    this.#committer = new Committer(this.#context, this.files, this.snapshot, operation, request);
    this.#kind = operation.kind;
    return this.#observed((committer) => committer.commit(), request.signal);
  }

  /**
   * Asks the store again about a commit that is in doubt and resolvable. A failure is an outcome, never a
   * rejection.
   */
  async resolveInDoubt(): Promise<Outcome> {
    return this.#observed((committer) => committer.resolveInDoubt());
  }

  /** Stops the files that are being written, and removes all. Does nothing once `commit` has been called. */
  async abort(): Promise<void> {
    if (!this.#committer) await (this.#aborting ??= this.#removeAll());
  }

  /** Runs the committer and ends the transaction. Subscribers hear of the outcome only once it is final. */
  async #observed(run: (committer: Committer) => Promise<Outcome>, signal?: AbortSignal): Promise<Outcome> {
    const committer = this.#committer!;
    const report = observeCommit(this.#context.table, this.#kind!, signal);
    const outcome = await this.#end(await run(committer));
    report?.(outcome, committer.attempts);
    return outcome;
  }

  async #end(attempted: Outcome): Promise<Outcome> {
    const { published, fileNames } = this.#committer!;
    const undone = published && (await this.#check(published));
    const outcome = undone ?? attempted;
    const { status } = outcome;
    if (status === 'committed' || status === 'inDoubt')
      await this.files.release(fileNames, status === 'committed');
    else await this.#removeAll();
    return outcome;
  }

  #check(published: Published): Promise<Outcome | undefined> {
    const { snapshot } = published.built;
    const undo = (source: Snapshot): Promise<Outcome> =>
      new Transaction(this.#context, snapshot).commit(
        { kind: 'restore', source },
        {
          expectedVersion: snapshot.version,
          message: `Undoes version ${snapshot.version}, which lost a file`,
        },
      );
    return checkPublished(this.#context.table, this.files, published, undo);
  }

  async #removeAll(): Promise<void> {
    await this.files.release();
    if (!this.snapshot) await this.#context.table.store.capabilities?.removeUnusedRoot?.(DATASET_FOLDERS);
  }
}

/** The latest version, if an operation of this kind may begin on it. `NOT_FOUND` if there is no dataset. */
export async function snapshotFor(
  { table }: WriterContext,
  kind: Operation['kind'],
  options: ChangeOptions,
): Promise<Snapshot> {
  const latest = await table.existing(options.signal);
  checkPreconditions(table, latest, kind, options);
  return latest;
}

/**
 * Lets a commit to a remote store build on the listing of {@link snapshotFor}, or a later one, while that is recent.
 * On a disk, listing again costs less than a lost race.
 */
export function onRecentHead<Options extends CommitRequest>(
  { table }: WriterContext,
  options: Options,
): Options {
  return table.store.capabilities?.isLocal ? options : { ...options, head: () => table.headWithin() };
}

/** Commits the operation that `prepare` gives, and throws unless that succeeds. A failure of `prepare` aborts. */
export async function runTransaction(
  context: WriterContext,
  snapshot: Snapshot | undefined,
  request: CommitRequest,
  prepare: (files: OwnedFiles) => Operation | Promise<Operation>,
): Promise<Success> {
  const transaction = new Transaction(context, snapshot);
  try {
    return successOf(await transaction.commit(await prepare(transaction.files), request));
  } finally {
    await transaction.abort();
  }
}

/** Commits an operation that needs no files and no earlier version, and throws unless that succeeds. */
export function commitChange(
  context: WriterContext,
  operation: Operation,
  options: ChangeOptions,
): Promise<Success> {
  return runTransaction(context, context.table.lastSeen, options, () => operation);
}
