import { addressOf } from '../cloud/address.js';
import { bucketStore, checkAccess } from '../cloud/store.js';
import { type BucketUrl, parseBucketUrl } from '../cloud/url.js';
import type { ObjectStore } from '../object-store.js';
import type { GcsAccess } from './access.js';
import { GcsBucket } from './bucket.js';
import { clientOf, endpointOf } from './client.js';

/**
 * Makes a store under a prefix of a Google Cloud Storage bucket, without sending a request. Passing a `gs://` URL to
 * `write` or `openDataset` does the same. Without a client or a configuration, Application Default Credentials apply.
 * Throws `INVALID_ARGUMENT` for a malformed URL, and `UNSUPPORTED` if `@google-cloud/storage` is not installed.
 *
 * @example
 * const store = gcsStore('gs://bucket/events.lance', new Storage({ keyFilename: 'key.json' }));
 */
export function gcsStore(url: string | URL, clientOrConfig?: GcsAccess): ObjectStore {
  const parsed = parseGcsUrl(url);
  checkAccess('gcsStore', clientOrConfig);
  const client = clientOf(clientOrConfig);
  return bucketStore(new GcsBucket(client, parsed.authority), parsed, (folder) => ({
    address: () => addressOf(parsed, folder, endpointOf(client)),
  }));
}

/** @internal */
export function parseGcsUrl(url: string | URL): BucketUrl {
  return parseBucketUrl(url, {
    scheme: 'gs',
    option: 'gcs',
    authority: /^\w[\w.-]*$/,
    placeholder: 'bucket',
  });
}
