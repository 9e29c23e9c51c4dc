// Tells a dataset from its copies, even from one that has the same path or URL on another machine.
//
// A copy has every byte of its original, so no content can tell the two apart. But its files have other inodes and
// creation times, and its objects were stored at another time. The instance file is never changed, and exists only
// to have those.
import { createHash } from 'node:crypto';
import { stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { identityOf } from './identity.js';
import { orMissing } from './local/disk.js';
import { type ObjectStore, labelOf, notFound } from './object-store.js';
import { schemeOf } from './registry.js';

const INSTANCE_FILE = '_lancewright_instance';
const CONTENT = Buffer.from(
  'lancewright tells this dataset from its copies by this file. Do not change it.\n',
);

/** One stored dataset, as opposed to its copies. */
export interface Instance {
  /** A digest of the dataset's location and of what its instance file does not share with a copy. */
  readonly id: string;
  /** For a dataset in a local folder, a digest of this machine's host name. For any other dataset, `-`. */
  readonly host: string;
}

/**
 * The instance of the dataset in `store`. `undefined` if the dataset has no instance file yet, or if the store does
 * not say which service it reaches.
 */
export async function instanceOf(store: ObjectStore): Promise<Instance | undefined> {
  const location = await identityOf(store);
  const file = location === undefined ? undefined : await store.head(INSTANCE_FILE);
  if (!file) return undefined;
  const origin = file.inode ?? file.modified.getTime();
  if (!isFolder(store.uri)) return { id: digestOf(`${origin} ${location}`), host: '-' };
  // A copy that is made of hard links has the same files, in other folders.
  const folder = await orMissing(stat(store.uri));
  return { id: digestOf(`${origin} ${folder?.ino} ${location}`), host: digestOf(hostname()) };
}

/** Like {@link instanceOf}, but creates the instance file if it is missing. */
export async function ensureInstance(store: ObjectStore): Promise<Instance | undefined> {
  const existing = await instanceOf(store);
  if (existing || (await identityOf(store)) === undefined) return existing;
  await store.create(INSTANCE_FILE, CONTENT);
  const created = await instanceOf(store);
  if (!created) throw notFound(labelOf(store, INSTANCE_FILE));
  return created;
}

/**
 * The name under which an instance owns files and tags at `location`. An image of a disk keeps even its inodes, so
 * outside this machine's folders the name includes the host.
 */
export function nameIn(location: string, { id, host }: Instance): string {
  return isFolder(location) ? id : `${id} ${host}`;
}

function isFolder(location: string): boolean {
  return schemeOf(location) === 'file';
}

function digestOf(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 16);
}
