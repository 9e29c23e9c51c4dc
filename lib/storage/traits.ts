// What the built-in stores tell the rest of the package beyond the ObjectStore interface.
import type { ObjectStore } from './object-store.js';

export interface Traits {
  /** The same object for all stores that reach the same service in the same way. */
  readonly service: object;
  /** Whether `create` is known to refuse a key that exists. */
  readonly isTrusted: boolean;
  /** The names of the folders in the root, without listing what they hold. */
  readonly folders?: (signal: AbortSignal | undefined) => Promise<string[]>;
  readonly unfinishedUploads?: (signal: AbortSignal | undefined) => Promise<UnfinishedUpload[]>;
}

/** An object that is being stored in parts, or whose writer died doing so. */
export interface UnfinishedUpload {
  readonly key: string;
  readonly started: Date;
  readonly abort: () => Promise<unknown>;
}

const traits = new WeakMap<ObjectStore, Traits>();
const unanswered = new WeakSet<object>();

export function withTraits(store: ObjectStore, given: Traits): ObjectStore {
  traits.set(store, given);
  return store;
}

export function traitsOf(store: ObjectStore): Traits {
  return traits.get(store) ?? { service: store, isTrusted: false };
}

/** Marks the error of a request that got no answer, and so may still take effect. */
export function markUnanswered<Failure extends object>(error: Failure): Failure {
  unanswered.add(error);
  return error;
}

export function isUnanswered(error: unknown): boolean {
  return typeof error === 'object' && error !== null && unanswered.has(error);
}
