import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ObjectStore, localStore } from '../index.js';

/** Runs `work` on a store that reads as `real` does, but writes to a temporary folder. */
export async function onScratchCopy<T>(
  real: ObjectStore,
  work: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'lancewright-'));
  const scratch = localStore(folder, { fsync: false });
  const holder = async (key: string): Promise<ObjectStore> => ((await scratch.head(key)) ? scratch : real);
  try {
    return await work({
      ...scratch,
      uri: real.uri,
      get: async (key, range, options) => (await holder(key)).get(key, range, options),
      head: async (key, options) => (await holder(key)).head(key, options),
      async *list(prefix, options) {
        const found = [];
        for (const store of [real, scratch])
          for await (const object of store.list(prefix, options)) found.push(object);
        yield* found.toSorted((a, b) => (a.key < b.key ? -1 : 1));
      },
    });
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
