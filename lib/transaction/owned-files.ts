// The files that a transaction has written. Nothing else keeps or removes them.
import { inParallel } from '../async/semaphore.js';
import { LanceError } from '../errors.js';
import {
  type FileLimits,
  FragmentWriter,
  type WrittenFile,
  objectsOf,
  removeFiles,
} from '../fragments/fragment-writer.js';
import { SegmentWriter } from '../indices/segment-writer.js';
import { concurrencyOf } from '../storage/capabilities.js';
import { labelOf, listAll } from '../storage/object-store.js';
import { commitRecordOf } from '../table/commit-record.js';
import { type Environment, stopwatch } from '../table/environment.js';
import type { FileVersion } from '../table/features.js';
import {
  RESTORING_TAG,
  dataFilePrefix,
  manifestNameOf,
  newSegmentId,
  writeIdOf,
  writePrefix,
} from '../table/file-names.js';
import type { TargetBases } from '../table/target-bases.js';
import type { ObjectRef } from '../table/base-path-resolver.js';
import { addTag, asNotCommitted, tagKey } from '../table/refs.js';
import type { Snapshot } from '../table/snapshot.js';
import type { WriterContext } from './context.js';

interface KnownFile extends ObjectRef {
  readonly size?: number;
}

/**
 * On a remote store, files that were written or seen this recently are taken to be there. Only another
 * client's cleanup that is told to spare no unverified file could have removed them unannounced.
 */
const FRESH_MS = 1000;

const inProgress = new WeakMap<Environment, Set<OwnedFiles>>();

/**
 * The ids of this process's writes whose files are not committed yet. A cleanup in this process spares those
 * files.
 */
export function writesInProgress(environment: Environment): Set<string> {
  return new Set([...(inProgress.get(environment) ?? [])].flatMap((files) => files.writeIds));
}

/**
 * Tracks a transaction's files, checks that they still exist, and removes those that its version does not
 * name.
 */
export class OwnedFiles {
  readonly #context: WriterContext;
  readonly #writers = new Set<FragmentWriter>();
  readonly #segments = new Set<SegmentWriter>();
  /**
   * The keys of deletion files, transaction files and tags that may exist, each with whether it is known to
   * exist.
   */
  readonly #keys = new Map<string, boolean>();
  #adopted: readonly WrittenFile[] = [];
  #adoptedIds: readonly string[] = [];
  #workersTarget: TargetBases | undefined;
  /** The time since the files were last known to exist. */
  #age: (() => number) | undefined;
  #isChecked = false;
  #checkedVersion: number;

  constructor(
    context: WriterContext,
    /** The id that the name of each file contains, by which a cleanup's fence refers to this write. */
    readonly writeId: string,
    readVersion: number,
  ) {
    const { environment } = context.table;
    this.#context = context;
    this.#checkedVersion = readVersion;
    inProgress.set(environment, (inProgress.get(environment) ?? new Set<OwnedFiles>()).add(this));
  }

  /** This write's id, and the ids of the staged writes that it commits. */
  get writeIds(): string[] {
    return [this.writeId, ...this.#adoptedIds];
  }

  /** Whether it has data or index files, which unlike the small ones cannot simply be written again. */
  get hasDataFiles(): boolean {
    const hasWritten = [...this.#writers].some(({ finished }) => finished.length > 0);
    return hasWritten || this.#adopted.length > 0 || this.#segments.size > 0;
  }

  /**
   * Makes a writer of data files. By default they go to the dataset's own folder, within the writer's size
   * limits.
   */
  newWriter(fileVersion: string, target?: TargetBases, limits?: Partial<FileLimits>): FragmentWriter {
    const { table, resolver, settings, budget } = this.#context;
    const { compression, maxRows, maxBytes } = settings;
    const writer = new FragmentWriter({
      dataDirs: target?.dataDirs ?? [resolver.dataDirOf()],
      namePrefix: dataFilePrefix(writePrefix(this.writeId, target?.mark), table.environment.uuid()),
      fileVersion: fileVersion as FileVersion,
      compression,
      maxRows,
      maxBytes,
      ...limits,
      resolver,
      budget,
    });
    this.#age ??= stopwatch(table.environment);
    this.#writers.add(writer);
    return writer;
  }

  /** Makes the writer of an index segment for this many rows and fragments. Its `write` must have ended before the transaction does. */
  newSegmentWriter(rows: number, fragments: number): SegmentWriter {
    const { table, budget } = this.#context;
    const id = newSegmentId(this.writeId, table.environment.uuid(), rows, fragments);
    const writer = new SegmentWriter(id, table.store, budget.uploads);
    this.#age ??= stopwatch(table.environment);
    this.#segments.add(writer);
    return writer;
  }

  /** Stores a small file in the dataset's root. */
  async put(key: string, bytes: Uint8Array): Promise<void> {
    const { store, environment } = this.#context.table;
    this.#age ??= stopwatch(environment);
    this.#keys.set(key, false);
    await store.put(key, bytes);
    this.#keys.set(key, true);
  }

  /** Keeps an old version's files from cleanup until the transaction ends. `NOT_FOUND` if it is gone. */
  async holdVersion(snapshot: Snapshot): Promise<void> {
    const name = RESTORING_TAG + this.writeId;
    this.#age ??= stopwatch(this.#context.table.environment);
    this.#keys.set(tagKey(name), false);
    await addTag(this.#context.table, name, snapshot).catch(asNotCommitted);
    this.#keys.set(tagKey(name), true);
  }

  /**
   * Takes ownership of staged writes' files. They are kept if the commit fails, so that it can be tried
   * again.
   */
  adopt(files: readonly WrittenFile[]): void {
    this.#adopted = files;
    this.#age = () => Infinity;
    this.#adoptedIds = [...new Set(files.map(({ entry }) => writeIdOf(entry.path)!))];
  }

  /**
   * Also takes ownership of whatever workers write to `target` under this write's id, even workers that die
   * or run twice.
   */
  includeWorkers(target: TargetBases): void {
    this.#workersTarget = target;
  }

  /** `CONFLICT` if a file is gone. Call it once all data files are finished; a second call does nothing. */
  async checkAll(): Promise<void> {
    const isFresh = this.#isFresh;
    if (this.#isChecked) return;
    this.#isChecked = true;
    await this.#check(this.#existing.filter(({ store }) => !isFresh || store.capabilities?.isLocal));
    if (!isFresh) this.#age = stopwatch(this.#context.table.environment);
  }

  /** Throws `CONFLICT` if a cleanup, up to the version `latest`, has fenced this write or removed its files. */
  async checkNotCleanedUp(latest: Snapshot | undefined): Promise<void> {
    const { table } = this.#context;
    const fence = latest && commitRecordOf(latest).fence;
    if (fence && this.writeIds.some((id) => fence.writeIds.includes(id))) {
      const problem = `A cleanup of ${table.store.uri} took a file of this write for an orphan, so it was removed before it was committed`;
      throw new LanceError('CONFLICT', `${problem}. Nothing was committed.`, { remedy: WRITE_AGAIN });
    }
    const followsFence = fence !== undefined && fence.version > this.#checkedVersion;
    if (!followsFence && this.#isFresh) return;
    const age = stopwatch(table.environment);
    // Other clients remove orphans by their age, so the oldest file stands for all.
    await this.#check(followsFence ? this.#existing : this.#existing.slice(0, 1));
    [this.#age, this.#checkedVersion] = [age, latest?.version ?? 0];
  }

  /** The oldest of the files in `names`, if it has gone missing since the last check. */
  async missingAmong(names: ReadonlySet<string>): Promise<ObjectRef | undefined> {
    const oldest = this.#existing.find(({ key }) => names.has(manifestNameOf(key)));
    const isDue = oldest && (!this.#isFresh || oldest.store.capabilities?.isLocal);
    return isDue && !(await this.#exists(oldest)) ? oldest : undefined;
  }

  /** Leaves every file in place, for another transaction to adopt. */
  handOver(): void {
    inProgress.get(this.#context.table.environment)!.delete(this);
  }

  /**
   * Removes every file that is not among the names in `kept`, and stops those being written. Adopted
   * files go only if `isCommitted`. What cannot be removed is left to a cleanup, so this never fails.
   */
  async release(kept: ReadonlySet<string> = new Set(), isCommitted = false): Promise<void> {
    const { store } = this.#context.table;
    const isUnused = ({ key }: ObjectRef): boolean => !kept.has(manifestNameOf(key));
    const abandoned = [...this.#writers].filter(({ finished }) =>
      finished.flatMap(objectsOf).every(isUnused),
    );
    for (const writer of abandoned) this.#writers.delete(writer);
    const unused = [
      ...[...this.#writers].flatMap(({ finished }) => finished.flatMap(objectsOf)),
      ...(isCommitted ? this.#adopted.flatMap(objectsOf) : []),
      ...[...this.#keys.keys()].map((key) => ({ store, key })),
    ].filter(isUnused);
    await Promise.allSettled([
      ...abandoned.map((writer) => writer.discard()),
      ...[...this.#segments].filter(({ id }) => !kept.has(id)).map((writer) => writer.discard()),
      removeFiles(unused),
      ...this.#removeWorkersFiles(kept),
    ]);
    this.handOver();
  }

  get #isFresh(): boolean {
    return (this.#age?.() ?? 0) < FRESH_MS;
  }

  /** The owned files that should exist, the oldest first. */
  get #existing(): KnownFile[] {
    const { store } = this.#context.table;
    const data = [this.#adopted, ...[...this.#writers].map(({ finished }) => finished)].flat();
    const small = [...this.#keys].filter(([key, exists]) => exists && writeIdOf(manifestNameOf(key)));
    const segments = [...this.#segments].flatMap(({ objects }) => objects);
    return [...data.flatMap(objectsOf), ...segments, ...small.map(([key]) => ({ store, key }))];
  }

  async #check(files: readonly KnownFile[]): Promise<void> {
    await inParallel(files, concurrencyOf(files[0]?.store ?? {}), async (file) => {
      if (!(await this.#exists(file))) throw missingFile(file);
    });
  }

  async #exists({ store, key, size }: KnownFile): Promise<boolean> {
    const found = await store.head(key).catch((error: unknown) => {
      throw this.#context.resolver.withBaseName(error);
    });
    return found !== undefined && found.size === (size ?? found.size);
  }

  #removeWorkersFiles(kept: ReadonlySet<string>): Promise<void>[] {
    const { dataDirs = [], mark } = this.#workersTarget ?? {};
    return dataDirs.map(async ({ store, folder }) => {
      const prefix = folder + writePrefix(this.writeId, mark);
      const listed = await listAll(store, prefix);
      await removeFiles(listed.flatMap(({ key }) => (kept.has(manifestNameOf(key)) ? [] : [{ store, key }])));
      for (const { key, abort } of (await store.capabilities?.listUploads?.()) ?? [])
        if (key.startsWith(prefix)) await abort();
    });
  }
}

const WRITE_AGAIN = 'write the rows again if they are still wanted';

/** The `CONFLICT` for a file that went missing while no version named it. */
export function missingFile({ store, key }: ObjectRef): LanceError {
  const file = labelOf(store, key);
  const cause =
    'A cleanup may have taken it for an orphan, it was discarded or superseded within an upsert that is committed, or the machine that wrote it does not share this storage';
  const message = `${file} is missing, or was removed before it was committed. ${cause}. Nothing was committed.`;
  return new LanceError('CONFLICT', message, { remedy: WRITE_AGAIN, file });
}
