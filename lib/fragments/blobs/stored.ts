// Reads the bytes of a stored blob, and checks them if lancewright wrote them.
import { addon, fromNative } from '../../binding/load.js';
import type { BlobContent } from '../../columns/blobs/handle.js';
import { type LanceError, amended, corrupt, hasCode } from '../../errors.js';
import { labelOf } from '../../storage/object-store.js';
import type { BasePathResolver, ObjectRef } from '../../table/base-path-resolver.js';

/** In our blob files each blob is followed by a checksum for each of its blocks. See native/file/src/blobs.rs. */
const BLOCK_BYTES = 64 << 10;
const CHECKSUM_BYTES = 8;

/** Ranges that lie no further apart than this are fetched with one request. */
export const MAX_GAP = 128 << 10;

/**
 * The addon reads up to this much of a local file, which saves Node's calls for opening and closing it. Its buffers
 * are freed later than Node's own, so a stream of large pieces would take hundreds of megabytes.
 */
const MAX_NATIVE_BYTES = 2 << 20;

/** Fetches consecutive ranges of the file that holds a blob. They may be short past the file's end. */
export type Fetch = (position: number, lengths: readonly number[]) => Promise<Uint8Array[]>;

/** Cuts consecutive ranges out of `bytes`, from `position` on. */
export function rangesOf(bytes: Uint8Array, position: number, lengths: readonly number[]): Uint8Array[] {
  let end = position;
  return lengths.map((length) => bytes.subarray(end, (end += length)));
}

/** A blob that lies at `position` in `file`. */
export class StoredBlob implements BlobContent {
  constructor(
    readonly resolver: BasePathResolver,
    readonly file: ObjectRef,
    readonly position: number,
    readonly size: number,
    readonly hasChecksums: boolean,
  ) {}

  /** The position after the blob and its checksums. */
  get end(): number {
    return this.hasChecksums
      ? this.#checksumAt(Math.ceil(this.size / BLOCK_BYTES))
      : this.position + this.size;
  }

  async fetch(start: number, lengths: readonly number[], signal?: AbortSignal): Promise<Uint8Array[]> {
    signal?.throwIfAborted();
    const { store, key } = this.file;
    const path = store.capabilities?.files?.pathOf(key);
    const end = lengths.reduce((sum, length) => sum + length, start);
    if (path !== undefined && end - start <= MAX_NATIVE_BYTES) {
      const reading = addon().readConsecutive(path, start, [...lengths]);
      const buffers = await reading.catch((error: unknown) => Promise.reject(fromNative(error)));
      return buffers.map((buffer) => new Uint8Array(buffer));
    }
    return rangesOf(await store.get(key, { start, end }, { signal }), 0, lengths);
  }

  async read(start: number, end: number, signal?: AbortSignal, fetch?: Fetch): Promise<Uint8Array> {
    const exactly = async (position: number, ...lengths: number[]): Promise<Uint8Array[]> => {
      const ranges = await (fetch?.(position, lengths) ?? this.fetch(position, lengths, signal));
      if (ranges.some(({ length }, index) => length < lengths[index]!))
        throw this.#damaged('it ends within a blob');
      return ranges;
    };
    try {
      if (!this.hasChecksums) return (await exactly(this.position + start, end - start))[0]!;
      const [first, last] = [Math.floor(start / BLOCK_BYTES), Math.ceil(end / BLOCK_BYTES)];
      const [from, to] = [this.#blockAt(first), this.#blockAt(last)];
      const [gap, checksumBytes] = [this.#checksumAt(first) - to, (last - first) * CHECKSUM_BYTES];
      const ranges =
        gap > MAX_GAP
          ? (await Promise.all([exactly(from, to - from), exactly(to + gap, checksumBytes)])).flat()
          : await exactly(from, to - from, gap, checksumBytes);
      const [blocks, checksums] = [ranges[0]!, ranges.at(-1)!];
      if (!addon().hasBlobChecksums(blocks, checksums))
        throw this.#damaged(`the blob at byte ${this.position} does not match its checksum`);
      return blocks.subarray(start - first * BLOCK_BYTES, end - first * BLOCK_BYTES);
    } catch (error) {
      const remedy = 'if a cleanup has removed its version, read the row again from a later one';
      throw this.resolver.withBaseName(
        hasCode(error, 'NOT_FOUND') ? amended(error as LanceError, { remedy }) : error,
      );
    }
  }

  #blockAt(block: number): number {
    return this.position + Math.min(block * BLOCK_BYTES, this.size);
  }

  #checksumAt(block: number): number {
    return this.position + this.size + block * CHECKSUM_BYTES;
  }

  #damaged(problem: string): Error {
    return corrupt(labelOf(this.file.store, this.file.key), problem);
  }
}
