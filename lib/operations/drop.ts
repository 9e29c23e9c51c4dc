// Deletes a whole dataset, unless another dataset has files in its folder.
import { LanceError } from '../errors.js';
import { resolveLinks } from '../storage/location.js';
import { labelOf } from '../storage/object-store.js';
import { basePathOf } from '../table/bases.js';
import { fileNameOf, markOf } from '../table/file-names.js';
import type { OpenTable } from '../table/open.js';
import { ownersOf } from '../table/ownership.js';
import type { Snapshot } from '../table/snapshot.js';
import type { Table } from '../table/table.js';
import { checkNoClone, tagRemoverFor } from './clone.js';

/** Matches the keys at which Lance itself stores files of its format: data, indices, branches and a MemWAL. */
const LANCE_KEY = /^(data\/[^/]+$|_indices\/|tree\/|_mem_wal\/)/;

/**
 * Deletes a dataset by calling `remove`, and then removes its tag from the dataset that it was cloned from. `CONFLICT`
 * if a clone relies on its files, or if its folder holds another dataset's.
 */
export async function removeDataset(
  open: OpenTable,
  latest: Snapshot,
  remove: () => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  await checkNoClone(open.table);
  await checkNoForeignFiles(open.table, latest, signal);
  const removeTags = await tagRemoverFor(open, latest);
  await remove();
  await removeTags();
}

async function checkNoForeignFiles({ store }: Table, latest: Snapshot, signal: AbortSignal): Promise<void> {
  const owners = ownersOf(latest);
  const root = await resolveLinks(store.uri);
  const bases = await Promise.all(latest.bases.map((base) => resolveLinks(basePathOf(base))));
  const innerBases = bases.filter((path) => `${path}/`.startsWith(`${root}/`));
  const isOwn = (key: string): boolean => {
    const mark = markOf(fileNameOf(key));
    if (mark) return owners.has(mark) || latest.usesFile(fileNameOf(key));
    return LANCE_KEY.test(key) || innerBases.some((path) => `${root}/${key}`.startsWith(`${path}/`));
  };
  for await (const { key } of store.list('', { signal })) {
    if (!key.endsWith('.lance') || isOwn(key)) continue;
    const file = labelOf(store, key);
    throw new LanceError(
      'CONFLICT',
      `The folder of ${store.uri} holds ${file}, which seems to be another dataset's data file. Nothing was deleted.`,
      { file, remedy: ["move that dataset's files elsewhere", 'delete them, if nothing uses them'] },
    );
  }
}
