// Proves which files in a shared base are one dataset's.
//
// Their names begin with a mark, which the table's metadata lists with the dataset's location. A
// dataset made anew at that location lacks the mark, and a copy or a clone lacks the location.
import { createHash } from 'node:crypto';
import { MARK_DIGITS } from './file-names.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';

export const OWNER_PREFIX = 'lancewright.owner.';
/** Writers that create a dataset together each bring a mark. Files with a further one are never freed. */
const MAX_MARKS = 32;

export function ownerMarksOf(snapshot: Snapshot | undefined, { store }: Table): string[] {
  return Object.entries(snapshot?.manifest.tableMetadata ?? {})
    .filter(([key, location]) => key.startsWith(OWNER_PREFIX) && location === store.uri)
    .map(([key]) => key.slice(OWNER_PREFIX.length))
    .filter((mark) => mark.length === MARK_DIGITS);
}

/** The mark for new files. Writers that begin on the same version choose the same. */
export function ownerMarkFor(latest: Snapshot | undefined, table: Table): string {
  const seed = latest?.commitId ?? table.environment.uuid();
  const fresh = createHash('sha256').update(`${table.store.uri} ${seed}`).digest('hex').slice(0, MARK_DIGITS);
  return ownerMarksOf(latest, table)[0] ?? fresh;
}

/** The table metadata that makes `marks` the dataset's. */
export function ownerMetadataOf(
  marks: readonly string[],
  latest: Snapshot | undefined,
  table: Table,
): Record<string, string> {
  const all = [...new Set([...ownerMarksOf(latest, table), ...marks])].slice(0, MAX_MARKS);
  return Object.fromEntries(all.map((mark) => [OWNER_PREFIX + mark, table.store.uri]));
}
