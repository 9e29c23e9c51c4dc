import { randomUUID } from 'node:crypto';
import { type FileHandle, mkdir, open, opendir, rename, rm, rmdir, stat } from 'node:fs/promises';
import { dirname, join, sep } from 'node:path';
import { hasCode, invalidArgument, show } from '../../errors.js';
import type { LocalFiles } from '../capabilities.js';
import { storageError } from '../object-store.js';

/**
 * The root folder of a local store. It maps keys to paths, creates and removes folders, and makes their entries
 * durable.
 */
export class Disk implements LocalFiles {
  /** The folders whose entries in their parents are known to be synced, all the way up. */
  readonly #durable = new Set<string>();
  /** The outermost of the root and its ancestors that this object created, if it created any. */
  #created: string | undefined;

  constructor(
    readonly root: string,
    readonly fsync: boolean,
  ) {}

  /** Gives the absolute path of a key. Throws `INVALID_ARGUMENT` for a key that would lead out of the root. */
  pathOf(key: string): string {
    const parts = key.split('/');
    if (parts.some((part) => part === '..' || part.includes(sep) || part.includes('\0'))) {
      throw invalidArgument(`The key ${show(key)} does not name a file inside ${this.root}.`);
    }
    return join(this.root, ...parts);
  }

  createFolder(folder: string): Promise<void> {
    return this.#createAt(this.pathOf(folder));
  }

  async #createAt(folder: string): Promise<void> {
    const created = await mkdir(folder, { recursive: true }).catch((error: unknown) => {
      throw storageError('create', folder, error);
    });
    if (created === undefined) return;
    this.#durable.delete(folder);
    if (created.length <= (this.#created ?? this.root).length) this.#created = created;
  }

  /**
   * The time in nanoseconds at which an entry was last added to `folder` or removed from it; 0 if it does not
   * exist.
   */
  changeTimeOf(folder: string): Promise<bigint> {
    return stat(this.pathOf(folder), { bigint: true }).then(
      ({ ctimeNs }) => ctimeNs,
      () => 0n,
    );
  }

  /** Whether the root is missing, or has no entry. */
  async isEmpty(): Promise<boolean> {
    try {
      const folder = await opendir(this.root, { bufferSize: 1 });
      return (await folder.read().finally(() => folder.close())) === null;
    } catch (error) {
      if (hasCode(error, 'ENOENT') || hasCode(error, 'ENOTDIR')) return true;
      throw storageError('list', this.root, error);
    }
  }

  /** Opens a new file, and makes its folder if that is missing. */
  async createFile(path: string): Promise<FileHandle> {
    try {
      return await open(path, 'wx');
    } catch (error) {
      if (!hasCode(error, 'ENOENT')) throw error;
      await this.#createAt(dirname(path));
      return open(path, 'wx');
    }
  }

  syncFolder(folder: string): Promise<void> {
    return this.#syncAt(this.pathOf(folder));
  }

  /** Makes the names in a folder durable, and those of the folders that lead to it. */
  async #syncAt(folder: string): Promise<void> {
    if (!this.fsync) return;
    const folders = [folder];
    // Another process may have made these folders and not yet synced them.
    const outermost = this.#created ?? this.root;
    for (
      let at = folder;
      at.length >= outermost.length && at !== dirname(at) && !this.#durable.has(at);
      at = dirname(at)
    ) {
      folders.push(dirname(at));
    }
    await Promise.all(folders.map((path) => syncDirectory(path, path.length >= this.root.length)));
    for (const path of folders.slice(0, -1)) this.#durable.add(path);
  }

  async removeEmptyFolders(folders: readonly string[]): Promise<void> {
    for (const folder of folders) await rmdir(this.pathOf(folder)).catch(() => {});
  }

  /** Removes the root with all that it holds. It renames the root first, which hides all its files at once. */
  async removeAll(): Promise<void> {
    const aside = join(dirname(this.root), `.dropped-${randomUUID()}`);
    await orMissing(rename(this.root, aside));
    await this.#syncAt(dirname(this.root));
    await rm(aside, { recursive: true, force: true });
  }

  /**
   * If this object created the root, removes `subfolders`, the root and the ancestors that it created, where
   * empty.
   */
  async removeUnusedRoot(subfolders: readonly string[]): Promise<void> {
    if (this.#created === undefined) return;
    const folders = subfolders.map((name) => join(this.root, name));
    for (let at = this.root; at.length >= this.#created.length; at = dirname(at)) folders.push(at);
    // `rmdir` fails on a folder in which another writer has put something since, and that folder must stay.
    for (const folder of folders) await rmdir(folder).catch(() => {});
    this.#durable.clear();
  }
}

async function syncDirectory(path: string, isInsideRoot: boolean): Promise<void> {
  // Windows cannot open a folder; NTFS journals names by itself.
  if (process.platform === 'win32') return;
  try {
    const handle = await open(path, 'r');
    await handle.sync().finally(() => handle.close());
  } catch (error) {
    // Some file systems cannot sync a folder, and one above the dataset may not be readable.
    if (hasCode(error, 'EINVAL') || hasCode(error, 'ENOTSUP') || (!isInsideRoot && hasCode(error, 'EACCES')))
      return;
    throw storageError('sync', path, error);
  }
}

/** Awaits a call of `node:fs`, and gives `undefined` if the file or folder does not exist. */
export async function orMissing<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasCode(error, 'ENOENT') || hasCode(error, 'ENOTDIR')) return undefined;
    throw error;
  }
}
