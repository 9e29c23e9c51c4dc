// The built-in stores, by the scheme of their URLs.
import { type Phrase, option, phrase } from '../wording.js';
import { AZURE } from './azure/backend.js';
import type { Backend } from './backend.js';
import { GCS } from './gcs/backend.js';
import { LOCAL } from './local/backend.js';
import { S3 } from './s3/backend.js';

const BACKENDS: ReadonlyMap<string, Backend> = new Map([
  ['file', LOCAL],
  ['s3', S3],
  ['gs', GCS],
  ['az', AZURE],
  ['abfss', AZURE],
]);

/** The built-in backend for a path or URL; `undefined` for a scheme that needs a store from the caller. */
export function backendFor(location: string | URL): Backend | undefined {
  return BACKENDS.get(schemeOf(String(location)));
}

/** A URL's scheme in lower case, and `'file'` for a path. */
export function schemeOf(uri: string): string {
  // One letter before a colon is a Windows drive.
  return /^([a-z][a-z\d+.-]+):\/\//i.exec(uri)?.[1]?.toLowerCase() ?? 'file';
}

/**
 * Whether a URL has a user and password, or the query of a signed URL. A `?` alone may be part of a glob, and what an
 * `abfss://` URL has before its `@` is a container.
 */
export function holdsCredentials(url: string): boolean {
  const hasUser = /^(?!abfss:\/\/[\w$-]+@[^/@]*(\/|$))[a-z\d]+:\/\/[^/]*@/i.test(url);
  const isSigned = /\?(.*&)?(sig|[\w-]*(signature|token|secret))=/i.test(url);
  return hasUser || (isSigned && schemeOf(url) !== 'file');
}

/** Says where the credentials for a URL belong. */
export function remedyForCredentials(url: string): Phrase {
  const name = backendFor(url)?.option ?? 'storage';
  return phrase`pass them in ${option(name, { text: `the ${name} option` })}`;
}
