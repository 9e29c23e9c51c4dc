import type { Semaphore } from '../async/semaphore.js';
import { LanceError, hasCode, messageOf } from '../errors.js';
import { isRecord } from '../options.js';
import type { StoreCallOptions, StoreCapabilities } from './capabilities.js';

/** @internal How a writer keeps the built-in stores' uploads inside its memory limit. */
export interface PutOptions extends StoreCallOptions {
  readonly partPermits?: Semaphore;
}

/** Bytes from `start` up to, but not including, `end`. */
export interface ByteRange {
  readonly start: number;
  readonly end: number;
}

/** What a store knows of an object without reading it. */
export interface ObjectInfo {
  readonly size: number;
  readonly modified: Date;
}

/** An object in a listing. */
export interface ListedObject extends ObjectInfo {
  readonly key: string;
  /** Changes whenever the content does. Where it is the content's MD5, as on S3, it saves a request. */
  readonly etag?: string;
}

/** Where a dataset lives. Keys are relative to its root, with `/` between their parts. */
export interface ObjectStore {
  /** Names the root in messages, so it must hold no secret. */
  readonly uri: string;
  /** Rejects with the code `NOT_FOUND` if there is no such object. A range may pass the end. */
  get(key: string, range?: ByteRange, options?: StoreCallOptions): Promise<Uint8Array>;
  head(key: string, options?: StoreCallOptions): Promise<ObjectInfo | undefined>;
  /** The objects whose keys start with `prefix`, in key order. */
  list(prefix: string, options?: StoreCallOptions): AsyncIterable<ListedObject>;
  /** Stores the whole body or nothing. */
  put(key: string, body: Uint8Array | AsyncIterable<Uint8Array>, options?: StoreCallOptions): Promise<void>;
  /**
   * Atomically stores the body unless the key exists, and says whether it did. After a rejection the
   * body may still be stored, unless the error has the property `notApplied: true`.
   */
  create(key: string, body: Uint8Array, options?: StoreCallOptions): Promise<boolean>;
  /** Keys that do not exist are no error. */
  delete(keys: string[], options?: StoreCallOptions): Promise<void>;
  /** What the store can do beyond that. A wrapper of a built-in store has none, unless it passes them on. */
  readonly capabilities?: StoreCapabilities;
}

/** A large object is uploaded in parts of this size. */
export const PART_BYTES = 8 << 20;

/** Names an object in messages. */
export function labelOf(store: Pick<ObjectStore, 'uri'>, key: string): string {
  return `${store.uri.replace(/\/$/, '')}/${key}`;
}

export function notFound(file: string, cause?: unknown): LanceError {
  return new LanceError('NOT_FOUND', `${file} does not exist.`, { file, cause });
}

/** Whatever a store threw while trying to `action` an object, as a `LanceError`. */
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

/** Whether a store has marked its error so. A custom store's error is the cause of ours. */
export function isNotApplied(error: unknown): boolean {
  const marked = (value: unknown): boolean => isRecord(value) && value.notApplied === true;
  return marked(error) || (error instanceof LanceError && marked(error.cause));
}

/** Resolves to `undefined` where `reading` finds nothing. */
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
  for await (const object of store.list(prefix, { signal })) objects.push(object);
  return objects;
}

/** A key without its last part. */
export function folderOf(key: string): string {
  return key.slice(0, Math.max(0, key.lastIndexOf('/')));
}
