// Finds out how to export to a path of this machine. Renaming a file into place, as a store does, would
// replace a pipe, a device or a link instead of writing to it.
import { createWriteStream } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import type { Writable } from 'node:stream';
import type { ObjectStore } from '../object-store.js';
import { localStore } from './store.js';

export type OutputPath =
  | { readonly kind: 'file' | 'folder' }
  | { readonly kind: 'stream'; readonly open: () => Writable }
  /** `put` stores at the link's target, whatever key it is given. */
  | { readonly kind: 'link'; readonly put: ObjectStore['put'] };

/** Finds out whether `path` is a file, a folder, a stream or a link. A path that does not exist counts as a file. */
export async function inspectOutput(path: string): Promise<OutputPath> {
  const existing = await stat(path).catch(() => undefined);
  if (!existing) return { kind: 'file' };
  if (existing.isDirectory()) return { kind: 'folder' };
  if (!existing.isFile() || /^\/dev\/(std|fd\/)/.test(path))
    return { kind: 'stream', open: () => createWriteStream(path, { flags: 'a' }) };
  const real = await realpath(path);
  if (real === resolve(path)) return { kind: 'file' };
  return {
    kind: 'link',
    put: (_, body, options) => localStore(dirname(real)).put(basename(real), body, options),
  };
}
