import { bytesOf } from '../../columns/values/kinds.js';
import { invalidArgument, show } from '../../errors.js';
import { type OpenStream, openStream, withErrorKept } from '../stream.js';

/** Each piece is copied on the JavaScript thread. */
const MAX_PIECE_BYTES = 1 << 20;

/** Bytes that can be read once. What a look at their start has taken is kept for that reading. */
export class ByteStream {
  readonly #source: AsyncIterable<unknown>;
  readonly #kept: Promise<Uint8Array>[] = [];
  #open: OpenStream | undefined;
  #rest: Uint8Array = new Uint8Array(0);
  /** The first half of a character that a string ended in. */
  #half = '';
  #isTaken = false;

  /** Text is taken only if `isUtf8`, because it has been decoded already. */
  constructor(
    source: AsyncIterable<unknown>,
    readonly isUtf8 = true,
  ) {
    this.#source = withErrorKept(source);
  }

  /** A function that gives the next bytes, and none at the end. Its calls must not overlap. */
  reader(isLook: boolean): () => Promise<Uint8Array> {
    if (this.#isTaken)
      throw invalidArgument('This stream has been read, and cannot be read again. Make a new source.');
    this.#isTaken = !isLook;
    let index = 0;
    if (!isLook) return () => this.#kept.shift() ?? this.#next();
    return () => (this.#kept[index++] ??= this.#next().then((bytes) => Uint8Array.from(bytes)));
  }

  close(): Promise<void> {
    this.#isTaken = true;
    return (this.#open ??= openStream(this.#source)).close();
  }

  async #next(): Promise<Uint8Array> {
    this.#open ??= openStream(this.#source);
    while (this.#rest.length === 0) {
      const { done, value } = await this.#open.next();
      if (done && this.#half === '') break;
      this.#rest = this.#bytesOf(done ? ' ' : value);
    }
    const piece = this.#rest.subarray(0, MAX_PIECE_BYTES);
    this.#rest = this.#rest.subarray(piece.length);
    return piece;
  }

  #bytesOf(item: unknown): Uint8Array {
    if (typeof item === 'string') {
      if (!this.isUtf8)
        throw invalidArgument(
          'This stream yields text, which has been decoded. Leave out the encoding option, or pass bytes.',
        );
      const all = this.#half + item;
      const text = /[\ud800-\udbff]/.test(all.slice(-1)) ? all.slice(0, -1) : all;
      this.#half = all.slice(text.length);
      if (text.isWellFormed()) return Buffer.from(text);
    }
    const bytes = bytesOf(item);
    if (bytes) return bytes;
    throw invalidArgument(
      `A file's stream yields bytes or well-formed text, but this one yielded ${show(item)}. Pass a stream of rows to write directly.`,
    );
  }
}
