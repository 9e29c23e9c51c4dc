// Finds local files to import. Unlike a store's listing, this follows symbolic links and recognises pipes.
import { readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { storageError } from '../object-store.js';
import { orMissing } from './disk.js';

/**
 * Gives a file's size, the time of its last change in epoch milliseconds, and a tag that every write or replacement
 * changes. A pipe or a device has no size. Gives `undefined` if `path` is a folder or does not exist.
 */
export async function statInput(
  path: string,
): Promise<{ size: number | undefined; modified: number; etag: string } | undefined> {
  const stats = await orMissing(stat(path)).catch((error: unknown) => {
    throw storageError('read', path, error);
  });
  if (!stats || stats.isDirectory()) return undefined;
  // A writer can set the time of modification back, but not `ctime`.
  const etag = `${stats.mtimeMs} ${stats.ctimeMs}`;
  return { size: stats.isFile() ? stats.size : undefined, modified: Math.floor(stats.mtimeMs), etag };
}

/**
 * Yields the relative path of every entry but folders, down to `depth` levels, without entering hidden folders. A
 * folder that cannot be read is an error, where glob libraries would skip it. `above` holds the real paths of the
 * folders being walked, which stops cycles of links.
 */
export async function* walk(
  folder: string,
  depth: number,
  above: readonly string[] = [],
): AsyncGenerator<string> {
  let real, entries;
  try {
    real = await orMissing(realpath(folder));
    if (real === undefined || above.includes(real)) return;
    entries = await orMissing(readdir(folder, { withFileTypes: true }));
  } catch (error) {
    throw storageError('list', folder, error);
  }
  for (const entry of entries ?? []) {
    if (!entry.isDirectory()) yield entry.name;
    if (entry.isFile() || depth === 1 || entry.name.startsWith('.')) continue;
    for await (const key of walk(join(folder, entry.name), depth - 1, [...above, real]))
      yield `${entry.name}/${key}`;
  }
}

/** Whether `path` is a folder that exists, and holds nothing but hidden entries and markers such as `_SUCCESS`. */
export async function isEmptyFolder(path: string): Promise<boolean> {
  const names = await readdir(path).catch(() => undefined);
  return names?.every((name) => /^[._][^=]*$/.test(name)) ?? false;
}
