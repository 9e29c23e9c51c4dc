import { setMaxListeners } from 'node:events';
import { Semaphore } from '../async/semaphore.js';
import type { FileLocation, FragmentFiles, Reply, StoredFile } from '../binding/addon.js';
import { fromNative } from '../binding/load.js';
import { type StoreCallOptions, concurrencyOf } from '../storage/capabilities.js';
import { type ObjectStore, labelOf, notFound } from '../storage/object-store.js';
import type { FileCache } from '../table/file-cache.js';
import { isOurFileName } from '../table/file-names.js';
import type { DataFile, Fragment } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import type { BasePathResolver, BasePaths, ObjectRef } from '../table/base-path-resolver.js';
import { type StoredField, fieldIdsOf, hasBlobs } from '../table/fields.js';
import { explainReadError } from '../table/read-errors.js';
import { blobOriginOf } from './blobs/origin.js';
import { readDeletions } from './deletions.js';

/** What describing a fragment must know of the fields to read. */
export interface ReadFields {
  readonly ids: ReadonlySet<number>;
  readonly givesBlobs: boolean;
}

export function readFieldsOf(fields: readonly StoredField[]): ReadFields {
  return { ids: fieldIdsOf(fields), givesBlobs: hasBlobs(fields) };
}

/** The bytes at the end of a remote file that the addon reads first: its `COALESCE_GAP`. */
export const TAIL_BYTES = 256 << 10;

/** The files of a fragment that hold any of the fields to read. */
export function filesToRead({ files }: Fragment.$Properties, { ids }: ReadFields): DataFile.$Properties[] {
  return (files ?? []).filter((file) => file.fields?.some((id) => ids.has(id)));
}

/** The store of a fragment's first file, unless it is local. A base that cannot be opened fails later, in its read. */
export function remoteStoreOf(
  resolver: BasePathResolver,
  basePaths: BasePaths,
  { files }: Fragment.$Properties,
): ObjectStore | undefined {
  try {
    const { store } = resolver.dataDirWithId(basePaths, files?.[0]?.baseId);
    return store.capabilities?.isLocal || store.capabilities?.files ? undefined : store;
  } catch {
    return undefined;
  }
}

/** The bytes of a file from `start` to its end, which are in memory or on their way. */
interface Tail {
  readonly start: number;
  readonly bytes: Uint8Array | Promise<Uint8Array>;
}

interface TailOptions {
  /** Has the end of a remote file, or is given it once that has been fetched. */
  readonly cache?: FileCache;
  /** How many bytes at the end of a remote file to fetch before the addon asks. */
  readonly tailBytes?: number;
}

/**
 * Describes files to the addon, and serves its requests for byte ranges of remote ones. It must not refer to
 * the addon's scans: they hold it strongly, so such a cycle would never be collected.
 */
export class FileReads {
  /** The first error of a store. The addon only learns that there was one. */
  failure: unknown;
  /** Made on first use, because local files need none and a signal is slow to make. */
  #stop: AbortController | undefined;
  #isStopped = false;
  /** Keeps the requests to each store within the number that it declares. */
  readonly #permits = new Map<ObjectStore, Semaphore>();

  get #options(): StoreCallOptions {
    if (!this.#stop) setMaxListeners(0, (this.#stop = new AbortController()).signal);
    if (this.#isStopped) this.#stop.abort();
    return { signal: this.#stop.signal };
  }

  /**
   * A fragment as the addon takes it, with the files that hold any of the fields to read. `prefetch` says how many
   * bytes at the end of a remote file to fetch at once, before the addon asks.
   */
  async describeFragment(
    resolver: BasePathResolver,
    basePaths: BasePaths,
    fragment: Fragment.$Properties,
    fields: ReadFields,
    prefetch?: (file: DataFile.$Properties) => number,
  ): Promise<FragmentFiles> {
    const describe = async (file: DataFile.$Properties): Promise<StoredFile> => {
      const ref = resolver.ofDataFile(basePaths, file);
      // Another client may give a new file the name of an old one.
      const cache = isOurFileName(file.path ?? '') ? resolver.reads.cache : undefined;
      await cache?.loading(ref.store, ref.key);
      const blobOrigin = fields.givesBlobs ? blobOriginOf(resolver, basePaths, file) : undefined;
      return { ...(await this.describe(ref, file, { cache, tailBytes: prefetch?.(file) })), blobOrigin };
    };
    const [deletions, ...files] = await Promise.all([
      fragment.deletionFile
        ? this.#request(resolver.root, (options) => readDeletions(resolver, basePaths, fragment, options))
        : undefined,
      ...filesToRead(fragment, fields).map(describe),
    ]);
    return { id: toNumber(fragment.id), files, deletions, physicalRows: toNumber(fragment.physicalRows) };
  }

  /** A data file as the addon takes it. */
  async describe(ref: ObjectRef, file: DataFile.$Properties, options: TailOptions = {}): Promise<StoredFile> {
    const { store, key } = ref;
    const label = labelOf(store, key);
    const size =
      toNumber(file.fileSizeBytes) || (await this.#request(store, (call) => store.head(key, call)))?.size;
    if (size === undefined) throw notFound(label);
    const path = store.capabilities?.files?.pathOf(key);
    const location = path === undefined ? this.#reader(ref, size, options) : { path };
    const columns = { fields: file.fields ?? [], columns: file.columnIndices ?? [] };
    return { ...location, ...columns, label, size, hasChecksums: isOurFileName(file.path ?? '') };
  }

  #reader(ref: ObjectRef, size: number, { cache, tailBytes = 0 }: TailOptions): FileLocation {
    const fetch = async (start: number, end: number): Promise<Uint8Array> => {
      const { store, key } = ref;
      const bytes = await this.#request(store, (options) => store.get(key, { start, end }, options));
      if (end === size && bytes.length === end - start) cache?.add(store, key, bytes);
      return bytes;
    };
    const cached = cache?.get(ref.store, ref.key);
    let tail: Tail | undefined = cached && { start: size - cached.length, bytes: cached };
    if (tailBytes > (cached?.length ?? 0) && cached?.length !== size) {
      const start = Math.max(0, size - tailBytes);
      const bytes = fetch(start, size);
      // A failure is reported when the addon asks for the bytes.
      bytes.catch(() => {});
      tail = { start, bytes };
    }

    const read = async (reply: Reply, start: number, end: number): Promise<void> => {
      try {
        reply.resolve(
          tail && start >= tail.start
            ? (await tail.bytes).subarray(start - tail.start, end - tail.start)
            : await fetch(start, end),
        );
      } catch (error) {
        this.failure ??= error;
        reply.reject();
      }
    };
    return { read };
  }

  #request<T>(store: ObjectStore, send: (options: StoreCallOptions) => Promise<T>): Promise<T> {
    if (!this.#permits.has(store)) this.#permits.set(store, new Semaphore(concurrencyOf(store)));
    return this.#permits.get(store)!.run(() => send(this.#options));
  }

  /** The error to throw for a failed read: the signal's reason, or else the store's or the addon's, with its context. */
  async errorOf(
    thrown: unknown,
    resolver: BasePathResolver,
    basePaths: BasePaths,
    signal: AbortSignal | undefined,
  ): Promise<unknown> {
    return signal?.aborted
      ? signal.reason
      : explainReadError(resolver, basePaths, this.failure ?? fromNative(thrown));
  }

  stop(): void {
    this.#isStopped = true;
    this.#stop?.abort();
  }
}
