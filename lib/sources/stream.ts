import { clearTimeout, setTimeout } from 'node:timers';

/** How long a source that is busy making its next item gets to notice that it was closed. */
const GRACE_MS = 200;

/** An async source being read. Unlike `for await`, it can be closed while an item is awaited. */
export interface OpenStream {
  next(): Promise<IteratorResult<unknown>>;
  /** Never fails: the error that led to closing is the one to report. */
  close(): Promise<void>;
}

/** A Node stream that fails with no listener ends the process. Reading it later gives the error. */
export function withErrorKept<Stream extends object>(source: Stream): Stream {
  if ('pipe' in source && 'on' in source && typeof source.on === 'function') source.on('error', () => {});
  return source;
}

export function openStream(source: AsyncIterable<unknown>): OpenStream {
  if ('getReader' in source && typeof source.getReader === 'function') {
    const reader = (source as ReadableStream<unknown>).getReader();
    return {
      next: () => reader.read() as Promise<IteratorResult<unknown>>,
      close: () => briefly(() => reader.cancel()),
    };
  }
  const iterator = source[Symbol.asyncIterator]();
  const close = (): unknown => {
    // A Node stream's iterator would wait for the next chunk before it let go.
    if ('destroy' in source && typeof source.destroy === 'function') source.destroy();
    return iterator.return?.();
  };
  return { next: () => iterator.next(), close: () => briefly(close) };
}

async function briefly(close: () => unknown): Promise<void> {
  let timer;
  const grace = new Promise((resolve) => (timer = setTimeout(resolve, GRACE_MS)));
  await Promise.race([(async () => close())().catch(() => {}), grace]);
  clearTimeout(timer);
}
