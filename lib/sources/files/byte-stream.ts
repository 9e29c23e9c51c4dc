import { bytesOf } from '../../columns/values/kinds.js';
import { invalidArgument, show } from '../../errors.js';
import { method, option, phrase } from '../../wording.js';
import { type OpenStream, openStream, withErrorKept } from '../../async/stream.js';

/** The most bytes to hand to the addon at once. It copies them on the JavaScript thread, which must not stall. */
const MAX_PIECE_BYTES = 1 << 20;

/**
 * A stream of a file's bytes, which can be consumed once. Before that its start may be peeked at, as `inspect`
 * does: the peeked bytes are kept, and given again to the reader that consumes the stream.
 */
export class ByteStream {
  readonly #source: AsyncIterable<unknown>;
  readonly #peeked: Promise<Uint8Array>[] = [];
  #open: OpenStream | undefined;
  #rest: Uint8Array = new Uint8Array(0);
  /** The first half of a surrogate pair that ended the last string, kept until the next string completes it. */
  #highSurrogate = '';
  #isConsumed = false;

  /**
   * `source` may yield strings only if `isUtf8`, because no other encoding can apply to text that is decoded
   * already.
   */
  constructor(
    source: AsyncIterable<unknown>,
    readonly isUtf8 = true,
  ) {
    this.#source = withErrorKept(source);
  }

  /**
   * Gives a function that resolves to the next bytes, and to an empty array at the end. Its calls must not
   * overlap. Unless `isPeek` is set, this consumes the stream.
   */
  reader(isPeek: boolean): () => Promise<Uint8Array> {
    if (this.#isConsumed)
      throw invalidArgument('This stream has been read, and cannot be read again.', {
        remedy: 'make a new source',
      });
    this.#isConsumed = !isPeek;
    let index = 0;
    if (!isPeek) return () => this.#peeked.shift() ?? this.#next();
    return () => (this.#peeked[index++] ??= this.#next().then((bytes) => Uint8Array.from(bytes)));
  }

  close(): Promise<void> {
    this.#isConsumed = true;
    return (this.#open ??= openStream(this.#source)).close();
  }

  async #next(): Promise<Uint8Array> {
    this.#open ??= openStream(this.#source);
    while (this.#rest.length === 0) {
      const { done, value } = await this.#open.next();
      if (done && this.#highSurrogate === '') break;
      this.#rest = this.#bytesOf(done ? ' ' : value);
    }
    const piece = this.#rest.subarray(0, MAX_PIECE_BYTES);
    this.#rest = this.#rest.subarray(piece.length);
    return piece;
  }

  #bytesOf(item: unknown): Uint8Array {
    if (typeof item === 'string') {
      if (!this.isUtf8)
        throw invalidArgument('This stream yields text, which has been decoded.', {
          remedy: [phrase`leave out ${option('encoding', { text: 'the encoding option' })}`, 'pass bytes'],
        });
      const all = this.#highSurrogate + item;
      const text = /[\ud800-\udbff]/.test(all.slice(-1)) ? all.slice(0, -1) : all;
      this.#highSurrogate = all.slice(text.length);
      if (text.isWellFormed()) return Buffer.from(text);
    }
    const bytes = bytesOf(item);
    if (bytes) return bytes;
    throw invalidArgument(
      `A file's stream yields bytes or well-formed text, but this one yielded ${show(item)}.`,
      { remedy: phrase`pass a stream of rows to ${method('write')} directly` },
    );
  }
}
