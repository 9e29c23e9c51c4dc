import { setMaxListeners } from 'node:events';
import type { Semaphore } from '../async/semaphore.js';
import type { Reply } from '../binding/addon.js';
import { LanceError } from '../errors.js';
import { type ObjectStore, type PutOptions, labelOf } from '../storage/object-store.js';
import type { FileCache } from '../table/file-cache.js';

interface Part {
  readonly bytes: Uint8Array;
  readonly isLast: boolean;
  readonly reply: Reply;
}

/** Streams the parts that the addon hands over into a store, at the pace that the store sets. */
export class Uploads {
  /** Every key that may exist in the store, noted before anything is sent. */
  readonly keys: string[] = [];
  /** The first error of the store. The addon only learns that there was one. */
  failure: unknown;
  readonly #store: Pick<ObjectStore, 'uri' | 'put'>;
  readonly #folder: string;
  readonly #cache: FileCache | undefined;
  readonly #stop = new AbortController();
  readonly #options: PutOptions;
  readonly #open = new Map<string, Upload>();
  readonly #running = new Set<Promise<void>>();

  /** `cache` gets each file that is stored in one part. */
  constructor(
    store: Pick<ObjectStore, 'uri' | 'put'>,
    folder: string,
    partPermits: Semaphore,
    cache?: FileCache,
  ) {
    this.#cache = cache;
    this.#options = { signal: this.#stop.signal, partPermits };
    setMaxListeners(0, this.#stop.signal);
    this.#store = store;
    this.#folder = folder;
  }

  take(reply: Reply, name: string, bytes: ArrayBuffer, isLast: boolean): void {
    const key = this.#folder + name;
    const part = { bytes: new Uint8Array(bytes), isLast, reply };
    if (this.#stop.signal.aborted || this.failure) return reply.reject();
    const known = this.#open.get(key);
    if (known) return known.offer(part);

    const upload = new Upload(part);
    this.keys.push(key);
    this.#open.set(key, upload);
    const running = this.#put(key, upload, isLast ? part.bytes : undefined).finally(() => {
      this.#open.delete(key);
      this.#running.delete(running);
    });
    this.#running.add(running);
  }

  /** Aborts all uploads, and waits until the store's `put` calls have ended. */
  async stop(): Promise<void> {
    this.#stop.abort();
    for (const upload of this.#open.values()) upload.fail();
    await Promise.all(this.#running);
  }

  async #put(key: string, upload: Upload, whole: Uint8Array | undefined): Promise<void> {
    try {
      await this.#store.put(key, whole ?? upload.parts(), this.#options);
      if (!whole && !upload.isDrained) {
        throw new LanceError(
          'STORAGE',
          `The store's put of ${labelOf(this.#store, key)} resolved before it had read its body.`,
        );
      }
      if (whole) this.#cache?.add(this.#store, key, whole);
      upload.succeed();
    } catch (error) {
      if (!this.#stop.signal.aborted) this.failure ??= error;
      upload.fail();
    }
  }
}

/**
 * The upload of one file. The addon sends each part once the previous one has been answered. A part is
 * answered when the store takes it, but the last only once the whole object is stored.
 */
class Upload {
  isDrained = false;
  #part: Part | undefined;
  #hasFailed = false;
  #wake = (): void => {};

  constructor(first: Part) {
    this.#part = first;
  }

  offer(part: Part): void {
    this.#part = part;
    this.#wake();
  }

  succeed(): void {
    this.#part?.reply.resolve();
  }

  fail(): void {
    this.#hasFailed = true;
    this.#part?.reply.reject();
    this.#wake();
  }

  async *parts(): AsyncGenerator<Uint8Array> {
    while (!this.isDrained) {
      if (!this.#part && !this.#hasFailed) await new Promise<void>((resolve) => (this.#wake = resolve));
      const part = this.#part;
      if (!part || this.#hasFailed)
        throw new LanceError('CLOSED', 'The write was stopped before this file was whole.');
      this.isDrained = part.isLast;
      if (!part.isLast) {
        this.#part = undefined;
        part.reply.resolve();
      }
      yield part.bytes;
    }
  }
}
