// Makes the attempts of one commit. Each checks for conflicts, rebases, builds a manifest and publishes it.
import { retry } from '../async/retry.js';
import { LanceError, show } from '../errors.js';
import { TRANSACTIONS } from '../table/layout.js';
import { reservedForClone } from '../table/reservation.js';
import { CHECKPOINT_PREFIX, type Snapshot } from '../table/snapshot.js';
import type { Head } from '../table/table.js';
import { removeVersionHint } from '../table/version-hint.js';
import { type BuiltVersion, buildManifest } from './build-manifest.js';
import type { Published } from './check-published.js';
import { inCommitQueue, renewWriterId } from './commit-queue.js';
import { needsProbe, probeCreate } from './conditional-create.js';
import { ConflictChecker, conflict } from './conflicts.js';
import type { WriterContext } from './context.js';
import { DeletionFiles } from './deletion-files.js';
import type { ManifestUpdate } from './manifest-update.js';
import type { Operation } from './operation.js';
import type { CommitOptions } from './options.js';
import { type CommitStats, NO_STATS, type Outcome } from './outcome.js';
import type { OwnedFiles } from './owned-files.js';
import { checkPreconditions, datasetExists, isDuplicate } from './preconditions.js';
import { Publisher } from './publish.js';
import { rebaserFor } from './rebase/index.js';
import type { Rebaser } from './rebase/rebaser.js';
import type { StagedCommits } from './staged-commits.js';
import { TurnClaim } from './turn-claim.js';

/** Sets an entry of the table's metadata, or removes it. The commit is a `CONFLICT` unless it has the `expected` value. */
export interface MetadataUpdate {
  readonly key: string;
  readonly expected: string | undefined;
  readonly value: string | undefined;
}

/** What a commit checks and saves besides its operation. */
export interface CommitRequest extends Pick<
  CommitOptions,
  'expectedVersion' | 'checkpoint' | 'message' | 'signal'
> {
  readonly metadata?: readonly MetadataUpdate[];
  /**
   * The staged writes that are being committed. If they have been committed before, the outcome is a
   * duplicate.
   */
  readonly staged?: StagedCommits;
  /**
   * Skips the conflict check: the rows count as written at the moment of the commit, which is a `CONFLICT` unless
   * the schema is still exactly the same. It suits a snapshot that came from the cache, and an appender's group.
   */
  readonly isSnapshotAssumed?: boolean;
  /**
   * Gives a recent head, on which the first attempt builds without a listing. If the operation may need no version,
   * its listing must have begun after the operation did, since no lost race would show that it is out of date.
   */
  readonly head?: () => Promise<Head | undefined> | Head | undefined;
}

/**
 * A commit gives up only after both this long and this many lost races, since each is another writer's
 * progress.
 */
const RETRY_LIMIT = { ms: 5 * 60_000, races: 20 };
/** This many attempts follow each other without a pause. */
const IMMEDIATE_ATTEMPTS = 3;
const MAX_PAUSE_MS = 500;

/**
 * Thrown to end an attempt that lost to another writer's commit. `head` is the table's new head, if it is
 * known.
 */
class LostRace {
  constructor(readonly head?: Head) {}
}

interface Attempt {
  readonly built: BuiltVersion;
  readonly publisher: Publisher;
  readonly stats: CommitStats;
}

/** Commits one operation, in as many attempts as it takes. */
export class Committer {
  /** Set once the outcome is `'committed'`. */
  published: Published | undefined;
  /** The number of attempts that the last call of `commit` or `resolveInDoubt` began. */
  attempts = 0;
  readonly #context: WriterContext;
  readonly #files: OwnedFiles;
  readonly #snapshot: Snapshot | undefined;
  readonly #operation: Operation;
  readonly #request: CommitRequest;
  readonly #deletions: DeletionFiles;
  #last: Attempt | undefined;

  constructor(
    context: WriterContext,
    files: OwnedFiles,
    snapshot: Snapshot | undefined,
    operation: Operation,
    request: CommitRequest,
  ) {
    this.#context = context;
    this.#files = files;
    this.#snapshot = snapshot;
    this.#operation = operation;
    this.#request = request;
    this.#deletions = new DeletionFiles(context, files);
  }

  /** The names of the files that the last attempt's version adds to the table. */
  get fileNames(): ReadonlySet<string> | undefined {
    return this.#last?.built.fileNames;
  }

  /**
   * Commits the operation, and tries again after each lost race. A failure is an outcome, never a rejection.
   */
  async commit(): Promise<Outcome> {
    const { signal } = this.#request;
    const savesMetadata = this.#savesMetadata;
    let rebaser: Rebaser | undefined;
    try {
      const tools = { context: this.#context, files: this.#files, deletions: this.#deletions, signal };
      rebaser = rebaserFor(this.#operation, { ...tools, savesMetadata });
      await this.#files.checkAll();
      await rebaser.prepare?.();
      return await inCommitQueue(this.#context.table, () => {
        signal?.throwIfAborted();
        return this.#commitWithRetries(rebaser!);
      });
    } catch (error) {
      return { status: 'notCommitted', error };
    } finally {
      rebaser?.close?.();
    }
  }

  /**
   * Publishes the last attempt's manifest again, to find out whether an in-doubt commit took effect. One that
   * proves to have lost its race is not rebased. A failure is an outcome, never a rejection.
   */
  resolveInDoubt(): Promise<Outcome> {
    const { table } = this.#context;
    this.attempts = 1;
    return inCommitQueue(table, () => this.#publish(this.#last!)).catch((error: unknown) => ({
      status: 'notCommitted',
      error: error instanceof LostRace ? conflict(table, 'got another commit in place of this one') : error,
    }));
  }

  get #clonedVersion(): number | undefined {
    return this.#operation.kind === 'clone' ? this.#operation.source.version : undefined;
  }

  get #savesMetadata(): boolean {
    const { checkpoint, metadata, staged } = this.#request;
    return Boolean(checkpoint || metadata?.length || staged?.isRecorded);
  }

  async #commitWithRetries(rebaser: Rebaser): Promise<Outcome> {
    const { table } = this.#context;
    const { monotonic } = table.environment;
    const conflicts = new ConflictChecker(table, this.#operation, this.#snapshot?.version ?? 0);
    const turn = new TurnClaim(table);
    const start = monotonic();
    let known = await this.#request.head?.();
    const when = (error: unknown, failures: number): boolean => {
      if (!(error instanceof LostRace)) return false;
      turn.noteLostRace();
      known = failures < IMMEDIATE_ATTEMPTS ? error.head : undefined;
      return failures < RETRY_LIMIT.races || monotonic() - start < RETRY_LIMIT.ms;
    };
    // The pause is half an average attempt's time, which spreads out writers that ignore turn claims.
    const pauseMs = (failures: number): number =>
      failures < IMMEDIATE_ATTEMPTS ? 0 : Math.min((monotonic() - start + 1) / failures / 2, MAX_PAUSE_MS);
    try {
      return await retry({ when, pauseMs, sleeper: table.environment }, async () => {
        this.attempts++;
        const { latest, reservedFor } = await turn.awaitTurn(known);
        if (reservedFor !== undefined && reservedFor !== this.#clonedVersion)
          throw reservedForClone(table.store.uri, reservedFor);
        const attempt = await this.#prepareAttempt(latest, conflicts, rebaser).catch(
          async (error: unknown) => {
            throw (await table.isOutdatedBy(error, latest)) ? new LostRace() : error;
          },
        );
        return 'status' in attempt ? attempt : this.#publish((this.#last = attempt));
      });
    } catch (error) {
      if (!(error instanceof LostRace)) throw error;
      const message = `Other writers kept committing to ${table.store.uri} first. Nothing was committed.`;
      throw new LanceError('CONFLICT', message, { remedy: 'try again' });
    } finally {
      await turn.release();
    }
  }

  /** Builds a version on `latest`, or gives the outcome if none is needed. */
  async #prepareAttempt(
    latest: Snapshot | undefined,
    conflicts: ConflictChecker,
    rebaser: Rebaser,
  ): Promise<Attempt | Outcome> {
    const { table } = this.#context;
    const { checkpoint, staged, isSnapshotAssumed } = this.#request;
    const noChange = { version: latest?.version ?? 0, parent: latest, stats: NO_STATS };
    if ((await staged?.areCommittedIn(latest)) || isDuplicate(table, latest, checkpoint))
      return { ...noChange, status: 'duplicate' };
    checkPreconditions(table, latest, this.#operation.kind, this.#request);
    await this.#files.checkNotCleanedUp(latest);

    if (latest && isSnapshotAssumed) {
      if (!this.#snapshot?.hasFieldsOf(latest)) throw conflict(table, 'changed its schema');
    } else if (latest && !rebaser.isEmpty) await conflicts.check(latest);
    const rebased = await rebaser.rebase(latest);
    // A checkpoint is saved even by an operation that changes nothing else.
    const {
      update = this.#savesMetadata && latest ? { recordedAs: 'updateConfig' as const } : undefined,
      stats,
    } = rebased;
    if (!update) return { ...noChange, status: 'unchanged', stats: { ...NO_STATS, ...stats } };
    return this.#build(latest, update, { ...NO_STATS, ...stats });
  }

  #metadataAfter(latest: Snapshot | undefined): Record<string, string | undefined> {
    const { checkpoint, metadata = [], staged } = this.#request;
    const moved = metadata.find(({ key, expected }) => latest?.manifest.tableMetadata[key] !== expected);
    if (moved) throw conflict(this.#context.table, `got another value for ${show(moved.key)}`);
    return {
      ...Object.fromEntries(metadata.map(({ key, value }) => [key, value])),
      ...staged?.metadataAfter(latest),
      ...(checkpoint && { [CHECKPOINT_PREFIX + checkpoint.name]: checkpoint.value }),
    };
  }

  /** Builds the version, and stores all that must exist before its manifest does. */
  async #build(latest: Snapshot | undefined, update: ManifestUpdate, stats: CommitStats): Promise<Attempt> {
    const { table } = this.#context;
    const { store } = table;
    const { message } = this.#request;
    const metadata = this.#metadataAfter(latest);
    const built = await buildManifest(latest, update, {
      table,
      deletions: this.#deletions,
      message,
      metadata,
    });
    const putTransaction = async (bytes: Uint8Array): Promise<void> => {
      const key = TRANSACTIONS + built.snapshot.manifest.transactionFile;
      await this.#files.put(key, bytes);
      if (needsProbe(store)) await probeCreate(table, key, bytes);
    };
    // On a disk, another client's hint can appear a moment after its commit, when one of ours is already the
    // latest.
    const mayHaveHint = latest && (!latest.isOurs || store.capabilities?.isLocal);
    const steps = await Promise.allSettled([
      built.transactionFile && putTransaction(built.transactionFile),
      mayHaveHint && removeVersionHint(store),
    ]);
    for (const step of steps) if (step.status === 'rejected') throw step.reason;
    return { built, publisher: new Publisher(table, built), stats };
  }

  /**
   * Publishes an attempt's manifest. Throws only if that version is certain not to be in the table's history.
   */
  async #publish(attempt: Attempt): Promise<Outcome> {
    const { table } = this.#context;
    const { built, publisher, stats } = attempt;
    const result = await publisher.publish();
    switch (result.status) {
      case 'published':
        this.published = { built, head: result.head };
        return { status: 'committed', version: built.snapshot.version, parent: built.parent, stats };
      case 'inDoubt':
        renewWriterId(table);
        return result;
      case 'lost':
        throw new LostRace(result.head);
      case 'refused':
        throw result.error;
      case 'withdrawn': {
        const { kind } = this.#operation;
        if (kind === 'create' || kind === 'clone') throw datasetExists(table, kind);
        // A cleanup may delete the files that the withdrawn version named. Only deletion files can be written again.
        this.#deletions.forgetWritten();
        if (!this.#files.hasDataFiles) throw new LostRace();
        throw conflict(table, 'was removed, or cleaned up past the version that this write built on,');
      }
    }
  }
}
