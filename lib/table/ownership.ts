// Tells which files in a shared base belong to one dataset, so that its cleanup may delete them.
//
// The names of those files begin with an owner mark, which the table's metadata lists with the dataset's
// location. A dataset that is made anew at that location lacks the mark, and a copy or a clone has another
// location, so neither takes the files for its own.
import { createHash } from 'node:crypto';
import { MARK_DIGITS } from './file-names.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';

export const OWNER_PREFIX = 'lancewright.owner.';
/**
 * The most marks that a dataset lists. Writers that race to create it each bring one, and a cleanup never
 * deletes files whose mark is not listed.
 */
const MAX_MARKS = 32;

/** The owner marks that `snapshot` lists for this table's location. */
export function ownerMarksOf(snapshot: Snapshot | undefined, { store }: Table): string[] {
  return Object.entries(snapshot?.manifest.tableMetadata ?? {})
    .filter(([key, location]) => key.startsWith(OWNER_PREFIX) && location === store.uri)
    .map(([key]) => key.slice(OWNER_PREFIX.length))
    .filter((mark) => mark.length === MARK_DIGITS);
}

/** The owner mark for new files. Writers that begin on the same version choose the same mark. */
export function ownerMarkFor(latest: Snapshot | undefined, table: Table): string {
  const seed = latest?.commitId ?? table.environment.uuid();
  const fresh = createHash('sha256').update(`${table.store.uri} ${seed}`).digest('hex').slice(0, MARK_DIGITS);
  return ownerMarksOf(latest, table)[0] ?? fresh;
}

/** The entries of the table's metadata that list `marks`, and the existing marks, as this dataset's. */
export function ownerMetadataOf(
  marks: readonly string[],
  latest: Snapshot | undefined,
  table: Table,
): Record<string, string> {
  const all = [...new Set([...ownerMarksOf(latest, table), ...marks])].slice(0, MAX_MARKS);
  return Object.fromEntries(all.map((mark) => [OWNER_PREFIX + mark, table.store.uri]));
}
