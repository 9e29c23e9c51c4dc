import { setMaxListeners } from 'node:events';
import { onAbort } from '../../async/abort.js';
import { Semaphore } from '../../async/semaphore.js';
import { LanceError } from '../../errors.js';
import { option, phrase } from '../../wording.js';
import { PART_BYTES } from '../object-store.js';
import type { Bucket, PartedUpload } from './bucket.js';
import { request } from './request.js';

const DEFAULT_PARTS_IN_FLIGHT = 4;

export interface UploadTarget {
  readonly bucket: Bucket;
  /** The object's whole key in the bucket. */
  readonly name: string;
  readonly file: string;
  readonly signal?: AbortSignal;
  /** Limits the parts in flight across all uploads that share it. Default: a limit for this upload alone. */
  readonly partPermits?: Semaphore;
}

/** Stores a body whole or not at all: in one request if it fits one part, else in parts. */
export async function upload(
  target: UploadTarget,
  body: Uint8Array | AsyncIterable<Uint8Array>,
): Promise<void> {
  const { bucket, name, file, signal } = target;
  let sender: PartSender | undefined;
  try {
    for await (const { bytes, isLast } of partsOf(ArrayBuffer.isView(body) ? [body] : body)) {
      if (isLast && !sender) {
        const context = { bucket, action: 'write', file, signal, bytes: bytes.length };
        return await request(context, (stop) => bucket.put(name, bytes, stop));
      }
      // This request ignores the signal, because an upload whose id never arrives could not be aborted.
      sender ??= new PartSender(
        target,
        await request({ bucket, action: 'write', file }, (stop) => bucket.startUpload(name, stop)),
      );
      await sender.add(bytes, isLast);
    }
    await sender?.complete();
  } catch (error) {
    await sender?.abort();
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

/** Sends the parts of one upload, as many at once as the service and the permits allow. */
class PartSender {
  readonly #target: UploadTarget;
  readonly #upload: PartedUpload;
  readonly #partPermits: Semaphore;
  readonly #stop = new AbortController();
  readonly #unwatch: () => void;
  readonly #parts: Promise<void>[] = [];
  #size = 0;

  constructor(target: UploadTarget, started: PartedUpload) {
    this.#target = target;
    this.#upload = started;
    this.#partPermits = target.partPermits ?? new Semaphore(DEFAULT_PARTS_IN_FLIGHT);
    setMaxListeners(0, this.#stop.signal);
    this.#unwatch = onAbort(target.signal, () => this.#stop.abort(target.signal?.reason));
  }

  /** Starts to upload the next part. It resolves once the part has a permit, without waiting for the response. */
  async add(bytes: Buffer, isLast: boolean): Promise<void> {
    const { bucket, file, signal } = this.#target;
    const { maxParts, isSequential } = this.#upload;
    if (this.#parts.length === maxParts) {
      throw new LanceError('LIMIT_EXCEEDED', `${file} would have more than ${maxParts} parts.`, {
        file,
        remedy: phrase`lower ${option('maxBytesPerFile')}`,
      });
    }
    if (isSequential) await this.#parts.at(-1);
    const release = await this.#partPermits.acquire();
    const part = { index: this.#parts.length, offset: this.#size, bytes, isLast };
    const context = { bucket, action: 'write', file, signal: this.#stop.signal, bytes: bytes.length };
    const sending = request(context, (stop) => this.#upload.sendPart(part, stop));
    sending.catch((error: unknown) => this.#stop.abort(error)).finally(release);
    this.#parts.push(sending);
    this.#size += bytes.length;
    signal?.throwIfAborted();
    this.#stop.signal.throwIfAborted();
  }

  async complete(): Promise<void> {
    const { bucket, file, signal } = this.#target;
    await Promise.all(this.#parts);
    if (this.#upload.complete) {
      signal?.throwIfAborted();
      const context = { bucket, action: 'write', file, bytes: this.#size / 100 };
      await request(context, (stop) => this.#upload.complete!(this.#size, stop));
    }
    this.#unwatch();
  }

  /**
   * Stops the parts and aborts the upload. It never rejects, because the error that led here is the one to report.
   */
  async abort(): Promise<void> {
    const { bucket, file } = this.#target;
    this.#unwatch();
    this.#stop.abort();
    await Promise.allSettled(this.#parts);
    const context = { bucket, action: 'abort the upload of', file };
    await request(context, async (stop) => this.#upload.abort?.(stop)).catch(() => {});
  }
}
