// Keeps a cleanup from removing the versions that a damaged dataset could be recovered from.
import { inParallel } from '../../async/semaphore.js';
import { type LanceError, corrupt, hasCode } from '../../errors.js';
import { PARALLEL_FILES, readDeletedRows } from '../../fragments/deletions.js';
import { labelOf } from '../../storage/object-store.js';
import { fileNameOf } from '../../table/file-names.js';
import type { Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import type { OpenTable } from '../../table/open.js';
import { checkMounted } from '../../table/target-bases.js';
import type { ObjectRef } from '../../table/base-path-resolver.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { CandidateFile } from './inventory.js';

/**
 * Throws `CORRUPT` unless each data file of `latest` has its recorded size, and each deletion file is whole.
 * Sizes that are in `candidates` need no request.
 */
export async function checkLatest(
  open: OpenTable,
  latest: Snapshot,
  candidates: readonly CandidateFile[],
): Promise<void> {
  const { table, resolver } = open;
  const sizes = new Map(candidates.map(({ store, key, size }) => [labelOf(store, key), size]));

  async function refuse({ store, key }: ObjectRef, problem: string): Promise<never> {
    const error = resolver.withBaseName(corrupt(labelOf(store, key), problem)) as LanceError;
    throw await table.withLastGoodVersion(error, latest.version, (other) => other.usesFile(fileNameOf(key)));
  }

  async function checkFragment(fragment: Fragment): Promise<void> {
    for (const file of fragment.files) {
      const { store, key } = resolver.ofDataFile(latest, file);
      const size = sizes.get(labelOf(store, key)) ?? (await store.head(key))?.size;
      if (size === undefined) await checkMounted(resolver.dataDirWithId(latest, file.baseId), () => true);
      if (size === undefined)
        await refuse({ store, key }, `version ${latest.version} needs it, but it is missing`);
      if (size !== (toNumber(file.fileSizeBytes) || size))
        await refuse({ store, key }, `it has ${size} bytes, not ${toNumber(file.fileSizeBytes)}`);
    }
    const { id, deletionFile } = fragment;
    if (!deletionFile) return;
    await readDeletedRows(resolver, latest, fragment).catch((error: unknown) => {
      if (!hasCode(error, 'NOT_FOUND')) throw error;
      return refuse(
        resolver.ofDeletionFile(latest, id, deletionFile),
        `version ${latest.version} needs it, but it is missing`,
      );
    });
  }

  await inParallel(latest.fragments, PARALLEL_FILES, checkFragment).catch(async (error: unknown) => {
    // Another cleanup may have removed the files of this version, once it was no longer the latest.
    const newer = hasCode(error, 'CORRUPT') && (await table.existing());
    if (!newer || newer.usesFile(fileNameOf((error as LanceError).file ?? ''))) throw error;
    return checkLatest(open, newer, candidates);
  });
}
