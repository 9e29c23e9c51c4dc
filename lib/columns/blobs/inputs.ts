// The values that a blob column takes.
import { Socket } from 'node:net';
import { Readable } from 'node:stream';
import { withErrorKept } from '../../async/stream.js';
import { isStruct } from '../values/kinds.js';
import { LazyBlob } from './handle.js';

/** What gives the bytes of a blob that are not in its batch. */
export type BlobSource = Uint8Array | Blob | LazyBlob | AsyncIterable<unknown>;

/** Whether `value` is a `Blob` or a `File`, of any realm. */
export function isWebBlob(value: unknown): value is Blob {
  return /^\[object (Blob|File)]$/.test(Object.prototype.toString.call(value));
}

export function isStream(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === 'object' && value !== null && Symbol.asyncIterator in value;
}

/** Whether `value` is one that only a blob column takes. */
export function isBlobLike(value: unknown): value is Exclude<BlobSource, Uint8Array> {
  return value instanceof LazyBlob || isWebBlob(value) || isStream(value);
}

/** The streams that a write has read. Most cannot tell that, and would give an empty blob the next time. */
export const consumedStreams = new WeakSet<object>();

/** Whether some of a stream's bytes are known to be gone. A stream that has failed is left to give its own error. */
export function hasBeenRead(stream: AsyncIterable<unknown>): boolean {
  return (
    consumedStreams.has(stream) || (Readable.isDisturbed(stream as Readable) && !(stream as Readable).errored)
  );
}

const held = new WeakSet<object>();

/** Makes a stream wait for its turn: its failure does not end the process, and its bytes are not discarded. */
export function holdStream(stream: object): void {
  if (held.has(stream)) return;
  held.add(withErrorKept(stream));
  // When a child process exits, Node drains its output unless that has a listener of this kind.
  if (stream instanceof Socket) stream.on('readable', () => {});
}

/** How deep into a row, and how far into an array, streams are looked for. */
const [MAX_SEARCH_DEPTH, MAX_LEADING_NULLS] = [5, 100];

/** The streams in a value. An array is searched only if its first item that is not null has one. No getter is called. */
export function streamsIn(root: unknown): object[] {
  const streams: object[] = [];
  // Each object is searched once, or one that contains itself many times over would take hours.
  const seen = new Set<object>();
  function search(value: unknown, depth: number): void {
    if (typeof value !== 'object' || value === null || depth > MAX_SEARCH_DEPTH) return;
    if (isStream(value)) return void streams.push(value);
    if (seen.has(value)) return;
    seen.add(value);
    if (Array.isArray(value)) {
      const before = streams.length;
      search(firstOf(value), depth + 1);
      if (streams.length > before) for (const item of value) search(item, depth + 1);
    } else if (isStruct(value)) {
      for (const key of Object.keys(value))
        search(Object.getOwnPropertyDescriptor(value, key)?.value, depth + 1);
    }
  }
  search(root, 0);
  return streams;
}

function firstOf(items: readonly unknown[]): unknown {
  for (let index = 0; index < Math.min(items.length, MAX_LEADING_NULLS); index++)
    if (items[index] !== null && items[index] !== undefined) return items[index];
  return undefined;
}
