// Checks that a version's files are there, before a cleanup or a restore relies on that version.
import { inParallel } from '../async/semaphore.js';
import { type LanceError, corrupt, hasCode } from '../errors.js';
import { readDeletedRows } from '../fragments/deletions.js';
import { concurrencyOf } from '../storage/capabilities.js';
import { labelOf } from '../storage/object-store.js';
import { fileNameOf } from '../table/file-names.js';
import type { Fragment } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import type { OpenTable } from '../table/open.js';
import { checkMounted } from '../table/target-bases.js';
import type { ObjectRef } from '../table/base-path-resolver.js';
import type { Snapshot } from '../table/snapshot.js';

/**
 * Throws `CORRUPT` unless each data file of these fragments of `snapshot` has its recorded size, and each
 * deletion file is whole. `sizes` has those that are known already, by the files' labels.
 */
export async function checkFiles(
  { table, resolver }: OpenTable,
  snapshot: Snapshot,
  fragments: readonly Fragment[],
  sizes: ReadonlyMap<string, number> = new Map(),
): Promise<void> {
  // A cached copy would say nothing of the file in the store.
  const uncached = resolver.withReads({ ...resolver.reads, cache: undefined });

  async function refuse({ store, key }: ObjectRef, problem: string): Promise<never> {
    const error = resolver.withBaseName(corrupt(labelOf(store, key), problem)) as LanceError;
    throw await table.withLastGoodVersion(error, snapshot.version, (other) =>
      other.usesFile(fileNameOf(key)),
    );
  }

  async function checkFragment(fragment: Fragment): Promise<void> {
    for (const file of fragment.files) {
      const { store, key } = resolver.ofDataFile(snapshot, file);
      const size = sizes.get(labelOf(store, key)) ?? (await store.head(key))?.size;
      if (size === undefined) await checkMounted(resolver.dataDirWithId(snapshot, file.baseId), () => true);
      if (size === undefined)
        await refuse({ store, key }, `version ${snapshot.version} needs it, but it is missing`);
      if (size !== (toNumber(file.fileSizeBytes) || size))
        await refuse({ store, key }, `it has ${size} bytes, not ${toNumber(file.fileSizeBytes)}`);
    }
    const { id, deletionFile } = fragment;
    if (!deletionFile) return;
    await readDeletedRows(uncached, snapshot, fragment).catch((error: unknown) => {
      if (!hasCode(error, 'NOT_FOUND')) throw error;
      return refuse(
        resolver.ofDeletionFile(snapshot, id, deletionFile),
        `version ${snapshot.version} needs it, but it is missing`,
      );
    });
  }

  await inParallel(fragments, concurrencyOf(resolver.root), checkFragment);
}
