// What a store can do beyond the six methods that every store has.

/** The last argument of every method of a store. */
export interface StoreCallOptions {
  /** Asks the store to stop the call. The call should then reject. */
  readonly signal?: AbortSignal | undefined;
}

/** Optional abilities of a store. lancewright works without any of them, and uses each where it is declared. */
export interface StoreCapabilities {
  /**
   * An object that is the same for all stores that reach one service with the same credentials. Those stores share
   * the last known version of each dataset, and the check that `create` is conditional. Default: the store itself.
   */
  readonly service?: object | undefined;
  /**
   * Whether the objects lie in this process or on this machine. Set it only if calls are cheap, `create` is known
   * to be conditional, and no request is still under way once its call has returned.
   */
  readonly isLocal?: boolean | undefined;
  /** Whether `list` is certain to give keys in ascending order. Otherwise that is checked on the first keys of each listing. */
  readonly listsInOrder?: boolean | undefined;
  /**
   * How many requests one operation may have in flight, such as the size of the client's connection pool. Reads of
   * data files are also bounded in bytes. Default 16.
   */
  readonly concurrentRequests?: number | undefined;
  /**
   * @internal Whether the service refuses a write to the unused `key` on a condition that cannot hold. If it does
   * not, the key may exist afterwards.
   */
  readonly checksConditions?: ((key: string) => Promise<boolean>) | undefined;
  /** @internal Finds which folder of which service a store in a cloud is. Its URL alone says neither for certain. */
  readonly address?: (() => Promise<CloudAddress>) | undefined;
  /** @internal Gives this folder of a bucket and each folder above it, the nearest first. */
  readonly enclosingFolders?: (() => Promise<ListableFolder[]>) | undefined;
  /**
   * Access to the objects as files of this machine. Data files are then read and written directly, without `get`
   * and `put`.
   */
  readonly files?: LocalFiles | undefined;
  /** Gives the names of the folders in the root, without listing what they hold. */
  readonly listFolders?: ((options?: StoreCallOptions) => Promise<string[]>) | undefined;
  /** Gives the uploads below the root that were never finished, so that a cleanup can abort them. */
  readonly listUploads?: ((options?: StoreCallOptions) => Promise<UnfinishedUpload[]>) | undefined;
  /**
   * Gives a text that changes whenever an object is added to this folder or removed from it. A busy writer then
   * finds the latest version without listing. Declare it if `list` reads the whole folder before it gives the
   * first key.
   */
  readonly stampOfFolder?: ((folder: string) => Promise<string>) | undefined;
  /** Removes each of these folders that is empty, for a store in which folders outlast their objects. */
  readonly removeEmptyFolders?: ((folders: readonly string[]) => Promise<void>) | undefined;
  /**
   * Undoes the folders of a failed first write. If this store created its root folder, it removes these subfolders
   * and then the root, each only if it is empty.
   */
  readonly removeUnusedRoot?: ((folders: readonly string[]) => Promise<void>) | undefined;
  /** Removes every object atomically, so that no reader finds only some of them. */
  readonly removeAll?: (() => Promise<void>) | undefined;
}

/** The part of a store that tells what a folder holds. */
export interface ListableFolder {
  readonly uri: string;
  list(prefix: string): AsyncIterable<{ readonly key: string }>;
}

/** @internal Where a store in a cloud keeps its objects. */
export interface CloudAddress {
  /** The folder's URL, in the one spelling that every Lance client reads as that folder. */
  readonly url: string;
  /** Tells the service or account from others, which may have buckets of the same names. */
  readonly endpoint: string;
}

/**
 * How to reach a store's objects as files. A folder is a key without its last part, with or without a final `/`,
 * and `''` is the root.
 */
export interface LocalFiles {
  /** Whether a file must reach the disk before it counts as stored. */
  readonly fsync: boolean;
  /** Gives the absolute path of a key or a folder. */
  pathOf(key: string): string;
  /** Creates a folder and its parents, unless they exist. */
  createFolder(folder: string): Promise<void>;
  /** Makes the names of a folder's files durable, if `fsync` is set. */
  syncFolder(folder: string): Promise<void>;
  /** Whether the root is missing or empty, as it is when its disk is not mounted. */
  isEmpty(): Promise<boolean>;
}

/** An object that is being stored in parts, or whose writer died doing so. */
export interface UnfinishedUpload {
  /** The key that the object would have. */
  readonly key: string;
  /** When the upload began. */
  readonly started: Date;
  /** Discards the parts that have been stored. */
  readonly abort: () => Promise<unknown>;
}

const DEFAULT_CONCURRENT_REQUESTS = 16;

/** How many requests one operation may have in flight to a store. It is at least 1, whatever the store declares. */
export function concurrencyOf(store: { readonly capabilities?: StoreCapabilities }): number {
  const declared = store.capabilities?.concurrentRequests ?? DEFAULT_CONCURRENT_REQUESTS;
  return declared >= 1 ? Math.floor(declared) : 1;
}

/** The key under which to cache what is known about a store's service: its `service` capability, or the store. */
export function serviceOf(store: { readonly capabilities?: StoreCapabilities }): object {
  return store.capabilities?.service ?? store;
}
