import { randomUUID } from 'node:crypto';
import { type FileHandle, mkdir, open, opendir, rename, rm, rmdir, stat } from 'node:fs/promises';
import { dirname, join, sep } from 'node:path';
import { hasCode, invalidArgument, show } from '../../errors.js';
import type { LocalFiles } from '../capabilities.js';
import { storageError } from '../object-store.js';

/** A dataset's folder on this machine, and how to make what is in it durable. */
export class Disk implements LocalFiles {
  /** Folders whose own entries, and those of their parents, are known to be on the disk. */
  readonly #durable = new Set<string>();
  /** The outermost folder that this process made. */
  #created: string | undefined;

  constructor(
    readonly root: string,
    readonly fsync: boolean,
  ) {}

  /** Refuses a key that would lead out of the root. */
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

  /** When a file was last added to the folder with this key, or removed; 0 if there is no such folder. */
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

  /** Renames the root first, which hides all its files at once. */
  async removeAll(): Promise<void> {
    const aside = join(dirname(this.root), `.dropped-${randomUUID()}`);
    await orMissing(rename(this.root, aside));
    await this.#syncAt(dirname(this.root));
    await rm(aside, { recursive: true, force: true });
  }

  /** Removes the folders of a dataset that this process began and that came to nothing. */
  async removeUnusedRoot(subfolders: readonly string[]): Promise<void> {
    if (this.#created === undefined) return;
    const folders = subfolders.map((name) => join(this.root, name));
    for (let at = this.root; at.length >= this.#created.length; at = dirname(at)) folders.push(at);
    // Whatever another writer has put there since makes this fail, as it should.
    for (const folder of folders) await rmdir(folder).catch(() => {});
    this.#durable.clear();
  }
}

async function syncDirectory(path: string, isOurs: boolean): Promise<void> {
  // Windows cannot open a folder; NTFS journals names by itself.
  if (process.platform === 'win32') return;
  try {
    const handle = await open(path, 'r');
    await handle.sync().finally(() => handle.close());
  } catch (error) {
    // Some file systems cannot sync a folder, and one above the dataset may not be readable.
    if (hasCode(error, 'EINVAL') || hasCode(error, 'ENOTSUP') || (!isOurs && hasCode(error, 'EACCES')))
      return;
    throw storageError('sync', path, error);
  }
}

/** Resolves to `undefined` where a call finds no such file or folder. */
export async function orMissing<T>(call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (hasCode(error, 'ENOENT') || hasCode(error, 'ENOTDIR')) return undefined;
    throw error;
  }
}
