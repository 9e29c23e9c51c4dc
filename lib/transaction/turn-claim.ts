// Keeps a slow commit from losing every race to a quick one.
//
// A writer that keeps losing creates a claim file, which other writers see in the listing that each
// commit begins with, and wait for. The claim is advice: no guarantee rests on it, and it expires.
import { stopwatch } from '../table/environment.js';
import { type NewestManifest, stampOf } from '../table/latest-version.js';
import { TURN_CLAIM } from '../table/layout.js';
import type { Head, Table } from '../table/table.js';

/** A writer claims a turn once it has lost this many races, or waited for this many others' claims. */
const SETBACKS_BEFORE_CLAIM = 2;
/** A claim is honoured for this long, or for the time of this many listings if that is longer. */
const LEASE = { ms: 2000, listings: 40 };
const MIN_POLL_MS = 2;

/** For each table, the last claim that a listing showed, and the time since it was first seen. */
const observedClaims = new WeakMap<Table, { readonly stamp: string; readonly age: () => number }>();

/**
 * Waits for other writers' claims on behalf of one commit, and makes a claim of its own once it has been set
 * back enough.
 */
export class TurnClaim {
  readonly #table: Table;
  #setbacks = 0;
  #isHeld = false;
  #listingMs = 0;

  constructor(table: Table) {
    this.#table = table;
  }

  noteLostRace(): void {
    this.#setbacks++;
  }

  /** Gives the table's head once this commit may go ahead. A `known` head saves the first listing. */
  async awaitTurn(known: Head | undefined): Promise<Head> {
    const { store, environment } = this.#table;
    for (let head = known ?? (await this.#list()); ; head = await this.#list()) {
      const { listed } = head;
      this.#isHeld &&= listed?.turnClaim !== undefined;
      if (this.#isHeld) return head;
      if (listed?.turnClaim && !this.#hasExpired(listed)) {
        await environment.sleep(Math.max(MIN_POLL_MS, this.#listingMs) * (0.5 + environment.random()));
        continue;
      }
      if (listed?.turnClaim) await this.#remove();
      if (this.#setbacks < SETBACKS_BEFORE_CLAIM) return head;
      // A create that fails may still have made the claim, so it counts as held and is removed later.
      this.#isHeld = await store.create(TURN_CLAIM, Buffer.from(environment.uuid())).catch(() => true);
      if (this.#isHeld || listed?.turnClaim) return this.#list();
    }
  }

  /** Removes this commit's claim, if it holds one. A claim that cannot be removed expires. */
  async release(): Promise<void> {
    if (this.#isHeld) await this.#remove();
    this.#isHeld = false;
  }

  #hasExpired({ turnClaim, info }: NewestManifest): boolean {
    const stamp = stampOf(turnClaim!);
    if (observedClaims.get(this.#table)?.stamp !== stamp) {
      observedClaims.set(this.#table, { stamp, age: stopwatch(this.#table.environment) });
      this.#setbacks++;
    }
    const age = Math.max(
      observedClaims.get(this.#table)!.age(),
      Number(info.modified) - Number(turnClaim!.modified),
    );
    return age > Math.max(LEASE.ms, LEASE.listings * this.#listingMs);
  }

  async #list(): Promise<Head> {
    const { monotonic } = this.#table.environment;
    const start = monotonic();
    const head = await this.#table.head();
    this.#listingMs = monotonic() - start;
    return head;
  }

  #remove(): Promise<void> {
    return this.#table.store.delete([TURN_CLAIM]).catch(() => {});
  }
}
