import { randomUUID } from 'node:crypto';
import { localStore } from 'lancewright';

/**
 * The dataset at `path` as another process sees it, which stalls once while `rival` runs: by
 * default just before it creates a manifest, else before the first call of `method` on such a key.
 */
export function stalling(path: string, rival: () => unknown, method = 'create', keys = /^_versions/) {
  const store = localStore(path, { fsync: false });
  let hasRun = false;
  return {
    ...store,
    uri: `stalling://${randomUUID()}`,
    async [method](key, ...rest) {
      if (!hasRun && keys.test(String(key))) {
        hasRun = true;
        await rival();
      }
      return store[method](key, ...rest);
    },
  };
}
