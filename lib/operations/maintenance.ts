import { performance } from 'node:perf_hooks';
import { onAbort } from '../async/abort.js';
import { hasCode, show } from '../errors.js';
import type { Fragment } from '../table/generated/messages.js';
import { resolveTargetBases } from '../table/target-bases.js';
import { type Snapshot, dataFilesKeyOf } from '../table/snapshot.js';
import { type WriterContext, contextOf } from '../transaction/context.js';
import { checkPreconditions } from '../transaction/preconditions.js';
import { DEFAULT_AGE_MS } from './cleanup/cleanup.js';
import { sweep } from './cleanup/sweep.js';
import { isSmall, largeByBlobs, liesIn, planIndices } from './compact/plan.js';
import { runCompactionTasks } from './compact/rewrite.js';
import { FAN_IN, dueRun } from './compact/tiers.js';
import { BackgroundIndexer } from './indices/background.js';

export interface MaintenanceSettings {
  readonly compact: boolean;
  readonly retainMs?: number;
  readonly cleanAllBases?: boolean;
  readonly targetBases?: readonly string[];
}

/**
 * The most merges that run at once. With more than one, a long merge of large fragments does not hold up
 * small ones.
 */
const MAX_MERGES = 3;
const COMMITS_PER_CHECK = 4;
const MEMORY_SHARE = 1 / 4;
const PAUSE_AFTER_FAILURE_MS = 2000;
const CLEANUP_INTERVAL_MS = { min: 1000, max: 600_000 };

/**
 * Compacts, updates indices and cleans up in the background for a writer that commits often. It has a memory budget of its
 * own, and its failures are reported but never fail that writer.
 */
export class BackgroundMaintenance {
  compactions = 0;
  readonly #context: WriterContext;
  readonly #settings: MaintenanceSettings;
  readonly #report: (error: unknown) => void;
  readonly #indexer: BackgroundIndexer;
  readonly #stop = new AbortController();
  readonly #running = new Set<Promise<void>>();
  /** For each running merge, the `dataFilesKeyOf` of its fragments. */
  readonly #merging = new Set<ReadonlySet<string>>();
  /** The fragments, by their files, that the manifest shows as small but whose blobs are not. */
  readonly #largeByBlobs = new Set<string>();
  #commitsToWait = 0;
  #nextMerge = 0;
  /** When the next regular cleanup is due, by `performance.now()`. */
  #nextCleanup = 0;
  /** When a failed write may next start a cleanup, by `performance.now()`. */
  #earliestCleanup = 0;
  #hasCommitted = false;
  #hasWarnedOfBases = false;

  constructor(context: WriterContext, settings: MaintenanceSettings, report: (error: unknown) => void) {
    const memoryLimit = Math.floor(context.settings.memoryLimit * MEMORY_SHARE);
    this.#context = contextOf(context, { ...context.settings, memoryLimit });
    this.#settings = settings;
    this.#report = report;
    this.#indexer = new BackgroundIndexer(this.#context, () => this.#start(() => this.#updateIndices()));
  }

  /** Starts a merge, an update of the indices or a cleanup if one is due. Call it after each commit. */
  afterCommit(rows: number): void {
    this.#hasCommitted = true;
    if (--this.#commitsToWait <= 0) this.#start(() => this.#merge());
    if (this.#indexer.isNeeded && this.#indexer.noteCommit(rows)) this.#start(() => this.#updateIndices());
    if (performance.now() >= this.#nextCleanup) this.#start(() => this.#cleanUp());
  }

  /** Cleans up ahead of time after a write has failed, because expired versions may be what fills the disk. */
  afterFailure(): void {
    if (performance.now() >= this.#earliestCleanup) this.#start(() => this.#cleanUp());
  }

  /** Waits for the work that is running, and does what is then due. `signal` cuts that short. */
  async close(signal: AbortSignal): Promise<void> {
    const stop = (): void => this.#stop.abort();
    if (signal.aborted) stop();
    const unwatch = onAbort(signal, stop);
    this.#indexer.noteQuiet();
    const steps = [() => this.#merge(), () => this.#updateIndices(), () => this.#cleanUp()];
    for (const last of this.#hasCommitted ? steps : []) {
      while (this.#running.size > 0) await Promise.all(this.#running);
      this.#start(last);
    }
    while (this.#running.size > 0) await Promise.all(this.#running);
    unwatch();
  }

  #start(work: () => Promise<void>): void {
    if (this.#stop.signal.aborted) return;
    const running = work()
      .catch((error: unknown) => void (this.#stop.signal.aborted || this.#report(error)))
      .finally(() => this.#running.delete(running));
    this.#running.add(running);
  }

  async #merge(): Promise<void> {
    const { table } = this.#context;
    const { compact, targetBases } = this.#settings;
    const snapshot = table.lastSeen;
    this.#commitsToWait = COMMITS_PER_CHECK;
    if (!compact || !snapshot || snapshot.manifest.fragments.length < FAN_IN) return;
    if (this.#merging.size >= MAX_MERGES || performance.now() < this.#nextMerge) return;

    let contents: ReadonlySet<string> | undefined;
    try {
      checkPreconditions(table, snapshot, 'rewrite');
      const writeTargets = await resolveTargetBases(this.#context, snapshot, { targetBases });
      const { kept: indices, pinned } = await planIndices(this.#context, snapshot, this.#stop.signal);
      const mayMove = (fragment: Fragment): boolean =>
        !pinned.has(fragment) && liesIn(writeTargets, snapshot, fragment);
      const fragments = this.#dueFragments(snapshot, mayMove);
      if (!fragments) return;
      this.#merging.add((contents = new Set(fragments.map(dataFilesKeyOf))));
      const large = await largeByBlobs(this.#context, snapshot, fragments);
      for (const fragment of large) this.#largeByBlobs.add(dataFilesKeyOf(fragment));
      if (large.length > 0) return;
      const success = await runCompactionTasks(
        this.#context,
        snapshot,
        [{ fragments, writeTargets, isDue: false }],
        { indices, isBackground: true, signal: this.#stop.signal },
      );
      if (success?.status !== 'committed') return this.#backOff();
      this.compactions++;
    } catch (error) {
      this.#nextMerge = hasCode(error, 'UNSUPPORTED') ? Infinity : performance.now() + PAUSE_AFTER_FAILURE_MS;
      throw error;
    } finally {
      this.#merging.delete(contents!);
    }
    // The merged fragment may have filled the next tier.
    this.#start(() => this.#merge());
    this.#start(() => this.#updateIndices());
  }

  async #updateIndices(): Promise<void> {
    const isBusy = (fragment: Fragment): boolean => this.#isBusy(fragment);
    if (!this.#indexer.isNeeded || !(await this.#indexer.update(isBusy, this.#stop.signal))) return;
    // A merge may have waited for these fragments, and more rows may have come.
    this.#start(() => this.#merge());
    this.#start(() => this.#updateIndices());
  }

  /** Whether a fragment is being merged or indexed. */
  #isBusy(fragment: Fragment): boolean {
    return (
      this.#indexer.holds(fragment) ||
      [...this.#merging].some((contents) => contents.has(dataFilesKeyOf(fragment)))
    );
  }

  /**
   * Puts off the next merge after another writer has merged the same fragments, since that writer may do the
   * next ones too.
   */
  #backOff(): void {
    this.#commitsToWait = FAN_IN * (1 + this.#context.table.environment.random());
  }

  #dueFragments(snapshot: Snapshot, mayMove: (fragment: Fragment) => boolean): Fragment[] | undefined {
    const stretches: Fragment[][] = [[]];
    for (const fragment of snapshot.fragments) {
      if (!mayMove(fragment)) continue;
      const isLarge = this.#largeByBlobs.size > 0 && this.#largeByBlobs.has(dataFilesKeyOf(fragment));
      if (isSmall(fragment, this.#context.settings) && !isLarge && !this.#isBusy(fragment))
        stretches.at(-1)!.push(fragment);
      else stretches.push([]);
    }
    return stretches.map(dueRun).findLast(Boolean);
  }

  async #cleanUp(): Promise<void> {
    const { retainMs = Infinity } = this.#settings;
    this.#nextCleanup = this.#earliestCleanup = Infinity;
    if (retainMs === Infinity) return;
    const began = performance.now();
    try {
      const [skipped] = await removeExpired(this.#context, this.#settings, this.#stop.signal);
      if (skipped !== undefined) this.#warnOfBase(skipped);
    } finally {
      // A cleanup reads every version that it keeps, so cleanups get at most a quarter of the time.
      this.#earliestCleanup = began + Math.max(CLEANUP_INTERVAL_MS.min, 4 * (performance.now() - began));
      this.#nextCleanup = Math.max(
        this.#earliestCleanup,
        began + Math.min(retainMs / 4, CLEANUP_INTERVAL_MS.max),
      );
    }
  }

  #warnOfBase(name: string): void {
    if (this.#hasWarnedOfBases) return;
    this.#hasWarnedOfBases = true;
    const message =
      `retainMs frees no files in the base ${show(name)} of ${this.#context.table.store.uri}, which lies on another ` +
      "file system or in another service. Set cleanAllBases, unless an image of the dataset's disk also uses that base.";
    process.emitWarning(message, { type: 'LancewrightWarning', code: 'LANCEWRIGHT_BASE_SKIPPED' });
  }
}

/**
 * Cleans up the versions that were replaced at least `retainMs` ago, and gives the names of the bases that it skipped.
 * Does nothing without `retainMs`, or while there is no dataset.
 */
export async function removeExpired(
  context: WriterContext,
  { retainMs = Infinity, cleanAllBases }: MaintenanceSettings,
  signal?: AbortSignal,
): Promise<string[]> {
  if (retainMs === Infinity || !context.table.lastSeen) return [];
  const ages = { olderThan: { ageMs: retainMs }, orphansOlderThan: { ageMs: DEFAULT_AGE_MS } };
  return (await sweep(context, { ...ages, cleanAllBases, signal })).basesSkipped;
}
