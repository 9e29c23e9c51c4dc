import { inParallel } from '../async/semaphore.js';
import type { RowSet } from '../binding/addon.js';
import { encodeDeletions, readDeletedRows, rowRange } from '../fragments/deletions.js';
import { concurrencyOf } from '../storage/capabilities.js';
import { deletionFileId, deletionKey } from '../table/file-names.js';
import type { DeletionFile, Fragment } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import type { OpenTable } from '../table/open.js';
import type { Snapshot } from '../table/snapshot.js';
import type { FragmentChanges } from './manifest-update.js';
import type { OwnedFiles } from './owned-files.js';

/** Reads and writes the deletion files of one transaction. Its attempts share those that have not changed. */
export class DeletionFiles {
  readonly #open: OpenTable;
  readonly #files: OwnedFiles;
  readonly #read = new Map<string, RowSet>();
  /** For each fragment id, the last deletion file that was written, which a later attempt may reuse. */
  readonly #written = new Map<number, { file: DeletionFile.$Properties; rows: RowSet }>();
  #count = 0;

  constructor(open: OpenTable, files: OwnedFiles) {
    this.#open = open;
    this.#files = files;
  }

  /** How many deletion files may be read or written at once. */
  get concurrency(): number {
    return concurrencyOf(this.#open.table.store);
  }

  /** The rows that are deleted from a fragment of `snapshot`. */
  async read(snapshot: Snapshot, fragment: Fragment.$Properties): Promise<RowSet> {
    const { deletionFile: file, id } = fragment;
    if (!file) return rowRange(0, 0);
    const key = deletionKey(id ?? 0, file);
    const known = file.inline ? undefined : this.#read.get(key);
    const rows = known ?? (await readDeletedRows(this.#open.resolver, snapshot, fragment));
    this.#read.set(key, rows);
    return rows;
  }

  /** The changes that delete `matches` from `latest`, and how many of those rows were not deleted already. */
  async changesFor(
    latest: Snapshot,
    matches: ReadonlyMap<Fragment, RowSet>,
  ): Promise<{ changed: FragmentChanges; rowsDeleted: number }> {
    let rowsDeleted = 0;
    const changes = await inParallel([...matches], this.concurrency, async ([fragment, found]) => {
      const before = await this.read(latest, fragment);
      const deleted = before.union(found);
      if (deleted.size === before.size) return [];
      rowsDeleted += deleted.size - before.size;
      const isEmpty = deleted.size === toNumber(fragment.physicalRows);
      return [[fragment, isEmpty ? undefined : { fragment, deleted }] as const];
    });
    return { changed: new Map(changes.flat()), rowsDeleted };
  }

  /**
   * Writes the file that deleting `rows` from a fragment of `snapshot` takes, for the commit to reuse. A failure is
   * left for the commit to meet again.
   */
  async writeAhead(snapshot: Snapshot, fragment: Fragment.$Properties, rows: RowSet): Promise<void> {
    try {
      const before = await this.read(snapshot, fragment);
      const deleted = before.union(rows);
      if (deleted.size > before.size && deleted.size < toNumber(fragment.physicalRows))
        await this.write(fragment, toNumber(fragment.id), deleted, snapshot.version);
    } catch {}
  }

  /** Forgets the files written so far, so that the next attempt writes new ones. */
  forgetWritten(): void {
    this.#written.clear();
  }

  /** `fragment` with a deletion file of exactly `rows`. The file is named for the fragment's `id`. */
  async write(
    fragment: Fragment.$Properties,
    id: number,
    rows: RowSet,
    readVersion: number,
  ): Promise<Fragment.$Properties> {
    if (rows.size === 0) return amend(fragment, { deletionFile: null });
    const earlier = this.#written.get(id);
    if (earlier?.rows.size === rows.size && rows.minus(earlier.rows).size === 0)
      return amend(fragment, { deletionFile: earlier.file });
    const fileId = deletionFileId(this.#files.writeId, this.#count++);
    const file = { isBitmap: true, readVersion, id: fileId, numDeletedRows: rows.size };
    const [key, bytes] = [deletionKey(id, file), encodeDeletions(rows, file)];
    await this.#files.put(key, bytes);
    this.#open.resolver.reads.cache?.add(this.#open.table.store, key, bytes);
    this.#written.set(id, { file, rows });
    return amend(fragment, { deletionFile: file });
  }
}
