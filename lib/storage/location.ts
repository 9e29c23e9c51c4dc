// Turns what a caller gives as a location into a store.
import { LanceError, invalidArgument, show } from '../errors.js';
import { isRecord } from '../options.js';
import { option, phrase } from '../wording.js';
import type { StoreOptions } from './backend.js';
import type { ListableFolder } from './capabilities.js';
import { escapePercents, unescaped } from './cloud/url.js';
import { GuardedStore } from './guarded.js';
import { Disk } from './local/disk.js';
import { localStore } from './local/store.js';
import type { ObjectStore } from './object-store.js';
import { backendFor, schemeOf } from './registry.js';

/** Where a dataset is: a path; a `file://`, `s3://`, `gs://`, `az://` or `abfss://` URL; or a store rooted there. */
export type Location = string | URL | ObjectStore;

const STORE_METHODS = ['get', 'head', 'list', 'put', 'create', 'delete'];

/**
 * Gives the guarded store for a location, without touching it. `fsync`, if given, overrides that of a local store.
 */
export function storeAt(location: unknown, options: StoreOptions): ObjectStore {
  const uri = isRecord(location) && typeof location.href === 'string' ? location.href : location;
  if (typeof uri !== 'string') return guardStore(location, options.fsync);
  const given = options.storage?.(uri);
  if (given !== undefined) return guardStore(given, options.fsync);

  const backend = backendFor(uri);
  if (backend) return backend.open(location as string | URL, options);
  throw new LanceError('UNSUPPORTED', `There is no built-in store for ${schemeOf(uri)}:// locations.`, {
    remedy: phrase`pass an ObjectStore, or ${option('storage', { text: 'the storage option' })}`,
  });
}

/** The canonical spelling of a path or URL, fit for comparing two locations and for storing one in a manifest. */
export function normalised(location: string | URL): string {
  const backend = backendFor(location);
  if (backend) return backend.normalise(location);
  const scheme = schemeOf(String(location));
  const rest = String(location).slice(`${scheme}://`.length);
  if (/^[^/]*:[^/]*@|\?/.test(rest))
    throw invalidArgument(`A ${scheme}:// URL cannot hold credentials or a query.`, {
      remedy: 'give those to its store',
    });
  return `${scheme}://${rest.replace(/\/+$/, '')}`;
}

/** Like {@link normalised}, for a location that a manifest holds. */
export function normalisedStored(location: string): string {
  return normalised(backendFor(location)?.respellStored?.(location) ?? location);
}

/**
 * Resolves the symbolic links and percent escapes in a normalised location, and gives it with `/` between its parts.
 * The result is for comparing places.
 */
export async function resolveLinks(location: string): Promise<string> {
  return literalName((await backendFor(location)?.resolveLinks?.(location)) ?? location);
}

/**
 * The location of the folder whose name is exactly `name`. Files for import and export are named literally, since a
 * Hive partition's folder has percent escapes in its name, while a location's escapes are decoded.
 */
export function locationOfName(name: string): string {
  return backendFor(name)?.decodesEscapes ? escapePercents(name) : name;
}

/** The reverse of {@link locationOfName}. */
export function literalName(location: string): string {
  return backendFor(location)?.decodesEscapes ? unescaped(location) : location;
}

/**
 * Gives the folder `location` and each folder above it, the nearest first. In a cloud they are listed with the client
 * of `store`, which is the location's. A caller's own kind of store gives none.
 */
export async function enclosingFolders(location: string, store: ObjectStore): Promise<ListableFolder[]> {
  if (schemeOf(location) !== 'file') return (await store.capabilities?.enclosingFolders?.()) ?? [];
  const parts = (await resolveLinks(location)).split('/');
  return parts.map((_, last) => localStore(`${parts.slice(0, last + 1).join('/')}/`)).toReversed();
}

/** Checks that a caller's `value` is an `ObjectStore`, and wraps it in a {@link GuardedStore}. */
function guardStore(value: unknown, fsync: boolean | undefined): ObjectStore {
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
  // A Proxy of a built-in store may forward `capabilities` without meaning to, so the class's own getter is asked,
  // which knows the real store. A wrapper that has the property itself passes them on by intent.
  const isBuiltIn = store instanceof GuardedStore && !Object.hasOwn(store, 'capabilities');
  const capabilities = isBuiltIn
    ? Reflect.get(GuardedStore.prototype, 'capabilities', store)
    : store.capabilities;
  const disk = capabilities?.files;
  if (!isBuiltIn || !(disk instanceof Disk))
    return new GuardedStore(store, { ...capabilities, service: capabilities?.service ?? store });
  return fsync === undefined || fsync === disk.fsync ? store : localStore(disk.root, { fsync });
}

/** Whether an absolute path or URL lies in one of the folders `roots`, and no link or `..` leads it out of them. */
export async function liesWithin(roots: readonly string[], location: string): Promise<boolean> {
  // A server may resolve `..` in a URL, also where it is percent-encoded or follows a backslash.
  if (schemeOf(location) !== 'file' && /(\/|\\|%2f|%5c)(\.|%2e){2}($|\/|\\|%2f|%5c)/i.test(location))
    return false;
  // Two spellings of a URL may be two places, so only paths are resolved.
  const asFolder = async (path: string): Promise<string> =>
    (schemeOf(path) === 'file' ? await resolveLinks(path) : path).replace(/\/?$/, '/');
  const [real, ...folders] = await Promise.all([location, ...roots].map(asFolder));
  return folders.some((folder) => real!.startsWith(folder));
}
