// The built-in stores, by the scheme of their URLs.
import type { Backend } from './backend.js';
import { LOCAL } from './local/backend.js';
import { S3 } from './s3/backend.js';

const BACKENDS: ReadonlyMap<string, Backend> = new Map([
  ['file', LOCAL],
  ['s3', S3],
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
