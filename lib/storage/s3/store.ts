import { invalidArgument } from '../../errors.js';
import { addressOf } from '../cloud/address.js';
import { bucketStore, checkAccess } from '../cloud/store.js';
import { type BucketUrl, parseBucketUrl } from '../cloud/url.js';
import type { ObjectStore } from '../object-store.js';
import { S3Bucket } from './bucket.js';
import type { S3Access } from './client.js';
import { endpointOf } from './endpoint.js';
import { unfinishedUploads } from './unfinished.js';

/**
 * Makes a store under a prefix of an S3 bucket, without sending a request. Passing an `s3://` URL to `write` or
 * `openDataset` does the same. Without a client or a configuration, the AWS SDK's own configuration chain applies.
 * Throws `INVALID_ARGUMENT` for a malformed URL, a URL with credentials, or a directory bucket.
 *
 * @example
 * const store = s3Store('s3://bucket/events.lance', new S3Client({ region: 'eu-west-1' }));
 */
export function s3Store(url: string | URL, clientOrConfig?: S3Access): ObjectStore {
  const parsed = parseS3Url(url);
  checkAccess('s3Store', clientOrConfig);
  const bucket = new S3Bucket(clientOrConfig, parsed.authority);
  return bucketStore(bucket, parsed, (folder) => ({
    address: async () => addressOf(parsed, folder, await endpointOf(bucket.client)),
    listUploads: ({ signal } = {}) => unfinishedUploads(bucket, folder, signal),
  }));
}

/** @internal */
export function parseS3Url(url: string | URL): BucketUrl {
  const parsed = parseBucketUrl(url, {
    scheme: 's3',
    option: 's3',
    authority: /^[\w.-]+$/,
    placeholder: 'bucket',
  });
  if (/--xa?-s3$/.test(parsed.authority)) {
    throw invalidArgument(
      `${parsed.authority} is a directory bucket, which does not list its keys in order.`,
      {
        remedy: 'use a general purpose bucket',
      },
    );
  }
  return parsed;
}
