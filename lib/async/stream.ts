// Reads Node streams, web streams and async iterables through one interface that can be closed at any time.
import { Readable } from 'node:stream';
import { clearTimeout, setTimeout } from 'node:timers';

/** How long a source that is busy making its next item gets to notice that it was closed. */
const GRACE_MS = 200;

/** What `nextReady` gives when the next item must be awaited. */
export const NOT_READY = Symbol('not ready');

/** An async source being read. Unlike `for await`, it can be closed while an item is awaited. */
export interface OpenStream {
  next(): Promise<IteratorResult<unknown>>;
  /** Takes the next item without a promise, if the source has one in its buffer. Else gives {@link NOT_READY}. */
  nextReady(): unknown;
  /** Closes the source. It never rejects, because the error that led to closing is the one to report. */
  close(): Promise<void>;
}

/**
 * Adds an empty error listener to a Node stream, because a stream that fails without one ends the process. The
 * stream keeps its error, and gives it when it is read.
 */
export function withErrorKept<Stream extends object>(source: Stream): Stream {
  if ('pipe' in source && 'on' in source && typeof source.on === 'function') source.on('error', () => {});
  return source;
}

export function openStream(source: AsyncIterable<unknown>): OpenStream {
  if ('getReader' in source && typeof source.getReader === 'function') {
    const reader = (source as ReadableStream<unknown>).getReader();
    return {
      next: () => reader.read() as Promise<IteratorResult<unknown>>,
      nextReady: () => NOT_READY,
      close: () => closeWithinGrace(() => reader.cancel()),
    };
  }
  const iterator = source[Symbol.asyncIterator]();
  const close = (): unknown => {
    // Destroy a Node stream first, because its iterator's `return` would wait for the next chunk.
    if ('destroy' in source && typeof source.destroy === 'function') source.destroy();
    return iterator.return?.();
  };
  // A subclass with an iterator of its own may give other items than `read` does.
  const isNodeStream = source[Symbol.asyncIterator] === Readable.prototype[Symbol.asyncIterator];
  const stream = source as Readable;
  const nextReady = (): unknown => {
    const item: unknown = isNodeStream && !stream.destroyed ? stream.read() : null;
    return item === null ? NOT_READY : item;
  };
  return { next: () => iterator.next(), nextReady, close: () => closeWithinGrace(close) };
}

/** Calls `close`, ignores its failure, and waits for it no longer than {@link GRACE_MS}. */
async function closeWithinGrace(close: () => unknown): Promise<void> {
  let timer;
  const grace = new Promise((resolve) => (timer = setTimeout(resolve, GRACE_MS)));
  await Promise.race([(async () => close())().catch(() => {}), grace]);
  clearTimeout(timer);
}
