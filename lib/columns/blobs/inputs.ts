// The values that a blob column takes.
import { LazyBlob } from './handle.js';

/** A value whose bytes are not in its batch, but are read when the batch is written. */
export type PendingBlob = Uint8Array | Blob | LazyBlob | AsyncIterable<unknown>;

/** Whether `value` is a `Blob` or a `File`, of any realm. */
export function isWebBlob(value: unknown): value is Blob {
  return /^\[object (Blob|File)]$/.test(Object.prototype.toString.call(value));
}

export function isStream(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === 'object' && value !== null && Symbol.asyncIterator in value;
}

/** Whether `value` is one that only a blob column takes. */
export function isBlobLike(value: unknown): value is Exclude<PendingBlob, Uint8Array> {
  return value instanceof LazyBlob || isWebBlob(value) || isStream(value);
}
