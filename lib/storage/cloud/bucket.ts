// What each cloud provides. `store.ts` makes an `ObjectStore` of it.
import type { Phrase } from '../../wording.js';
import type { ByteRange, ListedObject, ObjectInfo } from '../object-store.js';

/**
 * The requests to one bucket or container. Each method makes one attempt, reads the whole response and rejects with
 * its SDK's own error. A `name` is an object's whole key in the bucket.
 */
export interface Bucket {
  /** An object that all buckets of one client share. */
  readonly service: object;
  /** How many requests one operation may have in flight. */
  readonly concurrentRequests: number;
  /** Translates what one of the other methods has rejected with. */
  explain(error: unknown): Failure;
  get(name: string, query: ReadQuery, signal: AbortSignal): Promise<Uint8Array>;
  /** Describes an object. Gives `undefined` if the name is that of a folder. */
  head(name: string, signal: AbortSignal): Promise<ObjectInfo | undefined>;
  list(query: ListQuery, signal: AbortSignal): Promise<ListPage>;
  put(name: string, bytes: Uint8Array, signal: AbortSignal): Promise<void>;
  /** Stores the bytes unless the name is taken, and says whether it did. */
  create(name: string, bytes: Uint8Array, signal: AbortSignal): Promise<boolean>;
  /** The store's capability of this name, for a service that limits how often one object may be written. */
  checksConditions?(name: string, signal: AbortSignal): Promise<boolean>;
  startUpload(name: string, signal: AbortSignal): Promise<PartedUpload>;
  delete(name: string, signal: AbortSignal): Promise<void>;
  /** The most names that {@link Bucket.deleteMany} takes. */
  readonly maxDeletes: number;
  /** Deletes objects in one request, and gives the names of those that may still exist. */
  deleteMany(names: readonly string[], signal: AbortSignal): Promise<string[]>;
}

/** Asks for an object's bytes. */
export interface ReadQuery {
  /** A range that is not empty. Default: the whole object. */
  readonly range?: ByteRange;
  /** The `etag` that the object must still have. */
  readonly ifMatch?: string;
}

/** Asks for one page of a listing. */
export interface ListQuery {
  readonly prefix: string;
  /** With a delimiter, the objects in subfolders are left out, and the page has the subfolders instead. */
  readonly delimiter?: '/';
  /** The most entries in the page. Default: the service's limit. */
  readonly limit?: number;
  /** The `next` of the page before. */
  readonly token?: string;
}

/** One page of a listing, with whole names. It may be empty and still have a successor. */
export interface ListPage {
  readonly objects: readonly ListedObject[];
  /** The prefixes of the subfolders, each with its final `/`. */
  readonly folders: readonly string[];
  readonly next?: string;
}

/** An object that is being stored in parts. It appears only once all have arrived. Any call may be repeated. */
export interface PartedUpload {
  readonly maxParts: number;
  /** Whether each part must have arrived before the next is sent. */
  readonly isSequential?: boolean;
  sendPart(part: Part, signal: AbortSignal): Promise<void>;
  /** Joins the parts, where the last part does not do so. `size` is the sum of their sizes. */
  complete?(size: number, signal: AbortSignal): Promise<void>;
  /** Discards the parts, where the service has a request for that. */
  abort?(signal: AbortSignal): Promise<void>;
}

export interface Part {
  /** The part's number, from 0. */
  readonly index: number;
  /** The offset of the part's first byte in the object. */
  readonly offset: number;
  readonly bytes: Buffer;
  readonly isLast: boolean;
}

/** Why a request failed, in terms that are the same for every cloud. */
export interface Failure {
  /** The response's HTTP status; `undefined` if none came. */
  readonly status?: number;
  /** The service's name for the error, such as `NoSuchBucket`, or else the name of the SDK's error. */
  readonly name: string;
  /** Node's code for an error of the network, such as `ECONNRESET`. */
  readonly code?: string;
  readonly message: string;
  /** Whether a retry may succeed, although neither the status nor the code says so. */
  readonly isTransient?: boolean;
  /** Whether the request was never sent, because the SDK had no credentials for it. */
  readonly lacksCredentials?: boolean;
  /** Whether a 404 is about the bucket, and not about an object in it. */
  readonly isBucketMissing?: boolean;
  /** Whether the SDK sent the request more than once. An earlier try may then have taken effect. */
  readonly wasRepeated?: boolean;
  readonly remedy?: readonly Phrase[];
}
