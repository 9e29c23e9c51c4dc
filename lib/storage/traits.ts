// What the built-in stores tell the rest of the package beyond the ObjectStore interface.
import type { Disk } from './disk.js';
import type { ObjectStore } from './object-store.js';

export interface Traits {
  /** The same object for all stores that reach the same service in the same way. */
  readonly service: object;
  /** The store lies in this process or on its disk: calls are cheap, and `create` is known to work as it must. */
  readonly isLocal: boolean;
  /** The folder behind the store. The addon reads and writes there itself. */
  readonly disk?: Disk;
  /** The names of the folders in the root, without listing what they hold. */
  readonly folders?: (signal: AbortSignal | undefined) => Promise<string[]>;
  readonly unfinishedUploads?: (signal: AbortSignal | undefined) => Promise<UnfinishedUpload[]>;
}

/** An object that is being stored in parts, or whose writer died doing so. */
export interface UnfinishedUpload {
  readonly key: string;
  readonly started: Date;
  readonly abort: () => Promise<unknown>;
}

const traits = new WeakMap<ObjectStore, Traits>();

export function withTraits(store: ObjectStore, given: Traits): ObjectStore {
  traits.set(store, given);
  return store;
}

export function traitsOf(store: ObjectStore): Traits {
  return traits.get(store) ?? { service: store, isLocal: false };
}

/** The folder behind a store that `localStore` made. */
export function diskOf(store: ObjectStore): Disk | undefined {
  return traits.get(store)?.disk;
}
