// Tells which files in a shared base belong to one dataset, so that its cleanup may delete them.
//
// The names of those files begin with an owner mark, which the table's metadata lists with the dataset's
// location. A dataset that is made anew at that location lacks the mark, and a copy or a clone has another
// location, so neither takes the files for its own. In a cloud the location includes the account or endpoint.
// A mark that is listed with a cloud's URL alone could be any account's, so it is no dataset's.
import { createHash } from 'node:crypto';
import { identityOf } from '../storage/identity.js';
import { MARK_DIGITS } from './file-names.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';

export const OWNER_PREFIX = 'lancewright.owner.';
/**
 * The most marks that a dataset lists. Writers that race to create it each bring one, and a cleanup never
 * deletes files whose mark is not listed.
 */
const MAX_MARKS = 32;

/** The owner marks that `snapshot` lists for `owner`, which is what {@link identityOf} gives for a dataset's store. */
export function ownerMarksOf(snapshot: Snapshot | undefined, owner: string | undefined): string[] {
  return Object.entries(snapshot?.manifest.tableMetadata ?? {})
    .filter(([key, listed]) => key.startsWith(OWNER_PREFIX) && listed === owner)
    .map(([key]) => key.slice(OWNER_PREFIX.length))
    .filter((mark) => mark.length === MARK_DIGITS);
}

/** The owner mark for new files. Writers that begin on the same version of one dataset choose the same mark. */
export async function ownerMarkFor(latest: Snapshot | undefined, table: Table): Promise<string> {
  const owner = await identityOf(table.store);
  const seed = latest?.commitId ?? table.environment.uuid();
  const fresh = createHash('sha256').update(`${owner} ${seed}`).digest('hex').slice(0, MARK_DIGITS);
  return ownerMarksOf(latest, owner)[0] ?? fresh;
}

/**
 * The entries of the table's metadata that list `marks`, and the existing marks, as this dataset's. A mark that is
 * listed for another owner, as that of a staged write may be, stays that owner's.
 */
export async function ownerMetadataOf(
  marks: readonly string[],
  latest: Snapshot | undefined,
  table: Table,
): Promise<Record<string, string>> {
  const owner = marks.length > 0 ? await identityOf(table.store) : undefined;
  if (owner === undefined) return {};
  const unlisted = marks.filter((mark) => latest?.manifest.tableMetadata[OWNER_PREFIX + mark] === undefined);
  const all = [...new Set([...ownerMarksOf(latest, owner), ...unlisted])].slice(0, MAX_MARKS);
  return Object.fromEntries(all.map((mark) => [OWNER_PREFIX + mark, owner]));
}
