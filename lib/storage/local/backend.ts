import { realpath } from 'node:fs/promises';
import { basename, dirname, join, sep } from 'node:path';
import type { Backend } from '../backend.js';
import { absolutePath, localStore } from './store.js';

/** The backend for paths and `file://` URLs. */
export const LOCAL: Backend = {
  open: (location, { fsync }) => localStore(location, { fsync }),
  normalise: absolutePath,
  resolveLinks: async (path) => (await withoutLinks(path)).replaceAll(sep, '/'),
};

/** Resolves the links in as much of `path` as exists. */
async function withoutLinks(path: string): Promise<string> {
  if (path === dirname(path)) return path;
  return realpath(path).catch(async () => join(await withoutLinks(dirname(path)), basename(path)));
}
