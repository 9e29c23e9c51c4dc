// Keeps a busy appender from starving other Lance clients.
//
// Their commits take more round trips than ours, so beside commits that follow each other closely they lose
// every race. They heed no claim, but each attempt leaves a trace: a transaction file, which is removed
// when the attempt has lost. An appender that sees such a file come and go pauses until that client has landed.
import { isForeignTransaction } from '../table/file-names.js';
import { TRANSACTIONS } from '../table/layout.js';
import { Snapshot } from '../table/snapshot.js';
import type { Table } from '../table/table.js';

/** A commit that begins within this many commits' time of the last leaves too small a gap for a rival. */
const BUSY_GAP = 3;
/** How long a pause for a rival lasts at most, in commits' time. It doubles with each that is in vain. */
const FIRST_PAUSE = 16;
const MAX_PAUSE_MS = 10_000;
const MIN_LOOK_INTERVAL_MS = 50;
/** With more transaction files than one request lists, the appender does not look, and pauses blindly. */
const MAX_LISTED = 1000;
const BLIND = { commits: 8, pause: 4 };

export class CommitPacer {
  readonly #table: Table;
  /** The time of one commit, smoothed, and when the last ended. */
  #commitMs = 0;
  #lastEnd = -Infinity;
  /** The commits that have followed each other closely. */
  #streak = 0;
  /** The files of the last look, and those of them that the look before it had not shown. */
  #seen: { all: ReadonlySet<string>; fresh: readonly string[] } | undefined;
  #nextLook = 0;
  #isBlind = false;
  #hasRival = false;
  #pausesInVain = 0;

  constructor(table: Table) {
    this.#table = table;
  }

  /** Resolves when the next commit may begin. Gives nothing to wait for if that is now. `signal` ends a pause. */
  pause(signal: AbortSignal): Promise<void> | undefined {
    if (this.#hasRival) return this.#awaitRival(signal);
    const isDue = this.#isBlind && this.#streak > 0 && this.#streak % BLIND.commits === 0;
    return isDue ? this.#table.environment.sleep(BLIND.pause * this.#commitMs, signal) : undefined;
  }

  /** Notes a commit on top of `parent` that began at `start` on the monotonic clock, and has just ended. */
  committed(start: number, parent: Snapshot | undefined): void {
    if (parent && !parent.isOurs) this.#noteRivalLanded();
    const end = this.#table.environment.monotonic();
    // One commit that waited out a failure says nothing about the next.
    this.#commitMs = this.#commitMs === 0 ? end - start : Math.min(end - start, 1.2 * this.#commitMs);
    this.#streak = start - this.#lastEnd < BUSY_GAP * this.#commitMs ? this.#streak + 1 : 0;
    this.#lastEnd = end;
    if (this.#streak === 0 || end < this.#nextLook || this.#table.store.capabilities?.isLocal) return;
    this.#nextLook = Infinity;
    // The look runs beside the next commit. If it fails, so will that, and report it.
    void this.#look()
      .catch(() => {})
      .finally(() => (this.#nextLook = end + (this.#isBlind ? MAX_PAUSE_MS : MIN_LOOK_INTERVAL_MS)));
  }

  async #look(): Promise<void> {
    const all = new Set<string>();
    let listed = 0;
    for await (const { key } of this.#table.store.list(TRANSACTIONS)) {
      if (++listed > MAX_LISTED) break;
      if (isForeignTransaction(key)) all.add(key);
    }
    const before = this.#seen;
    this.#isBlind = listed > MAX_LISTED;
    this.#hasRival ||= !this.#isBlind && before !== undefined && before.fresh.some((key) => !all.has(key));
    this.#seen = this.#isBlind
      ? undefined
      : { all, fresh: before ? [...all].filter((key) => !before.all.has(key)) : [] };
  }

  async #awaitRival(signal: AbortSignal): Promise<void> {
    const { monotonic, sleep } = this.#table.environment;
    const last = this.#table.lastSeen?.version ?? 0;
    const end = monotonic() + Math.min(FIRST_PAUSE * this.#commitMs * 2 ** this.#pausesInVain, MAX_PAUSE_MS);
    let hasLanded = false;
    while (!hasLanded && monotonic() < end && !signal.aborted) {
      await sleep(this.#commitMs / 2, signal);
      hasLanded = await this.#table.latest().then(
        (latest) => latest?.version !== last && !latest?.isOurs,
        () => true,
      );
    }
    this.#hasRival = false;
    this.#pausesInVain++;
    if (hasLanded) this.#noteRivalLanded();
  }

  /** The attempts that the rival lost before are no reason to pause any more. */
  #noteRivalLanded(): void {
    this.#hasRival = false;
    this.#pausesInVain = 0;
    this.#seen &&= { ...this.#seen, fresh: [] };
  }
}
