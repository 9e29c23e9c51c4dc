import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ObjectStore, localStore } from '../index.js';
import { listAll } from '../storage/object-store.js';

/** Gives `work` a way to make stores that read as the real ones do, but write to a temporary folder. */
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
  const holder = async (key: string): Promise<ObjectStore> => ((await scratch.head(key)) ? scratch : real);
  return {
    ...scratch,
    uri: real.uri,
    get: async (key, range, options) => (await holder(key)).get(key, range, options),
    head: async (key, options) => (await holder(key)).head(key, options),
    async *list(prefix, options) {
      const found = await Promise.all(
        [real, scratch].map((store) => listAll(store, prefix, options?.signal)),
      );
      yield* found.flat().toSorted((a, b) => (a.key < b.key ? -1 : 1));
    },
  };
}
