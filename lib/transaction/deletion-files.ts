import { inParallel } from '../async/semaphore.js';
import type { RowSet } from '../binding/addon.js';
import { PARALLEL_FILES, encodeDeletions, readDeletedRows, rowRange } from '../fragments/deletions.js';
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
  /** The last file for each fragment id. */
  readonly #written = new Map<number, { file: DeletionFile.$Properties; rows: RowSet }>();
  #count = 0;

  constructor(open: OpenTable, files: OwnedFiles) {
    this.#open = open;
    this.#files = files;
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
    const changes = await inParallel([...matches], PARALLEL_FILES, async ([fragment, found]) => {
      const before = await this.read(latest, fragment);
      const deleted = before.union(found);
      if (deleted.size === before.size) return [];
      rowsDeleted += deleted.size - before.size;
      const isEmpty = deleted.size === toNumber(fragment.physicalRows);
      return [[fragment, isEmpty ? undefined : { fragment, deleted }] as const];
    });
    return { changed: new Map(changes.flat()), rowsDeleted };
  }

  /** Has the next attempt write new files. */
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
    await this.#files.put(deletionKey(id, file), encodeDeletions(rows, file));
    this.#written.set(id, { file, rows });
    return amend(fragment, { deletionFile: file });
  }
}
