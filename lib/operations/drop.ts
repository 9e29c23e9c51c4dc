// Deletes a whole dataset, unless another dataset has files in its folder.
import { LanceError } from '../errors.js';
import { resolveLinks } from '../storage/location.js';
import { labelOf } from '../storage/object-store.js';
import { basePathOf } from '../table/bases.js';
import { fileNameOf, markOf } from '../table/file-names.js';
import { BRANCHES } from '../table/layout.js';
import type { OpenTable } from '../table/open.js';
import { ownersOf } from '../table/ownership.js';
import { refsIn } from '../table/refs.js';
import type { Snapshot } from '../table/snapshot.js';
import type { Table } from '../table/table.js';
import { checkNoClone, tagRemoverFor } from './clone.js';

/** Matches the keys of data files and manifests. Any other file in the folder goes with the dataset. */
const DATASET_FILE = /\.lance$|(^|\/)_versions\/\d+\.manifest$/;
/** Matches the keys of those files that a dataset, or one of its branches, has below its own root. */
const OWN_KEY = /^((data|_versions)\/[^/]+$|_indices\/[\da-f-]{36}\/|_mem_wal\/)/;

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

async function checkNoForeignFiles(table: Table, latest: Snapshot, signal: AbortSignal): Promise<void> {
  const { store } = table;
  const owners = ownersOf(latest);
  const root = await resolveLinks(store.uri);
  const roots = ['', ...(await refsIn(table, BRANCHES)).map(({ name }) => `tree/${name}/`)];
  const bases = await Promise.all(latest.bases.map((base) => resolveLinks(basePathOf(base))));
  const innerBases = bases.filter((path) => `${path}/`.startsWith(`${root}/`));
  const isOwn = (key: string): boolean => {
    const mark = markOf(fileNameOf(key));
    if (mark) return owners.has(mark) || latest.usesFile(fileNameOf(key));
    if (roots.some((folder) => key.startsWith(folder) && OWN_KEY.test(key.slice(folder.length)))) return true;
    return key.endsWith('.lance') && innerBases.some((path) => `${root}/${key}`.startsWith(`${path}/`));
  };
  for await (const { key } of store.list('', { signal })) {
    if (!DATASET_FILE.test(key) || isOwn(key)) continue;
    const file = labelOf(store, key);
    throw new LanceError(
      'CONFLICT',
      `The folder of ${store.uri} holds ${file}, which seems to be another dataset's. Nothing was deleted.`,
      { file, remedy: ["move that dataset's files elsewhere", 'delete them, if nothing uses them'] },
    );
  }
}
