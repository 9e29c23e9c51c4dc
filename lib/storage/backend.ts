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
  /** Gives the canonical spelling of a location. Throws `INVALID_ARGUMENT` if the location is malformed. */
  normalise(location: string | URL): string;
  /** Resolves the symbolic links in a normalised location. Only a backend that has links defines it. */
  resolveLinks?(location: string): Promise<string>;
  /**
   * Gives `options` plus the endpoint and credentials that a catalog handed out in `settings`. `renew` asks the
   * catalog for new settings before the credentials expire.
   */
  withVended?(
    options: StorageOptions,
    settings: VendedSettings,
    renew: () => Promise<VendedSettings>,
  ): StorageOptions;
}
