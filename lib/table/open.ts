import { isRecord } from '../options.js';
import type { StoreOptions } from '../storage/backend.js';
import { normalised, storeAt } from '../storage/location.js';
import type { ObjectStore } from '../storage/object-store.js';
import { hasStorageOptions } from '../storage/options.js';
import { BasePathResolver } from './base-path-resolver.js';
import { Table } from './table.js';

/** A dataset's versions, and the stores that hold its files. */
export interface OpenTable {
  readonly table: Table;
  readonly resolver: BasePathResolver;
  /** For a new clone at a path or URL: makes a store as a later reader with the clone's storage options would. */
  readonly openUnshared?: (uri: string) => ObjectStore;
}

/**
 * Makes the stores for a dataset's location, without any request. For a clone, `source` is the original's
 * resolver: the clone shares its open stores, and its storage options unless `options` has any.
 */
export function openTable(location: unknown, options: StoreOptions, source?: BasePathResolver): OpenTable {
  const isInherited = source && !hasStorageOptions(options);
  const openUnshared = (uri: string): ObjectStore => (isInherited ? source.open(uri) : storeAt(uri, options));
  const open = (uri: string): ObjectStore => source?.openedStore(uri) ?? openUnshared(uri);
  const isUri = typeof location === 'string' || (isRecord(location) && 'href' in location);
  const store =
    isInherited && isUri ? source.open(normalised(location as string | URL)) : storeAt(location, options);
  const blobRoots = isInherited ? source.blobRoots : options.blobRoots?.map((root) => normalised(root));
  return {
    table: new Table(store),
    resolver: new BasePathResolver(store, open, blobRoots),
    ...(source && isUri && { openUnshared }),
  };
}
