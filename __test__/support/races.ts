import { randomUUID } from 'node:crypto';
import { localStore } from 'lancewright';
import { writerSettings } from '../../dist/ingest/options.js';
import { PROCESS } from '../../dist/table/environment.js';
import { openTable } from '../../dist/table/open.js';
import { Table } from '../../dist/table/table.js';
import { contextOf } from '../../dist/transaction/context.js';
import { OpenWriter } from '../../dist/writer/open-writer.js';

export const DAY = 86_400_000;

/** A writer as another process would have it, on a machine whose clock is `aheadMs` ahead. */
export function writerElsewhere(location, aheadMs = 0, options = {}) {
  const { table, resolver } = openTable(location, { fsync: false, ...options });
  const environment = { ...PROCESS, now: () => Date.now() + aheadMs };
  return new OpenWriter(
    contextOf({ table: new Table(table.store, environment), resolver }, writerSettings(options)),
  );
}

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

/** The dataset at `path` in a store that fails every call while `state.isDown`. */
export function flaky(path: string) {
  const [inner, state] = [localStore(path, { fsync: false }), { isDown: false }];
  const check = () => {
    if (state.isDown) throw new Error('the store is down');
  };
  const calls = ['get', 'head', 'put', 'create', 'delete'].map((name) => [
    name,
    async (...args) => (check(), inner[name](...args)),
  ]);
  return {
    state,
    store: { uri: path, ...Object.fromEntries(calls), list: (prefix) => (check(), inner.list(prefix)) },
  };
}
