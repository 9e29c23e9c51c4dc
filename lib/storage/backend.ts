import type { ObjectStore } from './object-store.js';
import type { StorageOptions } from './options.js';

/** Storage options, and whether a store on this machine syncs its files. */
export type StoreOptions = StorageOptions & { readonly fsync?: boolean };

/** Settings under the names of Lance's `storage_options`, as a catalog hands them out with a table. */
export type VendedSettings = Readonly<Record<string, unknown>>;

/** A built-in kind of store. `registry.ts` lists them by URL scheme. */
export interface Backend {
  /** Makes the store at a location, without touching it. */
  open(location: string | URL, options: StoreOptions): ObjectStore;
  /** Gives the one spelling of a location. `INVALID_ARGUMENT` if it is malformed. */
  normalise(location: string | URL): string;
  /** Gives a normalised location without links, for a store that has those. */
  resolveLinks?(location: string): Promise<string>;
  /** Adds the access that a catalog hands out to `options`. `renew` asks the catalog again, before credentials expire. */
  withVended?(
    options: StorageOptions,
    settings: VendedSettings,
    renew: () => Promise<VendedSettings>,
  ): StorageOptions;
}
