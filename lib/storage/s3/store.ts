import type { Readable } from 'node:stream';
import type { ListObjectsV2CommandInput, ListObjectsV2CommandOutput } from '@aws-sdk/client-s3';
import { invalidArgument, show } from '../../errors.js';
import { anObject, checkValue } from '../../options.js';
import { method, option, phrase } from '../../wording.js';
import { GuardedStore } from '../guarded.js';
import {
  type ByteRange,
  type GetOptions,
  type ListOptions,
  type ObjectStore,
  type PutOptions,
  ifFound,
  labelOf,
} from '../object-store.js';
import { type S3Access, bucketClientOf, clientOf, sdk, socketsOf } from './client.js';
import { deleter } from './delete.js';
import { type RequestContext, request, statusOf } from './request.js';
import { unfinishedUploads } from './unfinished.js';
import { upload } from './upload.js';

/**
 * The size of a listing's first page. It is small because the newest manifest sorts first, and is often all that
 * is needed.
 */
const FIRST_PAGE_KEYS = 16;

/** The size to assume for the deadline of reading an object whose size is unknown. */
const TYPICAL_OBJECT_BYTES = 4 << 20;

const S3_OPTION = option('s3', { text: 'the s3 option' });

/**
 * Makes a store under a prefix of an S3 bucket, without sending a request. Passing an `s3://` URL to `write` or
 * `openDataset` does the same. Without a client or a configuration, the AWS SDK's own configuration chain applies.
 * Throws `INVALID_ARGUMENT` for a malformed URL, a URL with credentials, or a directory bucket.
 *
 * @example
 * const store = s3Store('s3://bucket/events.lance', new S3Client({ region: 'eu-west-1' }));
 */
export function s3Store(url: string | URL, clientOrConfig?: S3Access): ObjectStore {
  const { Bucket, prefix } = parseS3Url(url);
  if (clientOrConfig !== undefined)
    checkValue(phrase`${method('s3Store')}'s client or configuration`, clientOrConfig, {
      ...anObject,
      isSecret: true,
    });
  const client = bucketClientOf(clientOrConfig, Bucket);
  const uri = s3Uri(url);
  const deleteKeys = deleter(client, { Bucket, prefix });
  const objectOf = (key: string): { Bucket: string; Key: string } => ({ Bucket, Key: prefix + key });
  const contextOf = (action: string, key: string, signal?: AbortSignal): RequestContext => ({
    action,
    file: labelOf({ uri }, key),
    signal,
  });

  async function get(
    key: string,
    range: ByteRange | undefined,
    IfMatch: string | undefined,
    abortSignal: AbortSignal,
  ): Promise<Uint8Array> {
    const Range = range && `bytes=${range.start}-${Math.max(range.start, range.end - 1)}`;
    try {
      const { Body } = await client.send(new (sdk().GetObjectCommand)({ ...objectOf(key), Range, IfMatch }), {
        abortSignal,
      });
      return (await readBody(Body as Readable, abortSignal)).subarray(0, range && range.end - range.start);
    } catch (error) {
      if (statusOf(error) === 416) return new Uint8Array(0);
      throw error;
    }
  }

  /** Yields the pages of a listing. `MaxKeys` limits only the first page. */
  async function* pages(
    keyPrefix: string,
    { MaxKeys, Delimiter }: Pick<ListObjectsV2CommandInput, 'MaxKeys' | 'Delimiter'>,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<ListObjectsV2CommandOutput> {
    for (let next: object | undefined = { MaxKeys }; next;) {
      const input: ListObjectsV2CommandInput = { Bucket, Prefix: prefix + keyPrefix, Delimiter, ...next };
      const page = await request(contextOf('list', keyPrefix, signal), (options) =>
        client.send(new (sdk().ListObjectsV2Command)(input), options),
      );
      yield page;
      next = page.NextContinuationToken ? { ContinuationToken: page.NextContinuationToken } : undefined;
    }
  }

  const methods: ObjectStore = {
    uri,
    get: (key, range, { signal, ifMatch }: GetOptions = {}) => {
      const bytes = range ? range.end - range.start : TYPICAL_OBJECT_BYTES;
      return request({ ...contextOf('read', key, signal), bytes }, ({ abortSignal }) =>
        get(key, range, ifMatch, abortSignal),
      );
    },
    async head(key, { signal } = {}) {
      const asking = request(contextOf('read', key, signal), (options) =>
        client.send(new (sdk().HeadObjectCommand)(objectOf(key)), options),
      );
      const found = await ifFound(asking);
      return found && { size: found.ContentLength!, modified: found.LastModified!, etag: found.ETag };
    },
    async *list(keyPrefix, { signal, readsAll }: ListOptions = {}) {
      const MaxKeys = readsAll ? undefined : FIRST_PAGE_KEYS;
      for await (const { Contents = [] } of pages(keyPrefix, { MaxKeys }, signal)) {
        for (const { Key, Size, LastModified, ETag } of Contents) {
          yield { key: Key!.slice(prefix.length), size: Size!, modified: LastModified!, etag: ETag };
        }
      }
    },
    put: (key, body, { signal, partPermits }: PutOptions = {}) =>
      upload({ client, object: objectOf(key), file: labelOf({ uri }, key), signal, partPermits }, body),
    // `create` makes one attempt. Its caller retries, because only the caller can tell whether an existing object is
    // from its own earlier attempt or from another writer.
    create: (key, body, { signal } = {}) =>
      request({ ...contextOf('write', key, signal), bytes: body.length, attempts: 1 }, async (options) => {
        try {
          await client.send(
            new (sdk().PutObjectCommand)({ ...objectOf(key), Body: body, IfNoneMatch: '*' }),
            options,
          );
          return true;
        } catch (error) {
          if (statusOf(error) === 412) return false;
          throw error;
        }
      }),
    delete: (keys, { signal } = {}) => deleteKeys(keys, (key) => contextOf('delete', key, signal)),
  };
  return new GuardedStore(methods, {
    service: clientOf(clientOrConfig),
    concurrentRequests: socketsOf(clientOrConfig),
    checksConditions: (key) =>
      request({ ...contextOf('write', key), attempts: 1 }, async (options) => {
        const input = { ...objectOf(key), Body: new Uint8Array(), IfMatch: `"${'0'.repeat(32)}"` };
        return client.send(new (sdk().PutObjectCommand)(input), options).then(
          () => false,
          (error: unknown) => statusOf(error) === 412 || (error as Error).name === 'NoSuchKey',
        );
      }),
    async listFolders({ signal } = {}) {
      const names = [];
      for await (const { CommonPrefixes = [] } of pages('', { Delimiter: '/' }, signal))
        names.push(...CommonPrefixes.map(({ Prefix }) => Prefix!.slice(prefix.length, -1)));
      return names;
    },
    listUploads: ({ signal } = {}) => unfinishedUploads(client, { Bucket, prefix, uri }, signal),
  });
}

/** The canonical spelling of an `s3://` URL, without empty segments or a final `/`. */
export function s3Uri(url: string | URL): string {
  const { Bucket, prefix } = parseS3Url(url);
  return `s3://${Bucket}/${prefix}`.replace(/\/$/, '');
}

/**
 * Splits a URL into bucket and prefix. A string is taken literally, as the AWS CLI does; a URL object is
 * unescaped.
 */
function parseS3Url(url: string | URL): { Bucket: string; prefix: string } {
  const text = typeof url === 'string' ? url : decodeURIComponent(String(url));
  const [, Bucket, path = ''] = /^s3:\/\/([^/]*)(?:\/(.*))?$/is.exec(text) ?? [];
  if (Bucket?.includes('@'))
    throw invalidArgument('An s3:// URL cannot hold credentials.', {
      remedy: phrase`pass them in ${S3_OPTION}`,
    });
  if (!Bucket || !/^[\w.-]+$/.test(Bucket))
    throw invalidArgument(`Expected s3://bucket/prefix, received ${show(text.split('?')[0])}.`);
  if (/--xa?-s3$/.test(Bucket)) {
    throw invalidArgument(`${Bucket} is a directory bucket, which does not list its keys in order.`, {
      remedy: 'use a general purpose bucket',
    });
  }
  if (path.includes('?'))
    throw invalidArgument('An s3:// URL takes no query.', { remedy: phrase`pass settings in ${S3_OPTION}` });
  const parts = path.split('/').filter((part) => part !== '');
  if (parts.some((part) => part === '.' || part === '..'))
    throw invalidArgument(`${show(text)} has "." or ".." in its path.`);
  return { Bucket, prefix: parts.map((part) => `${part}/`).join('') };
}

/** Reads a body to its end, or destroys it, so that its connection is free again either way. */
async function readBody(body: Readable, signal: AbortSignal): Promise<Uint8Array> {
  const destroy = (): void => void body.destroy(new Error('The download was stopped.'));
  signal.addEventListener('abort', destroy);
  if (signal.aborted) destroy();
  const chunks: Uint8Array[] = [];
  for await (const chunk of body) chunks.push(chunk as Uint8Array);
  signal.removeEventListener('abort', destroy);
  return chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
}
