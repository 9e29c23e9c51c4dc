// A manifest names no blob file, so their sizes come from listings.
import { inParallel } from '../../async/semaphore.js';
import { concurrencyOf } from '../../storage/capabilities.js';
import { listAll } from '../../storage/object-store.js';
import { allFieldsOf, isBlob } from '../../table/fields.js';
import { blobFolderOf } from '../../table/file-names.js';
import type { ScanPlan } from '../scan.js';

/** For each fragment, the size of the blob files of those data files that hold a blob among `fields`. */
export async function blobBytesOf({
  resolver,
  basePaths,
  fragments,
  fields,
  signal,
}: Omit<ScanPlan, 'outputs'>): Promise<number[]> {
  const ids = new Set(allFieldsOf(fields).flatMap((field) => (isBlob(field) ? field.id : [])));
  if (ids.size === 0) return fragments.map(() => 0);
  return inParallel(fragments, concurrencyOf(resolver.root), async ({ files }) => {
    let bytes = 0;
    for (const file of (files ?? []).filter((one) => one.fields?.some((id) => ids.has(id)))) {
      const { store, key } = resolver.ofDataFile(basePaths, file);
      for (const { size } of await listAll(store, blobFolderOf(key), signal)) bytes += size;
    }
    return bytes;
  });
}
