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
 * did not commit. It is long because a listing can miss an attempt, and the rival doubles its own wait after each
 * one that it loses.
 */
const FIRST_PAUSE = 64;
const MAX_PAUSE_MS = 10_000;
/** A transaction file that stays for this many commit durations is that of a commit, and not of an attempt. */
const LONGEST_ATTEMPT = 16;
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
  /** Other clients' transaction files in the last listing. */
  #seen: ReadonlySet<string> | undefined;
  /** Those of them that may belong to an attempt in progress, each with the time at which it appeared. */
  readonly #attempts = new Map<string, number>();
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
    if (this.#streak === 0 || this.#hasRival) return;
    if (end < this.#nextListing || this.#table.store.capabilities?.isLocal) return;
    this.#nextListing = Infinity;
    // The listing runs beside the next commit. If the store is failing, that commit reports it.
    void this.#watchTransactions()
      .catch(() => {})
      .finally(() => (this.#nextListing = end + (this.#isBlind ? MAX_PAUSE_MS : MIN_LISTING_INTERVAL_MS)));
  }

  /** Looks for an attempt that has lost. Gives whether one has stayed for so long that it must have won. */
  async #watchTransactions(): Promise<boolean> {
    const all = new Set<string>();
    let listed = 0;
    for await (const { key } of this.#table.store.list(TRANSACTIONS)) {
      if (++listed > MAX_LISTED) break;
      if (isForeignTransaction(key)) all.add(key);
    }
    this.#isBlind = listed > MAX_LISTED;
    if (this.#isBlind) {
      this.#forgetListings();
      return false;
    }
    if ([...this.#attempts.keys()].some((key) => !all.has(key))) {
      this.#hasRival = true;
      this.#attempts.clear();
    }
    const now = this.#table.environment.monotonic();
    for (const key of all) if (this.#seen && !this.#seen.has(key)) this.#attempts.set(key, now);
    this.#seen = all;
    const won = [...this.#attempts].filter(([, since]) => now - since > LONGEST_ATTEMPT * this.#commitMs);
    for (const [key] of won) this.#attempts.delete(key);
    return won.length > 0;
  }

  async #awaitRival(signal: AbortSignal): Promise<void> {
    const { monotonic, sleep } = this.#table.environment;
    const last = this.#table.lastSeen?.version ?? 0;
    const end = monotonic() + Math.min(FIRST_PAUSE * this.#commitMs * 2 ** this.#pausesInVain, MAX_PAUSE_MS);
    let hasCommitted = false;
    while (!hasCommitted && monotonic() < end && !signal.aborted) {
      await sleep(this.#commitMs / 2, signal);
      // The latest version alone would not show a rival's commit that a compaction of ours has followed.
      hasCommitted = await Promise.all([this.#table.latest(), this.#watchTransactions()]).then(
        ([latest, hasWon]) => hasWon || (latest?.version !== last && !latest?.isOurs),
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
    this.#forgetListings();
  }

  #forgetListings(): void {
    this.#seen = undefined;
    this.#attempts.clear();
  }
}
