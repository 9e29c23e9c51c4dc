import type { StoreCallOptions, StoreCapabilities } from './capabilities.js';
import { type ObjectStore, labelOf, storageError } from './object-store.js';

/**
 * Wraps a store so that each failure is a `LanceError`, or the reason of the call's own signal.
 *
 * The methods are own properties, so that a caller can spread the store into a wrapper. A wrapper made by
 * spreading, by a Proxy or by `Object.create` does not inherit the capabilities, because lancewright would use
 * them to bypass the wrapper's methods.
 */
export class GuardedStore implements ObjectStore {
  readonly uri: string;
  readonly #inner: ObjectStore;
  readonly #capabilities: StoreCapabilities;

  constructor(inner: ObjectStore, capabilities: StoreCapabilities = {}) {
    const { listFolders, listUploads, removeAll } = capabilities;
    this.uri = inner.uri;
    this.#inner = inner;
    this.#capabilities = {
      service: this,
      ...capabilities,
      listFolders: listFolders && ((options) => this.#guard('list', '', options, () => listFolders(options))),
      listUploads: listUploads && ((options) => this.#guard('list', '', options, () => listUploads(options))),
      removeAll: removeAll && (() => this.#guard('delete', '', {}, removeAll)),
    };
  }

  get capabilities(): StoreCapabilities | undefined {
    return #capabilities in this ? this.#capabilities : undefined;
  }

  get: ObjectStore['get'] = (key, range, options = {}) =>
    this.#guard('read', key, options, () => this.#inner.get(key, range, options));
  head: ObjectStore['head'] = (key, options = {}) =>
    this.#guard('read', key, options, () => this.#inner.head(key, options));
  list: ObjectStore['list'] = (prefix, options = {}) => this.#list(prefix, options);
  put: ObjectStore['put'] = (key, body, options = {}) =>
    this.#guard('write', key, options, () => this.#inner.put(key, body, options));
  create: ObjectStore['create'] = (key, body, options = {}) =>
    this.#guard('write', key, options, () => this.#inner.create(key, body, options));
  delete: ObjectStore['delete'] = (keys, options = {}) =>
    this.#guard('delete', keys[0] ?? '', options, () => this.#inner.delete(keys, options));

  async *#list(prefix: string, options: StoreCallOptions): ReturnType<ObjectStore['list']> {
    try {
      options.signal?.throwIfAborted();
      yield* this.#inner.list(prefix, options);
    } catch (error) {
      throw this.#failure('list', prefix, error, options);
    }
  }

  async #guard<T>(
    action: string,
    key: string,
    options: StoreCallOptions | undefined,
    call: () => Promise<T>,
  ): Promise<T> {
    try {
      options?.signal?.throwIfAborted();
      return await call();
    } catch (error) {
      throw this.#failure(action, key, error, options);
    }
  }

  #failure(action: string, key: string, error: unknown, { signal }: StoreCallOptions = {}): unknown {
    return signal?.aborted ? signal.reason : storageError(action, labelOf(this, key), error);
  }
}
