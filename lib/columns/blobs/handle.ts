// What a blob reads as: a handle that fetches nothing until it is asked for bytes.
import { constants } from 'node:buffer';
import { inspect } from 'node:util';
import { LanceError, invalidArgument } from '../../errors.js';
import type { BlobHandle } from '../../schema/blob-handle.js';

/** Where a handle's bytes come from. */
export interface BlobContent {
  readonly size: number;
  /** Gives exactly the bytes from `start` to `end`, which lie within `size`. */
  read(start: number, end: number, signal?: AbortSignal): Promise<Uint8Array>;
}

/** The most bytes that are fetched with one request. */
export const PIECE_BYTES = 4 << 20;

/** Says where a handle's bytes are, so that `isDeepStrictEqual` can tell handles apart. */
const IDENTITY = Symbol('identity');

export class LazyBlob implements BlobHandle {
  readonly [IDENTITY]: string;
  readonly #content: BlobContent;
  readonly #range: readonly [start: number, end: number] | undefined;

  constructor(content: BlobContent, identity: string, range?: readonly [number, number]) {
    this.#content = content;
    this[IDENTITY] = identity;
    this.#range = range;
  }

  get size(): number {
    return this.#range ? this.#range[1] - this.#range[0] : this.#content.size;
  }

  /** The content, if this handle is for all of it. */
  get whole(): BlobContent | undefined {
    return this.#range ? undefined : this.#content;
  }

  slice(start = 0, end = Infinity): LazyBlob {
    const { size } = this;
    const place = (at: number): number => {
      const whole = Math.trunc(at) || 0;
      return (this.#range?.[0] ?? 0) + (whole < 0 ? Math.max(size + whole, 0) : Math.min(whole, size));
    };
    const range = [place(start), Math.max(place(start), place(end))] as const;
    return new LazyBlob(this.#content, `${this[IDENTITY]} ${range.join('-')}`, range);
  }

  async bytes(): Promise<Uint8Array<ArrayBuffer>> {
    const { size } = this;
    if (size > constants.MAX_LENGTH)
      throw new LanceError('LIMIT_EXCEEDED', `A blob of ${size} bytes does not fit one buffer.`, {
        remedy: 'stream it, or read slices of it',
      });
    let [all, filled] = [undefined as Uint8Array<ArrayBuffer> | undefined, 0];
    for await (const piece of this.pieces()) {
      if (piece.length === size && piece.buffer.byteLength === size)
        return new Uint8Array(piece.buffer as ArrayBuffer);
      (all ??= new Uint8Array(Buffer.allocUnsafeSlow(size).buffer)).set(piece, filled);
      filled += piece.length;
    }
    return all ?? new Uint8Array(0);
  }

  async arrayBuffer(): Promise<ArrayBuffer> {
    const bytes = await this.bytes();
    // A single piece may be native memory, which could not be transferred to a worker.
    return (bytes.length > PIECE_BYTES ? bytes : bytes.slice()).buffer;
  }

  async text(): Promise<string> {
    return new TextDecoder().decode(await this.bytes());
  }

  stream(): ReadableStream<Uint8Array> {
    const pieces = this.pieces();
    return new ReadableStream(
      {
        async pull(controller) {
          const next = await pieces.next();
          if (next.done) controller.close();
          else controller.enqueue(next.value);
        },
      },
      { highWaterMark: 0 },
    );
  }

  /** Gives the bytes in order. Each piece is fetched while the one before it is consumed. */
  async *pieces(signal?: AbortSignal): AsyncGenerator<Uint8Array> {
    const [start, end] = this.#range ?? [0, this.size];
    const fetch = (from: number): Promise<Uint8Array> | undefined => {
      const piece =
        from < end ? this.#content.read(from, Math.min(from + PIECE_BYTES, end), signal) : undefined;
      // A failure is reported when its turn comes.
      piece?.catch(() => {});
      return piece;
    };
    for (let at = start, next = fetch(at); next;) {
      const current = next;
      next = fetch((at += PIECE_BYTES));
      yield await current;
    }
  }

  [inspect.custom](): string {
    try {
      return `BlobHandle { size: ${this.size} }`;
    } catch {
      return 'BlobHandle { size: unknown }';
    }
  }

  /** `new Response(handle)` and `new Blob([handle])` would otherwise hold the text `[object Object]`. */
  [Symbol.toPrimitive](): never {
    throw invalidArgument("A blob's handle is neither text nor a Blob.", {
      remedy: 'pass the result of its stream(), bytes() or text()',
    });
  }
}

// Messages name a value by its class, and users know this one by its interface.
Object.defineProperty(LazyBlob, 'name', { value: 'BlobHandle' });
