import { type ObjectStore, type StoreCallOptions, labelOf, storageError } from './object-store.js';

/** `store`, with every failure as a `LanceError` or as the reason of the call's own signal. */
export function guarded(store: ObjectStore): ObjectStore {
  const failure = (action: string, key: string, error: unknown, options: StoreCallOptions): unknown =>
    options.signal?.aborted ? options.signal.reason : storageError(action, labelOf(store, key), error);

  async function attempt<T>(
    action: string,
    key: string,
    options: StoreCallOptions,
    call: () => Promise<T>,
  ): Promise<T> {
    try {
      options.signal?.throwIfAborted();
      return await call();
    } catch (error) {
      throw failure(action, key, error, options);
    }
  }

  return {
    uri: store.uri,
    get: (key, range, options = {}) => attempt('read', key, options, () => store.get(key, range, options)),
    head: (key, options = {}) => attempt('read', key, options, () => store.head(key, options)),
    put: (key, body, options = {}) => attempt('write', key, options, () => store.put(key, body, options)),
    create: (key, body, options = {}) =>
      attempt('write', key, options, () => store.create(key, body, options)),
    delete: (keys, options = {}) =>
      attempt('delete', keys[0] ?? '', options, () => store.delete(keys, options)),
    async *list(prefix, options = {}) {
      try {
        options.signal?.throwIfAborted();
        yield* store.list(prefix, options);
      } catch (error) {
        throw failure('list', prefix, error, options);
      }
    },
  };
}
