import { LanceError, invalidArgument, show } from '../errors.js';
import { type Rules, aFunction, anObject, isRecord } from '../options.js';
import { guarded } from './guarded.js';
import { absolutePath, localStore } from './local.js';
import type { ObjectStore } from './object-store.js';
import type { S3Access } from './s3/client.js';
import { s3Store, s3Uri } from './s3/store.js';
import { diskOf, traitsOf, withTraits } from './traits.js';

/** A dataset's place: a path, a `file://` or `s3://` URL, or a store rooted at the dataset. */
export type Location = string | URL | ObjectStore;

/** How to reach a dataset's files. */
export interface StorageOptions {
  /** For `s3://` locations. Default: the AWS SDK's own configuration chain. */
  readonly s3?: S3Access;
  /**
   * Gives the store for a path or URL, or `undefined` to leave it to lancewright. It is asked once,
   * on first use, for the root and for each base.
   */
  readonly storage?: (uri: string) => ObjectStore | undefined;
}

export const storageRules: Rules<StorageOptions> = {
  s3: { ...anObject, expected: 'an S3Client or its configuration', isSecret: true },
  storage: aFunction,
};

const STORE_METHODS = ['get', 'head', 'list', 'put', 'create', 'delete'];

/** The store for a location. `fsync`, if given, overrides that of a local store. */
export function storeAt(
  location: unknown,
  options: StorageOptions & { readonly fsync?: boolean },
): ObjectStore {
  const uri = isRecord(location) && typeof location.href === 'string' ? location.href : location;
  if (typeof uri !== 'string') return adopt(location, options.fsync);
  const given = options.storage?.(uri);
  if (given !== undefined) return adopt(given, options.fsync);

  const scheme = schemeOf(uri);
  if (scheme === 'file') return localStore(uri, { fsync: options.fsync });
  if (scheme === 's3') return s3Store(location as string | URL, options.s3);
  throw new LanceError(
    'UNSUPPORTED',
    `There is no built-in store for ${scheme}:// locations. Pass an ObjectStore, or the storage option.`,
  );
}

/** The one spelling of a path or URL, so that two of them can be compared, and one can be stored. */
export function normalised(location: string | URL): string {
  const text = String(location);
  const scheme = schemeOf(text);
  if (scheme === 'file') return absolutePath(location);
  if (scheme === 's3') return s3Uri(location);
  const rest = text.slice(`${scheme}://`.length);
  if (/^[^/]*:[^/]*@|\?/.test(rest))
    throw invalidArgument(`A ${scheme}:// URL cannot hold credentials or a query. Give those to its store.`);
  return `${scheme}://${rest.replace(/\/+$/, '')}`;
}

export function schemeOf(uri: string): string {
  // One letter before a colon is a Windows drive.
  return /^([a-z][a-z\d+.-]+):\/\//i.exec(uri)?.[1]?.toLowerCase() ?? 'file';
}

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
  const disk = diskOf(store);
  if (!disk) return withTraits(guarded(store), traitsOf(store));
  return fsync === undefined || fsync === disk.fsync ? store : localStore(disk.root, { fsync });
}
