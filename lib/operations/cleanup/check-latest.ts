// Keeps a cleanup from removing the versions that a damaged dataset could be recovered from.
import { type LanceError, hasCode } from '../../errors.js';
import { labelOf } from '../../storage/object-store.js';
import { fileNameOf } from '../../table/file-names.js';
import type { OpenTable } from '../../table/open.js';
import type { Snapshot } from '../../table/snapshot.js';
import { checkFiles } from '../check-files.js';
import type { CandidateFile } from './inventory.js';

/** Throws `CORRUPT` unless the files of `latest` are whole. Sizes that are in `candidates` need no request. */
export async function checkLatest(
  open: OpenTable,
  latest: Snapshot,
  candidates: readonly CandidateFile[],
): Promise<void> {
  const sizes = new Map(candidates.map(({ store, key, size }) => [labelOf(store, key), size]));
  await checkFiles(open, latest, latest.fragments, sizes).catch(async (error: unknown) => {
    // Another cleanup may have removed the files of this version, once it was no longer the latest.
    const newer = hasCode(error, 'CORRUPT') && (await open.table.existing());
    if (!newer || newer.usesFile(fileNameOf((error as LanceError).file ?? ''))) throw error;
    return checkLatest(open, newer, candidates);
  });
}
