import { anObject, checkValue } from '../../options.js';
import { method, phrase } from '../../wording.js';
import type { StoreCapabilities } from '../capabilities.js';
import { GuardedStore } from '../guarded.js';
import {
  type GetOptions,
  type ListOptions,
  type ObjectStore,
  type PutOptions,
  ifFound,
  labelOf,
} from '../object-store.js';
import type { Bucket, ListPage, ListQuery } from './bucket.js';
import { deleter } from './delete.js';
import { prefixFinder } from './prefix.js';
import { checkReply } from './reply.js';
import { type RequestContext, request } from './request.js';
import { upload } from './upload.js';
import { type BucketUrl, urlOfFolder } from './url.js';

/**
 * The size of a listing's first page. It is small because the newest manifest sorts first, and is often all that
 * is needed.
 */
const FIRST_PAGE_KEYS = 16;

/** The size to assume for the deadline of reading an object whose size is unknown. */
const TYPICAL_OBJECT_BYTES = 4 << 20;

/** The folder of a store in its bucket, for the capabilities that only one cloud has. */
export interface BucketFolder {
  /** Gives what the names of the folder's objects begin with. */
  prefixOf(signal?: AbortSignal): Promise<string>;
  contextOf(action: string, key: string, signal?: AbortSignal): RequestContext;
}

/** Throws `INVALID_ARGUMENT` unless the function `callerName` was given a client, a configuration or nothing. */
export function checkAccess(callerName: string, access: unknown): void {
  if (access === undefined) return;
  checkValue(phrase`${method(callerName)}'s client or configuration`, access, {
    ...anObject,
    isSecret: true,
  });
}

/** Makes the store for a folder of a bucket, with deadlines and retries for each request. It sends none itself. */
export function bucketStore(
  bucket: Bucket,
  url: BucketUrl,
  ownCapabilities?: (folder: BucketFolder) => StoreCapabilities,
): ObjectStore {
  const prefixOf = prefixFinder(bucket, url);
  const deleteAll = deleter(bucket);
  const contextOf: BucketFolder['contextOf'] = (action, key, signal) => ({
    bucket,
    action,
    file: labelOf(url, key),
    signal,
  });
  const nameOf = async (key: string, signal?: AbortSignal): Promise<string> => (await prefixOf(signal)) + key;

  async function listPage(query: ListQuery, signal: AbortSignal): Promise<ListPage> {
    const page = await bucket.list(query, signal);
    checkReply(!page.next || page.next !== query.token, 'the next page of the listing');
    return page;
  }

  /** Yields the pages of a listing, with keys in place of names. `limit` applies only to the first page. */
  async function* pages(first: ListQuery, signal: AbortSignal | undefined): AsyncGenerator<ListPage> {
    const root = await prefixOf(signal);
    const [prefix, context] = [root + first.prefix, contextOf('list', first.prefix, signal)];
    for (let query: ListQuery | undefined = { ...first, prefix }; query;) {
      const { objects, folders, next }: ListPage = await request(context, listPage.bind(undefined, query));
      yield {
        objects: objects.map((object) => ({ ...object, key: object.key.slice(root.length) })),
        folders: folders.map((folder) => folder.slice(root.length, -1)),
      };
      query = next ? { prefix, delimiter: first.delimiter, token: next } : undefined;
    }
  }

  const methods: ObjectStore = {
    uri: url.uri,
    async get(key, range, { signal, ifMatch }: GetOptions = {}) {
      const name = await nameOf(key, signal);
      const size = range && Math.max(0, range.end - range.start);
      // HTTP has no empty range, and the object must exist even for one.
      const part = { range: range && { start: range.start, end: range.start + (size || 1) }, ifMatch };
      const context = { ...contextOf('read', key, signal), bytes: size ?? TYPICAL_OBJECT_BYTES };
      return request(context, async (stop) => {
        try {
          return (await bucket.get(name, part, stop)).subarray(0, size);
        } catch (error) {
          if (bucket.explain(error).status === 416) return new Uint8Array(0);
          throw error;
        }
      });
    },
    async head(key, { signal } = {}) {
      const name = await nameOf(key, signal);
      return ifFound(request(contextOf('read', key, signal), (stop) => bucket.head(name, stop)));
    },
    async *list(prefix, { signal, readsAll }: ListOptions = {}) {
      const limit = readsAll ? undefined : FIRST_PAGE_KEYS;
      for await (const { objects } of pages({ prefix, limit }, signal)) yield* objects;
    },
    async put(key, body, { signal, partPermits }: PutOptions = {}) {
      const name = await nameOf(key, signal);
      await upload({ bucket, name, file: labelOf(url, key), signal, partPermits }, body);
    },
    // `create` makes one attempt. Its caller retries, because only the caller can tell whether an existing object is
    // from its own earlier attempt or from another writer.
    async create(key, body, { signal } = {}) {
      const name = await nameOf(key, signal);
      const context = { ...contextOf('write', key, signal), bytes: body.length, attempts: 1 };
      return request(context, (stop) => bucket.create(name, body, stop));
    },
    async delete(keys, { signal } = {}) {
      const root = await prefixOf(signal);
      const names = keys.map((key) => root + key);
      await deleteAll(names, (name) => contextOf('delete', name.slice(root.length), signal));
    },
  };
  return new GuardedStore(methods, {
    service: bucket.service,
    concurrentRequests: bucket.concurrentRequests,
    async checksConditions(key) {
      const [name, context] = [await nameOf(key), { ...contextOf('write', key), attempts: 1 }];
      return request(context, async (stop) => (await bucket.checksConditions?.(name, stop)) === true);
    },
    async enclosingFolders() {
      const segments = (await prefixOf()).match(/[^/]+\//g) ?? [];
      return ['', ...segments]
        .map((_, depth) => segments.slice(0, depth).join(''))
        .map((prefix) =>
          bucketStore(bucket, { ...url, uri: urlOfFolder(url, prefix), prefix, literalPrefix: prefix }),
        )
        .toReversed();
    },
    async listFolders({ signal } = {}) {
      const names = [];
      for await (const { folders } of pages({ prefix: '', delimiter: '/' }, signal)) names.push(...folders);
      return names;
    },
    ...ownCapabilities?.({ prefixOf, contextOf }),
  });
}
