import { performance } from 'node:perf_hooks';
import { hasCode } from '../../errors.js';
import { AFTER_WRITE, THOROUGH, type UpdatePolicy } from '../../indices/tiers.js';
import type { Fragment } from '../../table/generated/messages.js';
import { type Snapshot, dataFilesKeyOf } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';
import { addSegments, dueIn } from './update.js';

/** The most updates that run at once. With more than one, a long merge of segments does not keep new rows waiting. */
const MAX_UPDATES = 2;
const PAUSE_AFTER_FAILURE_MS = 2000;
const [ROWS_PER_CHECK, COMMITS_PER_CHECK] = [256, 16];

/** After this many commits, a pause of `IDLE_MS` or the close indexes every row. For fewer that would be most of their cost. */
const COMMITS_PER_FULL_UPDATE = 16;
const IDLE_MS = 1000;

/** Segments are merged thoroughly for as long as updates have taken less than this share of the time. */
const THOROUGH_SHARE = 1 / 4;

/** Decides when and how far the indices of a writer that commits often are updated. Its owner starts the updates. */
export class BackgroundIndexer {
  readonly #context: WriterContext;
  readonly #onIdle: () => void;
  /** For each running update, the `dataFilesKeyOf` of its fragments. */
  readonly #updates = new Set<ReadonlySet<string>>();
  readonly #began = performance.now();
  #spentMs = 0;
  #earliestUpdate = 0;
  #commits = 0;
  #rowsToWait = 0;
  /** Whether every row is to be indexed, because no more are coming for now. */
  #isQuiet = false;
  #idle: NodeJS.Timeout | undefined;

  constructor(context: WriterContext, onIdle: () => void) {
    this.#context = context;
    this.#onIdle = onIdle;
  }

  /** Whether there is anything to keep current. */
  get isNeeded(): boolean {
    return this.#context.settings.updateIndices && this.#context.table.lastSeen?.indices !== undefined;
  }

  /** Gives whether it is time to look for due segments, which costs about as much as a small commit. */
  noteCommit(rows: number): boolean {
    this.#commits++;
    this.#isQuiet = false;
    this.#idle ??= setTimeout(() => (this.noteQuiet(), this.#onIdle()), IDLE_MS).unref();
    this.#idle.refresh();
    this.#rowsToWait -= Math.max(rows, ROWS_PER_CHECK / COMMITS_PER_CHECK);
    if (this.#rowsToWait > 0) return false;
    this.#rowsToWait = ROWS_PER_CHECK;
    return true;
  }

  /** Says that no commit is expected soon. */
  noteQuiet(): void {
    clearTimeout(this.#idle);
    this.#idle = undefined;
    if (this.#commits >= COMMITS_PER_FULL_UPDATE) [this.#commits, this.#isQuiet] = [0, true];
  }

  /** Whether a running update is indexing this fragment, so that merging it would undo that. */
  holds(fragment: Fragment): boolean {
    return [...this.#updates].some((contents) => contents.has(dataFilesKeyOf(fragment)));
  }

  /** Adds the segments that are due, for fragments that are not busy. Gives whether it has committed any. */
  async update(isBusy: (fragment: Fragment) => boolean, signal: AbortSignal): Promise<boolean> {
    const { table } = this.#context;
    const snapshot = table.lastSeen!;
    if (performance.now() < this.#earliestUpdate || this.#updates.size >= MAX_UPDATES) return false;
    try {
      return await this.#update(snapshot, isBusy, signal);
    } catch (error) {
      if (await table.isOutdatedBy(error, snapshot)) return false;
      this.#earliestUpdate = hasCode(error, 'UNSUPPORTED')
        ? Infinity
        : performance.now() + PAUSE_AFTER_FAILURE_MS;
      throw error;
    }
  }

  async #update(
    snapshot: Snapshot,
    isBusy: (fragment: Fragment) => boolean,
    signal: AbortSignal,
  ): Promise<boolean> {
    const due = await dueIn(this.#context, snapshot, { ...this.#policy, isBusy }, signal);
    if (due.size === 0 || this.#updates.size >= MAX_UPDATES) return false;
    const contents = new Set([...due.values()].flat().map(dataFilesKeyOf));
    const [mayTrain, start] = [this.#updates.size === 0, performance.now()];
    this.#updates.add(contents);
    try {
      return (await addSegments(this.#context, snapshot, due, { mayTrain, signal }))?.status === 'committed';
    } finally {
      this.#updates.delete(contents);
      this.#spentMs += performance.now() - start;
    }
  }

  get #policy(): UpdatePolicy {
    if (this.#isQuiet) return { ...THOROUGH, minRows: 0 };
    return this.#spentMs < (performance.now() - this.#began) * THOROUGH_SHARE ? THOROUGH : AFTER_WRITE;
  }
}
