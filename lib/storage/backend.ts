import type { ObjectStore } from './object-store.js';
import type { StorageOptions } from './options.js';

/** Storage options, and whether a store on this machine syncs its files. */
export type StoreOptions = StorageOptions & { readonly fsync?: boolean };

/** Settings under the names of Lance's `storage_options`, as a catalog hands them out with a table. */
export type VendedSettings = Readonly<Record<string, unknown>>;

/** A built-in kind of store. `registry.ts` lists them by URL scheme. */
export interface Backend {
  /** The storage option that takes its client and credentials, if it needs any. */
  readonly option?: keyof StorageOptions;
  /** Makes the store at a location, without touching it. */
  open(location: string | URL, options: StoreOptions): ObjectStore;
  /** Gives the canonical spelling of a location. Throws `INVALID_ARGUMENT` if the location is malformed. */
  normalise(location: string | URL): string;
  /** Respells a location from a manifest that `normalise` would refuse from a caller, but that has one meaning. */
  respellStored?(location: string): string;
  /** Whether the percent escapes in its URLs stand for the characters that they encode. */
  readonly decodesEscapes?: boolean;
  /** Resolves the symbolic links or other aliases in a normalised location. Only a backend that has any defines it. */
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
