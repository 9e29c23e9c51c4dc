// In a native batch, a blob is either its bytes or a reference: text by which JavaScript finds them.
//
//   a blob that a write was given   +<its index among the batch's pending blobs>
//   a blob that a scan has found    <origin's id>:<what the origin makes sense of>
import { type BlobContent, LazyBlob } from './handle.js';
import type { BlobSource } from './inputs.js';

/** What a scan's references lead to: one dataset, as one set of storage options reaches it. */
export interface BlobOrigin {
  open(reference: string): BlobContent;
}

const origins = new Map<number, WeakRef<BlobOrigin>>();
const collected = new FinalizationRegistry<number>((id) => origins.delete(id));
let lastId = 0;

/** Gives the id that begins the references of `origin`. They hold for as long as something else keeps it alive. */
export function registerOrigin(origin: BlobOrigin): number {
  origins.set(++lastId, new WeakRef(origin));
  collected.register(origin, lastId);
  return lastId;
}

export function pendingReference(index: number): string {
  return `+${index}`;
}

/** The index in a reference to a pending blob; `undefined` for any other reference. */
export function pendingIndexOf(reference: string): number | undefined {
  return reference.startsWith('+') ? Number(reference) : undefined;
}

/** The content behind a reference that a scan gave. */
export function contentOf(reference: string): BlobContent {
  return origins.get(Number.parseInt(reference, 10))!.deref()!.open(reference);
}

/** The blob behind a reference in a batch that has these pending blobs. */
export function blobOf(reference: string, pending: readonly BlobSource[] = []): BlobSource {
  const index = pendingIndexOf(reference);
  return index === undefined ? new LazyBlob(contentOf(reference), reference) : pending[index]!;
}
