import type { Semaphore } from '../async/semaphore.js';
import { LanceError, hasCode, messageOf } from '../errors.js';
import { isRecord } from '../options.js';
import type { StoreCallOptions, StoreCapabilities } from './capabilities.js';

/** @internal The options of `put` that only the built-in stores know. */
export interface PutOptions extends StoreCallOptions {
  /** Limits the parts of multipart uploads in flight, which keeps a writer inside its memory limit. */
  readonly partPermits?: Semaphore;
}

/** @internal The options of `get` that only the built-in stores know. */
export interface GetOptions extends StoreCallOptions {
  /** The `etag` that the object must still have. The read fails if it has another. */
  readonly ifMatch?: string;
}

/** @internal The options of `list` that only the built-in stores know. */
export interface ListOptions extends StoreCallOptions {
  /** Whether the caller will read the listing to its end, so that a small first page would only add a request. */
  readonly readsAll?: boolean;
}

/** A range of an object's bytes, from `start` up to but not including `end`. */
export interface ByteRange {
  /** The offset of the first byte, from 0. */
  readonly start: number;
  /** The offset after the last byte. It may lie past the end of the object. */
  readonly end: number;
}

/** What a store knows of an object without reading it. */
export interface ObjectInfo {
  /** The object's size in bytes. */
  readonly size: number;
  /** When the object was last written. */
  readonly modified: Date;
  /** A text that changes whenever the content does. Without it, the size and the time tell versions apart. */
  readonly etag?: string | undefined;
  /** @internal A file's inode number and creation time. A copy of the file has others, even if it keeps `modified`. */
  readonly inode?: string | undefined;
}

/** An object in a listing. */
export interface ListedObject extends ObjectInfo {
  /** The object's key, relative to the root of the store. */
  readonly key: string;
}

/** The storage that holds a dataset. Keys are relative to the store's root, with `/` between their parts. */
export interface ObjectStore {
  /** The path or URL of the store's root. Messages show it, so it must hold no secret. */
  readonly uri: string;
  /**
   * Reads an object, or a range of it. A range may reach past the end. Rejects with the code `NOT_FOUND` if there
   * is no such object.
   */
  get(key: string, range?: ByteRange, options?: StoreCallOptions): Promise<Uint8Array>;
  /** Gives an object's size and time, or `undefined` if there is no such object. */
  head(key: string, options?: StoreCallOptions): Promise<ObjectInfo | undefined>;
  /** Lists the objects whose keys start with `prefix`, in key order. */
  list(prefix: string, options?: StoreCallOptions): AsyncIterable<ListedObject>;
  /** Stores the whole body or nothing. It replaces an object that has this key. */
  put(key: string, body: Uint8Array | AsyncIterable<Uint8Array>, options?: StoreCallOptions): Promise<void>;
  /**
   * Atomically stores the body unless the key exists, and says whether it did. After a rejection the
   * body may still be stored, unless the error has the property `notApplied: true`.
   */
  create(key: string, body: Uint8Array, options?: StoreCallOptions): Promise<boolean>;
  /** Deletes the objects with these keys. A key that does not exist is no error. */
  delete(keys: string[], options?: StoreCallOptions): Promise<void>;
  /**
   * The store's optional abilities. A wrapper of a built-in store has none, unless it passes them on as its own
   * property.
   */
  readonly capabilities?: StoreCapabilities | undefined;
}

/** A large object is uploaded in parts of this size. */
export const PART_BYTES = 8 << 20;

/** The path or URL of an object, as messages show it. */
export function labelOf(store: Pick<ObjectStore, 'uri'>, key: string): string {
  return `${store.uri.replace(/\/$/, '')}/${key}`;
}

export function notFound(file: string, cause?: unknown): LanceError {
  return new LanceError('NOT_FOUND', `${file} does not exist.`, { file, cause });
}

/** Converts what a store threw to a `LanceError`. `action` is a verb for the message, such as `'read'`. */
export function storageError(action: string, file: string, cause: unknown): LanceError {
  if (cause instanceof LanceError) return cause;
  if (action === 'read' && (hasCode(cause, 'NOT_FOUND') || hasCode(cause, 'ENOENT')))
    return notFound(file, cause);
  return new LanceError('STORAGE', `Cannot ${action} ${file}: ${messageOf(cause)}.`, { file, cause });
}

/** Marks the error of a `create` that has not taken effect, and never will. */
export function notApplied<Failure extends object>(error: Failure): Failure {
  return Object.assign(error, { notApplied: true });
}

/**
 * Whether an error has the mark of {@link notApplied}. A caller's store marks its own error, which is our `cause`.
 */
export function isNotApplied(error: unknown): boolean {
  const marked = (value: unknown): boolean => isRecord(value) && value.notApplied === true;
  return marked(error) || (error instanceof LanceError && marked(error.cause));
}

/** Awaits `reading`, and gives `undefined` if that rejects with `NOT_FOUND`. */
export async function ifFound<T>(reading: Promise<T>): Promise<T | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (hasCode(error, 'NOT_FOUND')) return undefined;
    throw error;
  }
}

/** Deletes objects that may lie in several stores, with one call to each. */
export async function deleteObjects(
  objects: readonly { readonly store: ObjectStore; readonly key: string }[],
  options?: StoreCallOptions,
): Promise<void> {
  const deletions = [...new Set(objects.map(({ store }) => store))].map((store) =>
    store.delete(
      objects.flatMap((object) => (object.store === store ? object.key : [])),
      options,
    ),
  );
  for (const deletion of await Promise.allSettled(deletions))
    if (deletion.status === 'rejected') throw deletion.reason;
}

export async function listAll(
  store: ObjectStore,
  prefix: string,
  signal?: AbortSignal,
): Promise<ListedObject[]> {
  const objects = [];
  const options: ListOptions = { signal, readsAll: true };
  for await (const object of store.list(prefix, options)) objects.push(object);
  return objects;
}

/** The folder of a key, without a final `/`; `''` for a key in the root. */
export function folderOf(key: string): string {
  return key.slice(0, Math.max(0, key.lastIndexOf('/')));
}
