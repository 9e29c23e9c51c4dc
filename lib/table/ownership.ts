// Tells which files in a shared base belong to one dataset, so that its cleanup may delete them.
//
// The names of those files begin with an owner mark, which the table's metadata lists with the dataset's instance.
// A dataset that is made anew at the same location lacks the mark, and a copy or a clone is another instance, so
// neither takes the files for its own. A mark that is listed with a location alone could be any copy's, so it is no
// dataset's.
import { createHash } from 'node:crypto';
import { ensureInstance } from '../storage/instance.js';
import { MARK_DIGITS } from './file-names.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';

export const OWNER_PREFIX = 'lancewright.owner.';
/**
 * The most marks that a dataset lists as its own. Writers that race to create it each bring one, and a cleanup
 * never deletes files whose mark is not listed.
 */
const MAX_MARKS = 32;

/** The owner of each mark that `snapshot` lists, by mark. */
export function ownersOf(snapshot: Snapshot | undefined): Map<string, string> {
  const entries = Object.entries(snapshot?.manifest.tableMetadata ?? {})
    .filter(([key]) => key.startsWith(OWNER_PREFIX) && key.length === OWNER_PREFIX.length + MARK_DIGITS)
    .map(([key, owner]) => [key.slice(OWNER_PREFIX.length), owner] as const);
  return new Map(entries);
}

/** The marks among `owners` that prove a file to be this instance's. */
export function ownMarksOf(instance: string | undefined, owners: ReadonlyMap<string, string>): string[] {
  return instance ? [...owners].flatMap(([mark, owner]) => (owner === ownerOf(instance) ? mark : [])) : [];
}

/** The owner mark for new files in bases. Writers that begin on the same version of one dataset choose the same mark. */
export async function ownerMarkFor(latest: Snapshot | undefined, table: Table): Promise<string> {
  const instance = latest && (await ensureInstance(table.store));
  const seed =
    instance && latest.commitId ? `${ownerOf(instance)} ${latest.commitId}` : table.environment.uuid();
  const fresh = createHash('sha256').update(seed).digest('hex').slice(0, MARK_DIGITS);
  return ownMarksOf(instance, ownersOf(latest))[0] ?? fresh;
}

/**
 * The entries of the table's metadata that list `marks` as this dataset's. A mark that is listed for another owner,
 * as that of a staged write may be, stays that owner's.
 */
export async function ownerMetadataOf(
  marks: readonly string[],
  latest: Snapshot | undefined,
  table: Table,
): Promise<Record<string, string>> {
  const owners = ownersOf(latest);
  const unlisted = [...new Set(marks)].filter((mark) => !owners.has(mark));
  const instance = unlisted.length > 0 ? await ensureInstance(table.store) : undefined;
  if (!instance) return {};
  const owner = ownerOf(instance);
  const room = MAX_MARKS - ownMarksOf(instance, owners).length;
  return Object.fromEntries(unlisted.slice(0, Math.max(0, room)).map((mark) => [OWNER_PREFIX + mark, owner]));
}

function ownerOf(instance: string): string {
  return `v2 ${instance}`;
}
