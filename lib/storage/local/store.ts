import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { link, open, readFile, readdir, rename, unlink, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { LanceError, hasCode, invalidArgument, messageOf, show } from '../../errors.js';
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
  readonly fsync?: boolean | undefined;
}

/** The prefix of files that are being written. Lance's own cleanup recognises it, and removes such leftovers. */
const TEMPORARY_PREFIX = '.tmp';

/** The codes with which file systems refuse a hard link to a file that this process has just made. Windows gives EISDIR. */
const NO_HARD_LINKS = ['EPERM', 'ENOTSUP', 'ENOSYS', 'EISDIR'];

/**
 * Makes a store in a folder of this machine, without touching the folder. Passing a path to `write` or
 * `openDataset` does the same. Commits need a file system with hard links. Throws `INVALID_ARGUMENT` for a wrong
 * path or option.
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
      await writeAtomically(disk, key, body, signal, rename);
    },
    // `create` publishes by a hard link. A rename would replace another writer's file, and opening the final name
    // exclusively would show the file half written.
    async create(key, body, { signal } = {}) {
      let mayExist = false;
      const linkIfAbsent = (from: string, to: string): Promise<void> => {
        mayExist = true;
        return link(from, to).catch((error: unknown) => {
          // A network file system can time out on a call that its server carries out.
          mayExist = ['EEXIST', 'EIO', 'ETIMEDOUT'].some((code) => hasCode(error, code));
          throw NO_HARD_LINKS.some((code) => hasCode(error, code)) ? noHardLinks(to, error) : error;
        });
      };
      return writeAtomically(disk, key, body, signal, linkIfAbsent).catch((error: unknown) => {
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
    listsInOrder: true,
    files: disk,
    listFolders: () => foldersIn(disk.root),
    stampOfFolder: (folder) => disk.changeTimeOf(folder).then(String),
    removeEmptyFolders: (folders) => disk.removeEmptyFolders(folders),
    removeUnusedRoot: (folders) => disk.removeUnusedRoot(folders),
    removeAll: () => disk.removeAll(),
  });
}

function noHardLinks(file: string, cause: unknown): LanceError {
  return new LanceError(
    'UNSUPPORTED',
    `Cannot write ${file}: its file system refuses hard links, which a commit needs.`,
    {
      file,
      cause,
      remedy: ['use a file system such as ext4, APFS or NTFS', 'for a mounted bucket, use its URL'],
    },
  );
}

export function absolutePath(path: unknown): string {
  const text = typeof path === 'object' && path !== null && 'href' in path ? path.href : path;
  if (typeof text !== 'string' || text === '' || text.includes('\0') || !text.isWellFormed()) {
    throw invalidArgument(`Expected a folder's path or file:// URL, received ${show(path)}.`);
  }
  refuseUrl(text);
  try {
    return resolve(/^file:/i.test(text) ? fileURLToPath(text) : text);
  } catch (cause) {
    throw invalidArgument(`${show(text)} is not the URL of a folder: ${messageOf(cause)}.`, { cause });
  }
}

/** Refuses a URL, whole or damaged, that would otherwise be taken for a relative path. */
function refuseUrl(text: string): void {
  // One letter before a colon is a Windows drive. The rest of the text is not shown, because it may hold a secret.
  const [start, scheme] = /^\s*(s3|gs|az|abfss|[a-z][a-z\d+.-]+(?=:[/\\])):[/\\]*/i.exec(text) ?? [];
  if (start === undefined || /^file:/i.test(text)) return;
  if (start.startsWith(`${scheme}://`))
    throw invalidArgument(`Expected a folder on this machine, received a URL that starts with ${scheme}://.`);
  throw invalidArgument(`A location that starts with ${show(start)} is neither a URL nor a plain path.`, {
    remedy: [
      /^\s/.test(start)
        ? 'remove the white space before it'
        : `start it with ${scheme}://, and do not build a URL with path.join`,
      'for a local folder of that name, put ./ before it',
    ],
  });
}

/**
 * Writes `body` under a temporary name, then calls `publish` to give it the name of `key`. Resolves to false if
 * `publish` found that name taken.
 */
async function writeAtomically(
  disk: Disk,
  key: string,
  body: Uint8Array | AsyncIterable<Uint8Array>,
  signal: AbortSignal | undefined,
  publish: (from: string, to: string) => Promise<void>,
): Promise<boolean> {
  const path = disk.pathOf(key);
  const temporary = join(dirname(path), TEMPORARY_PREFIX + randomUUID());
  const [replaced, file] = await Promise.all([
    publish === rename ? statWithoutStack(path).catch(() => undefined) : undefined,
    disk.createFile(temporary),
  ]);
  let [isPublished, isRenamed] = [true, false];
  try {
    try {
      // A file that is replaced keeps its permissions, which may be what keeps it private.
      if (replaced?.isFile()) await file.chmod(replaced.mode);
      await writeFile(file, body, { signal });
      if (disk.fsync) await file.sync();
    } finally {
      await file.close();
    }
    await publish(temporary, path).catch((error: unknown) => {
      if (!hasCode(error, 'EEXIST')) throw error;
      isPublished = false;
    });
    isRenamed = publish === rename && isPublished;
  } finally {
    if (!isRenamed) await unlink(temporary).catch(() => {});
  }
  // Sync even if the name was taken: the file may be from the caller's earlier attempt, which failed at this sync.
  await disk.syncFolder(folderOf(key));
  return isPublished;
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

/** Each commit looks for several files that are missing, for which this form of `stat` takes half the time. */
const statWithoutStack = promisify(fs.stat);

async function infoOf(path: string): Promise<ObjectInfo | undefined> {
  const stats = await orMissing(statWithoutStack(path));
  if (!stats?.isFile()) return undefined;
  return { size: stats.size, modified: stats.mtime, inode: `${stats.ino} ${stats.birthtimeMs}` };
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

/** The names of the folders in `root`. Symbolic links are included, because they may lead to folders. */
async function foldersIn(root: string): Promise<string[]> {
  const entries = await orMissing(readdir(root, { withFileTypes: true })).catch((error: unknown) => {
    throw storageError('list', root, error);
  });
  return (entries ?? []).filter((entry) => !entry.isFile()).map(({ name }) => name);
}
