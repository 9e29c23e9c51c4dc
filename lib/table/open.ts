import { type StorageOptions, storeAt } from '../storage/location.js';
import { Places } from './places.js';
import { Table } from './table.js';

/** A dataset's versions, and the stores that hold its files. */
export interface OpenTable {
  readonly table: Table;
  readonly places: Places;
}

/** Touches no store yet. */
export function openTable(
  location: unknown,
  options: StorageOptions & { readonly fsync?: boolean },
): OpenTable {
  const store = storeAt(location, options);
  return { table: new Table(store), places: new Places(store, (uri) => storeAt(uri, options)) };
}
