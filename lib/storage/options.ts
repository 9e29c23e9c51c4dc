// The options that say how to reach storage, and the ways in which they are passed on.
import { types } from 'node:util';
import { type Rules, aFunction, anObject, areStrings } from '../options.js';
import type { AzureAccess } from './azure/access.js';
import type { GcsAccess } from './gcs/access.js';
import type { ObjectStore } from './object-store.js';
import type { S3Access } from './s3/client.js';

/** How to reach a dataset's files. */
export interface StorageOptions {
  /** The client for `s3://` locations, or its configuration. Default: the AWS SDK's own configuration chain. */
  readonly s3?: S3Access | undefined;
  /** The client for `gs://` locations, or its configuration. Default: Application Default Credentials. */
  readonly gcs?: GcsAccess | undefined;
  /**
   * The client for `az://` and `abfss://` locations, or its configuration. Default: the `AZURE_STORAGE_*` variables,
   * and then `DefaultAzureCredential`.
   */
  readonly azure?: AzureAccess | undefined;
  /**
   * Gives the store for a path or URL, or `undefined` to use the built-in one. It is called once for the dataset's
   * root and once for each base, on first use.
   */
  readonly storage?: ((uri: string) => ObjectStore | undefined) | undefined;
  /**
   * The folders or URLs into which a dataset's external blobs may be followed, besides its own folder and its bases.
   * Default: none.
   */
  readonly blobRoots?: readonly string[] | undefined;
}

export const storageRules: Rules<StorageOptions> = {
  s3: { ...anObject, expected: 'an S3Client or its configuration', isSecret: true },
  gcs: { ...anObject, expected: 'a Storage client or its configuration', isSecret: true },
  azure: { ...anObject, expected: 'a BlobServiceClient or its configuration', isSecret: true },
  storage: aFunction,
  blobRoots: { expected: 'an array of paths or URLs', accepts: areStrings },
};

/** The storage options that are set among `options`. */
export function storageOptionsOf(options: StorageOptions): StorageOptions {
  const isSet = ([name, value]: [string, unknown]): boolean =>
    Object.hasOwn(storageRules, name) && value !== undefined;
  return Object.fromEntries(Object.entries(options).filter(isSet));
}

export function withoutStorageOptions<Options extends StorageOptions>(
  options: Options,
): Omit<Options, keyof StorageOptions> {
  return Object.fromEntries(
    Object.entries(options).filter(([name]) => !Object.hasOwn(storageRules, name)),
  ) as Options;
}

export function hasStorageOptions(options: StorageOptions): boolean {
  return Object.keys(storageOptionsOf(options)).length > 0;
}

/** A copy of `options` for another thread. Gives `undefined` if they hold a client or a function, which cannot be sent. */
export function copyForThread(options: StorageOptions): StorageOptions | undefined {
  return isPlainData(options) ? structuredClone(options) : undefined;
}

/** Whether `value` survives a structured clone, which silently turns an instance of a class into a plain object. */
function isPlainData(value: unknown, ancestors: readonly unknown[] = []): boolean {
  if (typeof value !== 'object' || value === null)
    return typeof value !== 'function' && typeof value !== 'symbol';
  if (types.isDate(value) || ArrayBuffer.isView(value)) return true;
  const isPlain =
    Array.isArray(value) || Object.getPrototypeOf(Object.getPrototypeOf(value) ?? value) === null;
  return (
    isPlain &&
    !ancestors.includes(value) &&
    Object.values(value).every((member) => isPlainData(member, [...ancestors, value]))
  );
}

/**
 * The S3 configuration for a custom endpoint, which seldom has a host name for each bucket. It is a constant
 * because clients are cached by their configuration object.
 */
const PATH_STYLE = { forcePathStyle: true };

/** The options for a program that takes all its settings from the environment, as the command does. */
export function storageOptionsFromEnvironment(): StorageOptions {
  const { AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_S3 } = process.env;
  return (AWS_ENDPOINT_URL_S3 ?? AWS_ENDPOINT_URL) ? { s3: PATH_STYLE } : {};
}
