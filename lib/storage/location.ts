// Turns what a caller gives as a location into a store.
import { LanceError, invalidArgument, show } from '../errors.js';
import { isRecord } from '../options.js';
import type { StoreOptions } from './backend.js';
import { GuardedStore } from './guarded.js';
import { Disk } from './local/disk.js';
import { localStore } from './local/store.js';
import type { ObjectStore } from './object-store.js';
import { backendFor, schemeOf } from './registry.js';

/** Where a dataset is: a path, a `file://` or `s3://` URL, or a store rooted at the dataset. */
export type Location = string | URL | ObjectStore;

const STORE_METHODS = ['get', 'head', 'list', 'put', 'create', 'delete'];

/** The store for a location. `fsync`, if given, overrides that of a local store. */
export function storeAt(location: unknown, options: StoreOptions): ObjectStore {
  const uri = isRecord(location) && typeof location.href === 'string' ? location.href : location;
  if (typeof uri !== 'string') return adopt(location, options.fsync);
  const given = options.storage?.(uri);
  if (given !== undefined) return adopt(given, options.fsync);

  const backend = backendFor(uri);
  if (backend) return backend.open(location as string | URL, options);
  throw new LanceError(
    'UNSUPPORTED',
    `There is no built-in store for ${schemeOf(uri)}:// locations. Pass an ObjectStore, or the storage option.`,
  );
}

/** The one spelling of a path or URL, so that two of them can be compared, and one can be stored. */
export function normalised(location: string | URL): string {
  const backend = backendFor(location);
  if (backend) return backend.normalise(location);
  const scheme = schemeOf(String(location));
  const rest = String(location).slice(`${scheme}://`.length);
  if (/^[^/]*:[^/]*@|\?/.test(rest))
    throw invalidArgument(`A ${scheme}:// URL cannot hold credentials or a query. Give those to its store.`);
  return `${scheme}://${rest.replace(/\/+$/, '')}`;
}

/** A normalised location without links, and with `/` between its parts. */
export async function resolveLinks(location: string): Promise<string> {
  return (await backendFor(location)?.resolveLinks?.(location)) ?? location;
}

/**
 * The stores of the folders above a normalised location that hold it in their subfolder `name`. Only a
 * path has any, because the credentials for a URL may not reach beyond it.
 */
export async function storesAround(location: string, name: string): Promise<ObjectStore[]> {
  if (schemeOf(location) !== 'file') return [];
  const parts = (await resolveLinks(location)).split('/');
  return parts
    .flatMap((part, index) => (part === name ? localStore(`${parts.slice(0, index).join('/')}/`) : []))
    .toReversed();
}

/** Checks a store that the caller has given, and guards its calls. */
function adopt(value: unknown, fsync: boolean | undefined): ObjectStore {
  const missing = isRecord(value)
    ? STORE_METHODS.filter((name) => typeof value[name] !== 'function')
    : STORE_METHODS;
  if (!isRecord(value) || missing.length === STORE_METHODS.length) {
    // An object here may be a configuration with secrets, so it is not shown.
    const received = typeof value === 'object' && value !== null ? 'another object' : show(value);
    throw invalidArgument(`A location is a path, a URL or an ObjectStore; received ${received}.`);
  }
  if (typeof value.uri !== 'string') missing.push('uri');
  if (missing.length > 0) throw invalidArgument(`The ObjectStore lacks ${missing.join(', ')}.`);

  const store = value as unknown as ObjectStore;
  const isBuiltIn = store instanceof GuardedStore;
  const capabilities = isBuiltIn
    ? Reflect.get(GuardedStore.prototype, 'capabilities', store)
    : store.capabilities;
  const disk = capabilities?.files;
  if (!isBuiltIn || !(disk instanceof Disk))
    return new GuardedStore(store, { ...capabilities, service: capabilities?.service ?? store });
  return fsync === undefined || fsync === disk.fsync ? store : localStore(disk.root, { fsync });
}
