// Keeps a busy appender from starving other Lance clients.
//
// Their commits take more round trips than ours, so they lose every race against commits that follow each
// other closely. They ignore turn claims, but each attempt leaves a trace: a transaction file, which is
// removed when the attempt has lost. An appender that sees such a file come and go pauses until that client,
// the rival, has committed. A rival is known by its commit's id, which stays the same in all its attempts.
import { commitIdOf, fileNameOf, isForeignTransaction } from '../table/file-names.js';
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
  /** The commit ids of other clients' transaction files in the last listing. */
  #seen: ReadonlySet<string> | undefined;
  /** Those of them that may belong to an attempt in progress, each with the time at which it appeared. */
  readonly #attempts = new Map<string, number>();
  #nextListing = 0;
  #isBlind = false;
  /** The commits that have lost an attempt, and have not landed since. */
  readonly #rivals = new Set<string>();
  /** The last commit that another client is known to have made. Its file is no attempt, even if it is new in a listing. */
  #lastLanded: string | undefined;
  #pausesInVain = 0;

  constructor(table: Table) {
    this.#table = table;
  }

  /** Resolves when the next commit may begin. Gives nothing to wait for if that is now. `signal` ends a pause. */
  pause(signal: AbortSignal): Promise<void> | undefined {
    if (this.#rivals.size > 0) return this.#awaitRivals(signal);
    const isDue = this.#isBlind && this.#streak > 0 && this.#streak % BLIND.commits === 0;
    return isDue ? this.#table.environment.sleep(BLIND.pause * this.#commitMs, signal) : undefined;
  }

  /** Notes a commit on top of `parent` that began at `start` on the monotonic clock, and has just ended. */
  committed(start: number, parent: Snapshot | undefined): void {
    if (parent && !parent.isOurs) this.#noteLanded(parent.commitId);
    const end = this.#table.environment.monotonic();
    // One commit that waited out a failure says nothing about the next.
    this.#commitMs = this.#commitMs === 0 ? end - start : Math.min(end - start, 1.2 * this.#commitMs);
    this.#streak = start - this.#lastEnd < BUSY_GAP * this.#commitMs ? this.#streak + 1 : 0;
    this.#lastEnd = end;
    if (this.#streak === 0 || this.#rivals.size > 0) return;
    if (end < this.#nextListing || this.#table.store.capabilities?.isLocal) return;
    this.#nextListing = Infinity;
    // The listing runs beside the next commit. If the store is failing, that commit reports it.
    void this.#watchTransactions()
      .catch(() => {})
      .finally(() => (this.#nextListing = end + (this.#isBlind ? MAX_PAUSE_MS : MIN_LISTING_INTERVAL_MS)));
  }

  /** Notes the attempts that have begun, those that have lost, and those that have stayed and so must have won. */
  async #watchTransactions(): Promise<void> {
    const all = new Set<string>();
    let listed = 0;
    for await (const { key } of this.#table.store.list(TRANSACTIONS)) {
      if (++listed > MAX_LISTED) break;
      if (isForeignTransaction(key)) all.add(commitIdOf(fileNameOf(key)));
    }
    const before = this.#seen;
    this.#isBlind = listed > MAX_LISTED;
    this.#seen = this.#isBlind ? undefined : all;
    if (this.#isBlind || !before) return this.#attempts.clear();

    const now = this.#table.environment.monotonic();
    for (const [id, since] of this.#attempts) {
      if (!all.has(id)) {
        this.#attempts.delete(id);
        this.#rivals.add(id);
      } else if (now - since > LONGEST_ATTEMPT * this.#commitMs) this.#noteLanded(id);
    }
    for (const id of all) if (!before.has(id) && id !== this.#lastLanded) this.#attempts.set(id, now);
  }

  /** Waits for the rivals that are known now. Those that lose to each other meanwhile get the next pause. */
  async #awaitRivals(signal: AbortSignal): Promise<void> {
    const { monotonic, sleep } = this.#table.environment;
    const end = monotonic() + Math.min(FIRST_PAUSE * this.#commitMs * 2 ** this.#pausesInVain, MAX_PAUSE_MS);
    const awaited = [...this.#rivals];
    const isWaiting = (): boolean => awaited.some((id) => this.#rivals.has(id));
    try {
      while (isWaiting() && monotonic() < end && !signal.aborted) {
        await sleep(this.#commitMs / 2, signal);
        // The latest version alone would not show a rival's commit that another has followed.
        const [latest] = await Promise.all([this.#table.latest(), this.#watchTransactions()]);
        if (latest && !latest.isOurs) this.#noteLanded(latest.commitId);
      }
    } catch {
      // If the store is failing, the next commit reports it.
    }
    this.#pausesInVain = isWaiting() ? this.#pausesInVain + 1 : 0;
    for (const id of awaited) this.#rivals.delete(id);
  }

  #noteLanded(id: string): void {
    this.#lastLanded = id;
    this.#rivals.delete(id);
    this.#attempts.delete(id);
  }
}
