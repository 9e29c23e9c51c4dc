import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import type * as Sdk from '@azure/storage-blob';
import { invalidArgument, show } from '../../errors.js';
import { readBody } from '../cloud/body.js';
import type { Bucket, Failure, ListPage, ListQuery, PartedUpload, ReadQuery } from '../cloud/bucket.js';
import { checkReply, checkStored } from '../cloud/reply.js';
import { hasDotSegment } from '../cloud/url.js';
import type { ObjectInfo } from '../object-store.js';
import type { Account } from './client.js';
import { explain } from './failure.js';

const MAX_BLOCKS = 50_000;

/** A container of Azure Blob Storage, which holds each object as a block blob. */
export class AzureContainer implements Bucket {
  readonly concurrentRequests = 128;
  readonly maxDeletes = 256;
  readonly #name: string;

  constructor(
    readonly service: Account,
    name: string,
  ) {
    this.#name = name;
  }

  explain(error: unknown): Failure {
    return explain(error, this.service.name);
  }

  async get(name: string, { range, ifMatch }: ReadQuery, abortSignal: AbortSignal): Promise<Uint8Array> {
    const options = { abortSignal, conditions: { ifMatch }, maxRetryRequests: 0 };
    const blob = await this.#blob(name);
    const response = await blob
      .download(range?.start, range && range.end - range.start, options)
      .catch((error: unknown) => {
        // The SDK throws this for a reply without a length or an etag.
        checkReply((error as Error).name !== 'RangeError', 'a blob');
        throw error;
      });
    return readBody(response.readableStreamBody as Readable, abortSignal);
  }

  async head(name: string, abortSignal: AbortSignal): Promise<ObjectInfo | undefined> {
    const properties = await (await this.#blob(name)).getProperties({ abortSignal });
    checkReply(properties.etag, 'the description of a blob');
    return isFolder(properties) ? undefined : infoOf(properties);
  }

  async list({ prefix, delimiter, limit, token }: ListQuery, abortSignal: AbortSignal): Promise<ListPage> {
    const container = await this.#container();
    const options = { prefix, includeMetadata: true, abortSignal };
    const listing = delimiter
      ? container.listBlobsByHierarchy(delimiter, options)
      : container.listBlobsFlat(options);
    const pages = listing.byPage({ maxPageSize: limit, continuationToken: token });
    const { value } = await pages.next().catch((error: unknown) => {
      // The SDK trips over the members that another document lacks.
      checkReply((error as Error).name !== 'TypeError', 'a listing');
      throw error;
    });
    const { segment, continuationToken } = value as Sdk.ContainerListBlobHierarchySegmentResponse;
    return {
      objects: segment.blobItems.flatMap((item) =>
        isFolder(item) ? [] : { key: item.name, ...infoOf(item.properties) },
      ),
      folders: segment.blobPrefixes?.map(({ name }) => name) ?? [],
      next: continuationToken || undefined,
    };
  }

  async put(name: string, bytes: Uint8Array, abortSignal: AbortSignal): Promise<void> {
    const blob = await this.#blob(name);
    checkStored((await blob.upload(bytes, bytes.length, { abortSignal })).etag);
  }

  async create(name: string, bytes: Uint8Array, abortSignal: AbortSignal): Promise<boolean> {
    // The SDK calls this for each try, which is the only sign that a caller's client has retried.
    let tries = 0;
    const body = (): Readable => {
      tries++;
      return Readable.from([bytes], { objectMode: false });
    };
    try {
      const options = { abortSignal, conditions: { ifNoneMatch: '*' } };
      checkStored((await (await this.#blob(name)).upload(body, bytes.length, options)).etag);
      return true;
    } catch (error) {
      const { status, name: reason } = this.explain(error);
      if (status === 412 || reason === 'BlobAlreadyExists') return false;
      throw Object.assign(error as Error, { wasRepeated: tries > 1 });
    }
  }

  /** Blocks need no request to begin, and none discards them: Azure drops uncommitted ones after a week. */
  async startUpload(name: string): Promise<PartedUpload> {
    // The ids of a blob's blocks must be equally long, and differ from those of any other upload to it.
    const uploadId = randomUUID();
    const ids: string[] = [];
    return {
      maxParts: MAX_BLOCKS,
      sendPart: async ({ index, bytes }, abortSignal) => {
        const id = btoa(uploadId + String(index).padStart(6, '0'));
        await (await this.#blob(name)).stageBlock(id, bytes, bytes.length, { abortSignal });
        ids[index] = id;
      },
      complete: async (_, abortSignal) => {
        checkStored((await (await this.#blob(name)).commitBlockList(ids, { abortSignal })).etag);
      },
    };
  }

  async delete(name: string, abortSignal: AbortSignal): Promise<void> {
    await (await this.#blob(name)).delete({ abortSignal });
  }

  async deleteMany(names: readonly string[], abortSignal: AbortSignal): Promise<string[]> {
    const container = await this.#container();
    const client = container.getBlobBatchClient();
    const batch = client.createBatch();
    for (const name of names) await batch.deleteBlob(container.getBlobClient(addressable(name)));
    const { subResponses } = await client.submitBatch(batch, { abortSignal });
    return names.filter((_, index) => {
      const { status, errorCode } = subResponses[index] ?? {};
      return status !== 202 && errorCode !== 'BlobNotFound';
    });
  }

  async #container(): Promise<Sdk.ContainerClient> {
    return (await this.service.client()).getContainerClient(this.#name);
  }

  async #blob(name: string): Promise<Sdk.BlockBlobClient> {
    return (await this.#container()).getBlockBlobClient(addressable(name));
  }
}

/** Refuses a name that would address another blob: the SDK resolves `.` and `..`, and Azure takes a backslash for `/`. */
function addressable(name: string): string {
  if (hasDotSegment(name) || name.includes('\\'))
    throw invalidArgument(`Azure has no URL for a blob named ${show(name)}.`);
  return name;
}

/** An account with a hierarchical namespace shows each folder as an empty blob with this mark. */
function isFolder({ metadata }: { metadata?: Readonly<Record<string, string>> }): boolean {
  return metadata?.hdi_isfolder === 'true';
}

/** A listing gives an etag without the quotes that a condition needs. */
function infoOf(blob: { contentLength?: number; lastModified?: Date; etag?: string }): ObjectInfo {
  return {
    size: blob.contentLength!,
    modified: blob.lastModified!,
    etag: blob.etag?.replace(/^"?(.*?)"?$/, '"$1"'),
  };
}
