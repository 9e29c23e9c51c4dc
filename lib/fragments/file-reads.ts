import { setMaxListeners } from 'node:events';
import type { FileLocation, FragmentFiles, Reply, StoredFile } from '../binding/addon.js';
import { fromNative } from '../binding/load.js';
import type { StoreCallOptions } from '../storage/capabilities.js';
import { labelOf, notFound } from '../storage/object-store.js';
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

  get #options(): StoreCallOptions {
    if (!this.#stop) setMaxListeners(0, (this.#stop = new AbortController()).signal);
    if (this.#isStopped) this.#stop.abort();
    return { signal: this.#stop.signal };
  }

  /** A fragment as the addon takes it, with the files that hold any of the fields to read. */
  async describeFragment(
    resolver: BasePathResolver,
    basePaths: BasePaths,
    fragment: Fragment.$Properties,
    { ids, givesBlobs }: ReadFields,
  ): Promise<FragmentFiles> {
    const wanted = (fragment.files ?? []).filter((file) => file.fields?.some((id) => ids.has(id)));
    const [deletions, ...files] = await Promise.all([
      fragment.deletionFile ? readDeletions(resolver, basePaths, fragment, this.#options) : undefined,
      ...wanted.map(async (file) => ({
        ...(await this.describe(resolver.ofDataFile(basePaths, file), file)),
        blobOrigin: givesBlobs ? blobOriginOf(resolver, basePaths, file) : undefined,
      })),
    ]);
    return { id: toNumber(fragment.id), files, deletions, physicalRows: toNumber(fragment.physicalRows) };
  }

  /** A data file as the addon takes it. */
  async describe(ref: ObjectRef, file: DataFile.$Properties): Promise<StoredFile> {
    const label = labelOf(ref.store, ref.key);
    const size = toNumber(file.fileSizeBytes) || (await ref.store.head(ref.key, this.#options))?.size;
    if (size === undefined) throw notFound(label);
    const columns = { fields: file.fields ?? [], columns: file.columnIndices ?? [] };
    return { ...this.#locate(ref), ...columns, label, size, hasChecksums: isOurFileName(file.path ?? '') };
  }

  #locate({ store, key }: ObjectRef): FileLocation {
    const path = store.capabilities?.files?.pathOf(key);
    if (path !== undefined) return { path };
    const read = async (reply: Reply, start: number, end: number): Promise<void> => {
      try {
        reply.resolve(await store.get(key, { start, end }, this.#options));
      } catch (error) {
        this.failure ??= error;
        reply.reject();
      }
    };
    return { read };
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
