import { randomUUID } from 'node:crypto';
import { GuardedStore } from './guarded.js';
import { type ObjectStore, labelOf, notFound } from './object-store.js';

/**
 * Makes an empty store that keeps one dataset in this thread's memory, for tests and scratch work.
 *
 * @example
 * const store = memoryStore();
 * await write(store, rows);
 * const dataset = await openDataset(store);
 */
export function memoryStore(): ObjectStore {
  const objects = new Map<string, { bytes: Uint8Array; modified: Date }>();
  const uri = `memory://${randomUUID()}`;
  const save = (key: string, bytes: Uint8Array): void =>
    void objects.set(key, { bytes, modified: new Date() });

  const methods: ObjectStore = {
    uri,
    async get(key, range) {
      const object = objects.get(key);
      if (!object) throw notFound(labelOf({ uri }, key));
      return new Uint8Array(object.bytes.subarray(range?.start, range?.end));
    },
    async head(key) {
      const object = objects.get(key);
      return object && { size: object.bytes.length, modified: object.modified };
    },
    async *list(prefix) {
      const found = [...objects].filter(([key]) => key.startsWith(prefix));
      for (const [key, { bytes, modified }] of found.toSorted(([a], [b]) => (a < b ? -1 : 1))) {
        yield { key, size: bytes.length, modified };
      }
    },
    async put(key, body, options) {
      const parts = [];
      for await (const part of ArrayBuffer.isView(body) ? [body] : body) parts.push(new Uint8Array(part));
      options?.signal?.throwIfAborted();
      save(key, parts.length === 1 ? parts[0]! : Buffer.concat(parts));
    },
    async create(key, body) {
      if (objects.has(key)) return false;
      save(key, new Uint8Array(body));
      return true;
    },
    async delete(keys) {
      for (const key of keys) objects.delete(key);
    },
  };
  return new GuardedStore(methods, { isLocal: true, listsInOrder: true });
}
