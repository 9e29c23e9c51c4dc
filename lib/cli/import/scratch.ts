// Stores for `import --dry-run`, which runs a real import without changing the dataset.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ObjectStore, localStore } from '../../index.js';
import { listAll } from '../../storage/index.js';

/**
 * Calls `work` with a function that makes a copy-on-write view of a store. Such a view reads through to the
 * real store, and writes to a temporary folder that is removed when `work` ends.
 */
export async function withScratchCopies<T>(
  work: (copyOf: (real: ObjectStore) => ObjectStore) => Promise<T>,
): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'lancewright-'));
  let count = 0;
  try {
    return await work((real) => overlay(real, localStore(join(folder, String(count++)), { fsync: false })));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

function overlay(real: ObjectStore, scratch: ObjectStore): ObjectStore {
  const storeWith = async (key: string): Promise<ObjectStore> => ((await scratch.head(key)) ? scratch : real);
  return {
    ...scratch,
    uri: real.uri,
    get: async (key, range, options) => (await storeWith(key)).get(key, range, options),
    head: async (key, options) => (await storeWith(key)).head(key, options),
    async *list(prefix, options) {
      const found = await Promise.all(
        [real, scratch].map((store) => listAll(store, prefix, options?.signal)),
      );
      yield* found.flat().toSorted((a, b) => (a.key < b.key ? -1 : 1));
    },
  };
}
