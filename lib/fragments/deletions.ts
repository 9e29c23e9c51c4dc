import type { RowSet } from '../binding/addon.js';
import { addon, native } from '../binding/load.js';
import { inParallel } from '../storage/slots.js';
import type { Revisions } from '../table/edits.js';
import type { DeletionFile, Fragment } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import type { OpenTable } from '../table/open.js';
import { type Scope, deletionKey } from '../table/places.js';
import type { Snapshot } from '../table/snapshot.js';
import { readDeletions } from './reads.js';

export const PARALLEL_FILES = 16;

export function rowRange(start: number, end: number): RowSet {
  return addon().RowSet.range(start, end);
}

/** Reads and writes the deletion files of one commit. Its tries share those that have not changed. */
export class Deletions {
  readonly #open: OpenTable;
  readonly #read = new Map<string, RowSet>();
  readonly #written = new Map<number, { file: DeletionFile.$Properties; bytes: Uint8Array }>();
  /** Every key that may exist, and whether the last draft uses it. */
  readonly #keys = new Map<string, boolean>();

  constructor(open: OpenTable) {
    this.#open = open;
  }

  beginDraft(): void {
    for (const key of this.#keys.keys()) this.#keys.set(key, false);
  }

  /** The rows that are deleted from a fragment. */
  async of(scope: Scope, fragment: Fragment.$Properties): Promise<RowSet> {
    const { deletionFile: file, id, physicalRows } = fragment;
    if (!file) return rowRange(0, 0);
    const key = deletionKey(id ?? 0, file);
    const known = file.inline ? undefined : this.#read.get(key);
    if (known) return known;
    const { places } = this.#open;
    const stored = await readDeletions(places, scope, fragment).catch((error: unknown) => {
      throw places.naming(error);
    });
    const rows = native(() => addon().RowSet.decode(stored!, toNumber(physicalRows)));
    this.#read.set(key, rows);
    return rows;
  }

  /** `fragment`, which has the id `id`, with just `rows` deleted. Some rows must remain. */
  async set(
    fragment: Fragment.$Properties,
    id: number,
    rows: RowSet,
    readVersion: number,
  ): Promise<Fragment.$Properties> {
    if (rows.size === 0) return amend(fragment, { deletionFile: null });
    const { store, environment } = this.#open.table;
    const bytes = rows.encode();
    const earlier = this.#written.get(id);
    let file = earlier && Buffer.compare(earlier.bytes, bytes) === 0 ? earlier.file : undefined;
    if (!file) {
      file = { isBitmap: true, readVersion, id: Math.floor(environment.random() * 2 ** 53), rows: rows.size };
      this.#keys.set(deletionKey(id, file), false);
      await store.put(deletionKey(id, file), bytes);
      this.#written.set(id, { file, bytes });
    }
    this.#keys.set(deletionKey(id, file), true);
    return amend(fragment, { deletionFile: file });
  }

  /** Deletes `matches` from their fragments, and counts those that were not deleted already. */
  async add(
    latest: Snapshot,
    matches: ReadonlyMap<Fragment, RowSet>,
  ): Promise<{ revisions: Revisions; rows: number }> {
    let rows = 0;
    const revisions = await inParallel([...matches], PARALLEL_FILES, async ([fragment, found]) => {
      const before = await this.of(latest, fragment);
      const after = before.union(found);
      if (after.size === before.size) return [];
      rows += after.size - before.size;
      const isEmpty = after.size === toNumber(fragment.physicalRows);
      return [
        [
          fragment,
          isEmpty ? undefined : await this.set(fragment, toNumber(fragment.id), after, latest.version),
        ] as const,
      ];
    });
    return { revisions: new Map(revisions.flat()), rows };
  }

  /** Removes the files that no version names. `hasLanded` says whether the last draft did, or may have. */
  async settle(hasLanded: boolean): Promise<void> {
    const keys = [...this.#keys].filter(([, isUsed]) => !isUsed || !hasLanded).map(([key]) => key);
    if (keys.length > 0) await this.#open.table.store.delete(keys).catch(() => {});
  }
}
