// Keeps a busy appender from starving other Lance clients.
//
// Their commits take more round trips than ours, so they lose every race against commits that follow each
// other closely. They ignore turn claims, but each attempt leaves a trace: a transaction file, which is
// removed when the attempt has lost. An appender that sees such a file come and go pauses until that client,
// the rival, has committed.
import { isForeignTransaction } from '../table/file-names.js';
import { TRANSACTIONS } from '../table/layout.js';
import { Snapshot } from '../table/snapshot.js';
import type { Table } from '../table/table.js';

/** The appender is busy if the gap between two commits is shorter than this many commit durations. */
const BUSY_GAP = 3;
/**
 * The longest first pause for a rival, in commit durations. It doubles after each pause in which the rival
 * did not commit.
 */
const FIRST_PAUSE = 16;
const MAX_PAUSE_MS = 10_000;
const MIN_LISTING_INTERVAL_MS = 50;
/**
 * With more transaction files than this, which is what one request lists, the appender cannot watch for
 * rivals.
 */
const MAX_LISTED = 1000;
/** An appender that cannot watch pauses after every `commits` commits, for `pause` commit durations. */
const BLIND = { commits: 8, pause: 4 };

export class CommitPacer {
  readonly #table: Table;
  /** The duration of one commit, smoothed. */
  #commitMs = 0;
  #lastEnd = -Infinity;
  /** The number of consecutive commits that have followed each other closely. */
  #streak = 0;
  /** Other clients' transaction files in the last listing, and those of them that were new in it. */
  #seen: { all: ReadonlySet<string>; fresh: readonly string[] } | undefined;
  #nextListing = 0;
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
    if (parent && !parent.isOurs) this.#noteRivalCommitted();
    const end = this.#table.environment.monotonic();
    // One commit that waited out a failure says nothing about the next.
    this.#commitMs = this.#commitMs === 0 ? end - start : Math.min(end - start, 1.2 * this.#commitMs);
    this.#streak = start - this.#lastEnd < BUSY_GAP * this.#commitMs ? this.#streak + 1 : 0;
    this.#lastEnd = end;
    if (this.#streak === 0 || end < this.#nextListing || this.#table.store.capabilities?.isLocal) return;
    this.#nextListing = Infinity;
    // The listing runs beside the next commit. If the store is failing, that commit reports it.
    void this.#watchTransactions()
      .catch(() => {})
      .finally(() => (this.#nextListing = end + (this.#isBlind ? MAX_PAUSE_MS : MIN_LISTING_INTERVAL_MS)));
  }

  async #watchTransactions(): Promise<void> {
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
    let hasCommitted = false;
    while (!hasCommitted && monotonic() < end && !signal.aborted) {
      await sleep(this.#commitMs / 2, signal);
      hasCommitted = await this.#table.latest().then(
        (latest) => latest?.version !== last && !latest?.isOurs,
        () => true,
      );
    }
    this.#hasRival = false;
    this.#pausesInVain++;
    if (hasCommitted) this.#noteRivalCommitted();
  }

  /** Forgets a rival that has committed: the attempts that it lost before are no reason to pause any more. */
  #noteRivalCommitted(): void {
    this.#hasRival = false;
    this.#pausesInVain = 0;
    this.#seen &&= { ...this.#seen, fresh: [] };
  }
}
