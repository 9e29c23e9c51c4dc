import { setMaxListeners } from 'node:events';
import type { CompletedPart } from '@aws-sdk/client-s3';
import { onAbort } from '../../async/abort.js';
import { Semaphore } from '../../async/semaphore.js';
import { LanceError } from '../../errors.js';
import { option, phrase } from '../../wording.js';
import { PART_BYTES } from '../object-store.js';
import { type BucketClient, sdk, withoutPayloadHash } from './client.js';
import { request, statusOf } from './request.js';

const MAX_PARTS = 10_000;
const DEFAULT_PARTS_IN_FLIGHT = 4;

export interface UploadTarget {
  readonly client: BucketClient;
  readonly object: { readonly Bucket: string; readonly Key: string };
  readonly file: string;
  readonly signal?: AbortSignal;
  /** Limits the parts in flight across all uploads that share it. Default: a limit for this upload alone. */
  readonly partPermits?: Semaphore;
}

/** Stores a body whole or not at all: in one request if it fits one part, else in parallel parts. */
export async function upload(
  target: UploadTarget,
  body: Uint8Array | AsyncIterable<Uint8Array>,
): Promise<void> {
  const { client, object, file, signal } = target;
  let multipart: MultipartUpload | undefined;
  try {
    for await (const { bytes, isLast } of partsOf(ArrayBuffer.isView(body) ? [body] : body)) {
      if (isLast && !multipart) {
        await request({ action: 'write', file, signal, bytes: bytes.length }, (options) =>
          client.send(withoutPayloadHash(new (sdk().PutObjectCommand)({ ...object, Body: bytes })), options),
        );
        return;
      }
      multipart ??= await MultipartUpload.start(target);
      await multipart.add(bytes);
    }
    await multipart?.complete();
  } catch (error) {
    await multipart?.abort();
    throw error;
  }
}

/**
 * Copies a body into buffers of {@link PART_BYTES}. The producer may reuse its chunks, while a part must stay
 * unchanged for retries.
 */
async function* partsOf(
  body: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
): AsyncGenerator<{ bytes: Buffer; isLast: boolean }> {
  let part = Buffer.alloc(0);
  let filled = 0;
  for await (const chunk of body) {
    for (let taken = 0, count; taken < chunk.length; taken += count, filled += count) {
      if (filled === PART_BYTES) {
        yield { bytes: part, isLast: false };
        [part, filled] = [Buffer.allocUnsafeSlow(PART_BYTES), 0];
      }
      count = Math.min(chunk.length - taken, PART_BYTES - filled);
      // Most bodies are one small chunk, and need no room for more.
      if (filled + count > part.length) part = Buffer.concat([part], filled === 0 ? count : PART_BYTES);
      part.set(chunk.subarray(taken, taken + count), filled);
    }
  }
  yield { bytes: part.subarray(0, filled), isLast: true };
}

class MultipartUpload {
  readonly #target: UploadTarget;
  readonly #upload: { Bucket: string; Key: string; UploadId: string };
  readonly #partPermits: Semaphore;
  readonly #stop = new AbortController();
  readonly #unwatch: () => void;
  readonly #parts: Promise<CompletedPart>[] = [];
  #size = 0;

  static async start(target: UploadTarget): Promise<MultipartUpload> {
    // By default the SDK gives each part a CRC32, which some services refuse unless the upload has declared it.
    const hasChecksums = (await target.client.config.requestChecksumCalculation()) === 'WHEN_SUPPORTED';
    const input = { ...target.object, ...(hasChecksums && { ChecksumAlgorithm: 'CRC32' as const }) };
    // This request ignores the signal, because an upload whose id never arrives could not be aborted.
    const { UploadId } = await request({ action: 'write', file: target.file }, (options) =>
      target.client.send(new (sdk().CreateMultipartUploadCommand)(input), options),
    );
    return new MultipartUpload(target, UploadId!);
  }

  private constructor(target: UploadTarget, id: string) {
    this.#target = target;
    this.#upload = { ...target.object, UploadId: id };
    this.#partPermits = target.partPermits ?? new Semaphore(DEFAULT_PARTS_IN_FLIGHT);
    setMaxListeners(0, this.#stop.signal);
    this.#unwatch = onAbort(target.signal, () => this.#stop.abort(target.signal?.reason));
  }

  /** Starts to upload the next part. It resolves once the part has a permit, without waiting for the response. */
  async add(bytes: Buffer): Promise<void> {
    const { client, file } = this.#target;
    if (this.#parts.length === MAX_PARTS) {
      throw new LanceError('LIMIT_EXCEEDED', `${file} would have more than ${MAX_PARTS} parts.`, {
        file,
        remedy: phrase`lower ${option('maxBytesPerFile')}`,
      });
    }
    const release = await this.#partPermits.acquire();
    const PartNumber = this.#parts.length + 1;
    const sending = request(
      { action: 'write', file, signal: this.#stop.signal, bytes: bytes.length },
      async (options) => {
        const command = new (sdk().UploadPartCommand)({ ...this.#upload, PartNumber, Body: bytes });
        const { ETag, ChecksumCRC32 } = await client.send(withoutPayloadHash(command), options);
        return { PartNumber, ETag, ChecksumCRC32 };
      },
    );
    sending.catch((error: unknown) => this.#stop.abort(error)).finally(release);
    this.#parts.push(sending);
    this.#size += bytes.length;
    this.#target.signal?.throwIfAborted();
    this.#stop.signal.throwIfAborted();
  }

  async complete(): Promise<void> {
    const { client, object, file, signal } = this.#target;
    const Parts = await Promise.all(this.#parts);
    signal?.throwIfAborted();
    await request({ action: 'write', file, bytes: this.#size / 100 }, async (options) => {
      try {
        await client.send(
          new (sdk().CompleteMultipartUploadCommand)({ ...this.#upload, MultipartUpload: { Parts } }),
          options,
        );
      } catch (error) {
        // A 404 may mean that an earlier attempt completed the upload and its response was lost, so look for the
        // object.
        const head =
          statusOf(error) === 404 && (await client.send(new (sdk().HeadObjectCommand)(object), options));
        if (!head || head.ContentLength !== this.#size) throw error;
      }
    });
    this.#unwatch();
  }

  /**
   * Stops the parts and aborts the upload. It never rejects, because the error that led here is the one to report.
   */
  async abort(): Promise<void> {
    const { client, file } = this.#target;
    this.#unwatch();
    this.#stop.abort();
    await Promise.allSettled(this.#parts);
    await request({ action: 'abort the upload of', file }, (options) =>
      client.send(new (sdk().AbortMultipartUploadCommand)(this.#upload), options),
    ).catch(() => {});
  }
}
