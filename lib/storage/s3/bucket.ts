import type { Readable } from 'node:stream';
import { readBody } from '../cloud/body.js';
import type { Bucket, ListPage, ListQuery, PartedUpload, ReadQuery } from '../cloud/bucket.js';
import { checkReply, checkStored } from '../cloud/reply.js';
import type { ObjectInfo } from '../object-store.js';
import {
  type BucketClient,
  type S3Access,
  bucketClientOf,
  clientOf,
  sdk,
  socketsOf,
  withoutPayloadHash,
} from './client.js';
import { deleteObjects } from './delete.js';
import { explain, statusOf } from './failure.js';
import { startMultipartUpload } from './multipart.js';

/** A bucket of S3, or of a service with its API. */
export class S3Bucket implements Bucket {
  readonly service: object;
  readonly concurrentRequests: number;
  readonly maxDeletes = 1000;
  readonly explain = explain;
  readonly client: BucketClient;

  constructor(
    access: S3Access | undefined,
    readonly name: string,
  ) {
    this.service = clientOf(access);
    this.concurrentRequests = socketsOf(access);
    this.client = bucketClientOf(access, name);
  }

  async get(name: string, { range, ifMatch }: ReadQuery, abortSignal: AbortSignal): Promise<Uint8Array> {
    const input = {
      ...this.#object(name),
      Range: range && `bytes=${range.start}-${range.end - 1}`,
      IfMatch: ifMatch,
    };
    const { Body, ETag } = await this.client.send(new (sdk().GetObjectCommand)(input), { abortSignal });
    const bytes = await readBody(Body as Readable, abortSignal);
    checkReply(ETag, 'an object');
    return bytes;
  }

  async head(name: string, abortSignal: AbortSignal): Promise<ObjectInfo> {
    const found = await this.client.send(new (sdk().HeadObjectCommand)(this.#object(name)), { abortSignal });
    checkReply(found.ETag, 'the description of an object');
    return { size: found.ContentLength!, modified: found.LastModified!, etag: found.ETag };
  }

  async list({ prefix, delimiter, limit, token }: ListQuery, abortSignal: AbortSignal): Promise<ListPage> {
    const input = {
      Bucket: this.name,
      Prefix: prefix,
      Delimiter: delimiter,
      MaxKeys: limit,
      ContinuationToken: token,
    };
    const page = await this.client.send(new (sdk().ListObjectsV2Command)(input), { abortSignal });
    const { Contents = [], CommonPrefixes = [], IsTruncated, NextContinuationToken } = page;
    // The SDK reads an empty body, or any XML, as a page without members. S3 sends all three of these even when
    // nothing matches, but other services leave out one or another.
    checkReply((page.Name ?? page.KeyCount ?? IsTruncated) !== undefined, 'a listing');
    checkReply(!IsTruncated || NextContinuationToken, 'a whole listing, and has no token for the rest');
    return {
      objects: Contents.map(({ Key, Size, LastModified, ETag }) => ({
        key: Key!,
        size: Size!,
        modified: LastModified!,
        etag: ETag,
      })),
      folders: CommonPrefixes.map(({ Prefix }) => Prefix!),
      next: NextContinuationToken || undefined,
    };
  }

  async put(name: string, Body: Uint8Array, abortSignal: AbortSignal): Promise<void> {
    const command = new (sdk().PutObjectCommand)({ ...this.#object(name), Body });
    checkStored((await this.client.send(withoutPayloadHash(command), { abortSignal })).ETag);
  }

  async create(name: string, Body: Uint8Array, abortSignal: AbortSignal): Promise<boolean> {
    const command = new (sdk().PutObjectCommand)({ ...this.#object(name), Body, IfNoneMatch: '*' });
    try {
      checkStored((await this.client.send(command, { abortSignal })).ETag);
      return true;
    } catch (error) {
      if (statusOf(error) === 412) return false;
      throw error;
    }
  }

  checksConditions(name: string, abortSignal: AbortSignal): Promise<boolean> {
    const input = { ...this.#object(name), Body: new Uint8Array(), IfMatch: `"${'0'.repeat(32)}"` };
    return this.client.send(new (sdk().PutObjectCommand)(input), { abortSignal }).then(
      () => false,
      (error: unknown) => statusOf(error) === 412 || (error as Error).name === 'NoSuchKey',
    );
  }

  startUpload(name: string, signal: AbortSignal): Promise<PartedUpload> {
    return startMultipartUpload(this.client, this.#object(name), signal);
  }

  async delete(name: string, abortSignal: AbortSignal): Promise<void> {
    const command = new (sdk().DeleteObjectCommand)(this.#object(name));
    const { httpStatusCode, requestId } = (await this.client.send(command, { abortSignal })).$metadata;
    checkReply(httpStatusCode === 204 || requestId, 'a confirmation of the delete');
  }

  deleteMany(names: readonly string[], signal: AbortSignal): Promise<string[]> {
    return deleteObjects(this.client, this.name, names, signal);
  }

  #object(name: string): { Bucket: string; Key: string } {
    return { Bucket: this.name, Key: name };
  }
}
