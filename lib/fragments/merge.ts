// Feeds the addon's `Merge` with the rows of fragments.
import { together } from '../async/together.js';
import type { Batch, Merge, MergeOutcome, RowSet } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import { KEY_LISTS } from '../columns/key-lists.js';
import type { Fragment } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import { rowRange } from './deletions.js';
import type { RowSearch } from './find.js';
import { scanFragments } from './scan.js';

/** What `lancewright_file::merge::Rules` has, with defaults. */
export interface MergeSettings {
  readonly onMatch: 'replace' | 'patch' | 'keep';
  readonly key: readonly string[];
  readonly orderBy?: string;
  readonly columns?: readonly string[];
  readonly required?: readonly boolean[];
  readonly tracksOrigins?: boolean;
  readonly memoryLimit: number;
}

/** What a merge must know of one source fragment besides its rows. */
export interface SourceFacts {
  /** The rows that delete their key. */
  readonly deletes: RowSet;
  /** For each of the merge's columns, its name in the fragment's key lists, or null if the fragment lacks it. */
  readonly names: (string | null)[];
}

/** One merge. In its results, a fragment's id is its index among the fragments of its search. */
export class RowMerge {
  readonly #merge: Merge;
  readonly #source: RowSearch;

  constructor(source: RowSearch, settings: MergeSettings) {
    const sourceRows = source.fragments.reduce((rows, { physicalRows }) => rows + toNumber(physicalRows), 0);
    const rules = {
      columns: [],
      required: [],
      tracksOrigins: false,
      keyLists: KEY_LISTS.name,
      sourceRows,
      ...settings,
    };
    this.#merge = native(() => new (addon().Merge)(JSON.stringify(rules)));
    this.#source = source;
  }

  /** Reads both sides and decides about every key. `insert` is called with the rows that a patch inserts. */
  async resolve(
    stored: RowSearch,
    facts: readonly SourceFacts[] = [],
    insert?: (batch: Batch) => Promise<void>,
  ): Promise<MergeOutcome> {
    const merge = this.#merge;
    const storedBatches = scanWithAddresses(stored, stored.fragments, 0);
    try {
      let [, next] = await together(this.#addSource(facts), storedBatches.next());
      for (; !next.done; next = await storedBatches.next()) await merge.addStored(next.value);
      for (let batch; (batch = await merge.resolveNext());) {
        try {
          stored.signal?.throwIfAborted();
          if (batch.rows > 0) await insert?.(batch);
        } finally {
          batch.close();
        }
      }
      return merge.takeOutcome();
    } catch (error) {
      throw stored.signal?.aborted ? stored.signal.reason : fromNative(error);
    } finally {
      await storedBatches.return(undefined);
    }
  }

  /**
   * Gives the rows of fragment number `index` of `stored` with their patches applied. Fragments must be asked for
   * in ascending order.
   */
  async *patched(stored: RowSearch, index: number, fragment: Fragment.$Properties): AsyncGenerator<Batch> {
    for await (const batch of scanWithAddresses(stored, [fragment], index)) {
      const patched = await this.#merge
        .applyPatches(batch)
        .catch((error: unknown) => Promise.reject(fromNative(error)));
      try {
        yield patched;
      } finally {
        patched.close();
      }
    }
  }

  close(): void {
    this.#merge.close();
  }

  async #addSource(facts: readonly SourceFacts[]): Promise<void> {
    for (const [index, fragment] of this.#source.fragments.entries()) {
      const { deletes, names } = facts[index] ?? { deletes: rowRange(0, 0), names: [] };
      for await (const batch of scanWithAddresses(this.#source, [fragment], index))
        await this.#merge.addSource(batch, deletes, names);
    }
  }
}

/**
 * Scans fragments under consecutive ids from `firstId` on. They must have no deletion files in a store, whose names
 * depend on their real ids.
 */
function scanWithAddresses(
  search: RowSearch,
  given: RowSearch['fragments'],
  firstId: number,
): AsyncGenerator<Batch> {
  const fragments = given.map((fragment, index) => amend(fragment, { id: firstId + index }));
  return scanFragments({
    ...search,
    fragments,
    outputs: search.fields.length,
    asStored: true,
    withAddresses: true,
  });
}
