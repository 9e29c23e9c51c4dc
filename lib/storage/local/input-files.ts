// Finds local files to import. Unlike a store's listing, this follows symbolic links and recognises pipes.
import { lstat, readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { LanceError } from '../../errors.js';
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

/** The error for an entry of a folder that cannot be opened under its listed name; `undefined` if it can, or is gone. */
export async function whyUnopenable(path: string): Promise<LanceError | undefined> {
  const exists = (look: typeof stat | typeof lstat): Promise<boolean> =>
    look(path).then(
      () => true,
      () => false,
    );
  if (await exists(stat)) return undefined;
  if (await exists(lstat))
    return new LanceError('NOT_FOUND', `${path} is a link to nothing.`, {
      file: path,
      remedy: 'repair or remove it',
    });
  // Node gives this character for each byte of a name that it cannot decode.
  if (!path.includes('\uFFFD')) return undefined;
  return new LanceError('UNSUPPORTED', `The name of ${path} is not UTF-8.`, {
    file: path,
    remedy: 'rename it',
  });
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
    const unopenable = entry.isDirectory() && (await whyUnopenable(join(folder, entry.name)));
    if (unopenable) throw unopenable;
    for await (const key of walk(join(folder, entry.name), depth - 1, [...above, real]))
      yield `${entry.name}/${key}`;
  }
}

/** Whether `path` is a folder that exists, and holds nothing but hidden entries and markers such as `_SUCCESS`. */
export async function isEmptyFolder(path: string): Promise<boolean> {
  const names = await readdir(path).catch(() => undefined);
  return names?.every((name) => /^[._][^=]*$/.test(name)) ?? false;
}
