// Tells a dataset from its copies, even from one that has the same path or URL on another machine.
//
// A copy has every byte of its original, so no content can tell the two apart. But its files have other inodes and
// creation times, and its objects were stored at another time. The instance file is never changed, and exists only
// to have those. An image of a whole disk keeps even them, and is therefore the same instance as its original.
import { createHash } from 'node:crypto';
import type { Stats } from 'node:fs';
import { stat } from 'node:fs/promises';
import { endpointOf, identityOf } from './identity.js';
import { orMissing } from './local/disk.js';
import { type ObjectStore, labelOf, notFound } from './object-store.js';
import { schemeOf } from './registry.js';

const INSTANCE_FILE = '_lancewright_instance';
const CONTENT = Buffer.from(
  'lancewright tells this dataset from its copies by this file. Do not change it.\n',
);

/**
 * The instance of the dataset in `store`: a digest of its location, and of what its instance file does not share with
 * a copy. `undefined` if the dataset has no instance file yet, or if the store does not say which service it reaches.
 */
export async function instanceOf(store: ObjectStore): Promise<string | undefined> {
  const location = await identityOf(store);
  return location === undefined ? undefined : instanceAt(store, location);
}

/** Like {@link instanceOf}, but creates the instance file if it is missing. */
export async function ensureInstance(store: ObjectStore): Promise<string | undefined> {
  const location = await identityOf(store);
  if (location === undefined) return undefined;
  const existing = await instanceAt(store, location);
  if (existing) return existing;
  await store.create(INSTANCE_FILE, CONTENT);
  const created = await instanceAt(store, location);
  if (!created) throw notFound(labelOf(store, INSTANCE_FILE));
  return created;
}

/** The device of a local folder, or the endpoint of a service. `undefined` if a store does not say. */
export type Volume = number | string | undefined;

export async function volumeOf(store: ObjectStore, folder = ''): Promise<Volume> {
  return (await statsOfFolder(store, folder))?.dev ?? endpointOf(store);
}

/**
 * Whether a folder lies on a dataset's `volume`. Every image of the dataset then has its own copy of the folder. Any
 * other folder may be one that an image shares with its original.
 */
export async function liesOn(volume: Volume, store: ObjectStore, folder = ''): Promise<boolean> {
  return volume !== undefined && volume === (await volumeOf(store, folder));
}

async function instanceAt(store: ObjectStore, location: string): Promise<string | undefined> {
  const file = await store.head(INSTANCE_FILE);
  if (!file) return undefined;
  // A copy that is made of hard links has the same files, in other folders.
  const folder = await statsOfFolder(store, '');
  const traits = [file.inode ?? file.modified.getTime(), folder?.ino, location];
  return createHash('sha256').update(traits.join(' ')).digest('hex').slice(0, 16);
}

async function statsOfFolder(store: ObjectStore, folder: string): Promise<Stats | undefined> {
  return schemeOf(store.uri) === 'file' ? orMissing(stat(labelOf(store, folder))) : undefined;
}
