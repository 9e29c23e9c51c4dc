// A log's folder, which one appender at a time holds the lock of.
import type { FileLock } from '../../binding/addon.js';
import { addon, native } from '../../binding/load.js';
import { LanceError } from '../../errors.js';
import type { LocalFiles } from '../../storage/capabilities.js';
import { localStore } from '../../storage/local/store.js';
import { type ObjectStore, listAll } from '../../storage/object-store.js';

export interface LogFolder {
  readonly store: ObjectStore;
  readonly files: LocalFiles;
  readonly lock: FileLock;
}

/** An empty file that says that a copy of the log has committed under its id. */
export const COPIED = 'copied';

const SEGMENT = /^\d{16}\.log$/;

/** Makes the folder if it is missing. `CONFLICT` if another appender has it. */
export async function lockLogFolder(path: string | URL, fsync: boolean): Promise<LogFolder> {
  const store = localStore(path, { fsync });
  const files = store.capabilities!.files!;
  await files.createFolder('');
  const lock = native(() => new (addon().FileLock)(files.pathOf('lock')));
  if (lock.isHeld) return { store, files, lock };
  const message = `The log at ${store.uri} is in use by another appender. Give each appender a folder of its own.`;
  throw new LanceError('CONFLICT', message, { file: store.uri });
}

/** A segment is a file of frames, named for the number of its first entry. */
export function segmentKey(first: number): string {
  return `${String(first).padStart(16, '0')}.log`;
}

/** The oldest first. */
export async function segmentsIn({ store }: LogFolder): Promise<{ key: string; first: number }[]> {
  const keys = (await listAll(store, '0')).map(({ key }) => key).filter((key) => SEGMENT.test(key));
  return keys.map((key) => ({ key, first: Number.parseInt(key, 10) }));
}
