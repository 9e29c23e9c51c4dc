import { randomUUID } from 'node:crypto';
import { link, open, readFile, readdir, rename, stat, unlink, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { hasCode, invalidArgument, messageOf, show } from '../../errors.js';
import { aBoolean, checkOptions } from '../../options.js';
import { GuardedStore } from '../guarded.js';
import {
  type ByteRange,
  type ListedObject,
  type ObjectInfo,
  type ObjectStore,
  folderOf,
  notApplied,
  storageError,
} from '../object-store.js';
import { Disk, orMissing } from './disk.js';

/** Options of {@link localStore}. */
export interface LocalStoreOptions {
  /** Whether files and folders reach the disk before a call resolves. Default true. */
  readonly fsync?: boolean;
}

/** Upstream's cleanup knows files of this prefix as leftovers. */
const TEMPORARY_PREFIX = '.tmp';

/**
 * A store in a folder of this machine. Passing a path to `write` or `openDataset` makes one.
 * Commits need a file system with hard links.
 */
export function localStore(path: string | URL, options?: LocalStoreOptions): ObjectStore {
  const { fsync = true } = checkOptions('localStore', options, { fsync: aBoolean });
  const disk = new Disk(absolutePath(path), fsync);
  const methods: ObjectStore = {
    uri: disk.root,
    get: (key, range) => (range ? readRange(disk.pathOf(key), range) : readFile(disk.pathOf(key))),
    head: (key) => infoOf(disk.pathOf(key)),
    list: (prefix) => list(disk, prefix),
    async put(key, body, { signal } = {}) {
      await publish(disk, key, body, signal, rename);
    },
    // A rename would replace a rival's file, and opening the name itself would show it half written.
    async create(key, body, { signal } = {}) {
      let mayExist = false;
      const linking = (from: string, to: string): Promise<void> => {
        mayExist = true;
        return link(from, to).catch((error: unknown) => {
          // A network file system can time out on a call that its server carries out.
          mayExist = ['EEXIST', 'EIO', 'ETIMEDOUT'].some((code) => hasCode(error, code));
          throw error;
        });
      };
      return publish(disk, key, body, signal, linking).catch((error: unknown) => {
        throw mayExist ? error : notApplied(storageError('write', disk.pathOf(key), error));
      });
    },
    async delete(keys) {
      for (const key of keys) await orMissing(unlink(disk.pathOf(key)));
    },
  };
  return new GuardedStore(methods, {
    service: disk,
    isLocal: true,
    files: disk,
    listFolders: () => foldersIn(disk.root),
    stampOfFolder: (folder) => disk.changeTimeOf(folder).then(String),
    removeEmptyFolders: (folders) => disk.removeEmptyFolders(folders),
    removeUnusedRoot: (folders) => disk.removeUnusedRoot(folders),
    removeAll: () => disk.removeAll(),
  });
}

export function absolutePath(path: unknown): string {
  const text = typeof path === 'object' && path !== null && 'href' in path ? path.href : path;
  if (typeof text !== 'string' || text === '' || text.includes('\0') || !text.isWellFormed()) {
    throw invalidArgument(`Expected a folder's path or file:// URL, received ${show(path)}.`);
  }
  try {
    return resolve(/^file:/i.test(text) ? fileURLToPath(text) : text);
  } catch (cause) {
    throw invalidArgument(`${show(text)} is not the URL of a folder: ${messageOf(cause)}.`, { cause });
  }
}

/** Writes under a temporary name, then gives the file its real one. False if that was taken. */
async function publish(
  disk: Disk,
  key: string,
  body: Uint8Array | AsyncIterable<Uint8Array>,
  signal: AbortSignal | undefined,
  name: (from: string, to: string) => Promise<void>,
): Promise<boolean> {
  const path = disk.pathOf(key);
  const temporary = join(dirname(path), TEMPORARY_PREFIX + randomUUID());
  const [replaced, file] = await Promise.all([
    name === rename ? stat(path).catch(() => undefined) : undefined,
    disk.createFile(temporary),
  ]);
  let [isOurs, isGone] = [true, false];
  try {
    try {
      // A file that is replaced keeps its permissions, which may be what keeps it private.
      if (replaced?.isFile()) await file.chmod(replaced.mode);
      await writeFile(file, body, { signal });
      if (disk.fsync) await file.sync();
    } finally {
      await file.close();
    }
    await name(temporary, path).catch((error: unknown) => {
      if (!hasCode(error, 'EEXIST')) throw error;
      isOurs = false;
    });
    isGone = name === rename && isOurs;
  } finally {
    if (!isGone) await unlink(temporary).catch(() => {});
  }
  // Also when the name was taken: it may be the caller's own, from a try that failed right here.
  await disk.syncFolder(folderOf(key));
  return isOurs;
}

async function readRange(path: string, { start, end }: ByteRange): Promise<Uint8Array> {
  const file = await open(path, 'r');
  try {
    const bytes = new Uint8Array(Math.max(0, Math.min(end, (await file.stat()).size) - start));
    let filled = 0;
    while (filled < bytes.length) {
      const { bytesRead } = await file.read(bytes, filled, bytes.length - filled, start + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return bytes.subarray(0, filled);
  } finally {
    await file.close();
  }
}

async function infoOf(path: string): Promise<ObjectInfo | undefined> {
  const stats = await orMissing(stat(path));
  return stats?.isFile() ? { size: stats.size, modified: stats.mtime } : undefined;
}

async function* list(disk: Disk, prefix: string): AsyncGenerator<ListedObject> {
  const folder = prefix.slice(0, prefix.lastIndexOf('/') + 1);
  const entries = (await orMissing(readdir(disk.pathOf(folder), { withFileTypes: true }))) ?? [];
  const keys = entries.map((entry) => folder + entry.name + (entry.isDirectory() ? '/' : ''));
  for (const key of keys.filter((found) => found.startsWith(prefix)).toSorted()) {
    if (key.endsWith('/')) {
      yield* list(disk, key);
    } else {
      const info = await infoOf(disk.pathOf(key));
      if (info) yield { key, ...info };
    }
  }
}

/** A link may lead to a folder. */
async function foldersIn(root: string): Promise<string[]> {
  const entries = await orMissing(readdir(root, { withFileTypes: true })).catch((error: unknown) => {
    throw storageError('list', root, error);
  });
  return (entries ?? []).filter((entry) => !entry.isFile()).map(({ name }) => name);
}
