// Reads the bytes of a stored blob, and checks them if lancewright wrote them.
import { addon } from '../../binding/load.js';
import type { BlobContent } from '../../columns/blobs/handle.js';
import { corrupt } from '../../errors.js';
import { type ByteRange, labelOf } from '../../storage/object-store.js';
import type { BasePathResolver, ObjectRef } from '../../table/base-path-resolver.js';

/** In our blob files each blob is followed by a checksum for each of its blocks. See native/file/src/blobs.rs. */
const BLOCK_BYTES = 64 << 10;
const CHECKSUM_BYTES = 8;

/** Ranges that lie no further apart than this are fetched with one request. */
export const MAX_GAP = 128 << 10;

/** Fetches a range of the file that holds a blob. */
export type Fetch = (range: ByteRange) => Promise<Uint8Array>;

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

  readonly fetch: Fetch = (range) => this.file.store.get(this.file.key, range);

  async read(start: number, end: number, fetch = this.fetch): Promise<Uint8Array> {
    const exactly = async (from: number, to: number): Promise<Uint8Array> => {
      const bytes = await fetch({ start: from, end: to });
      if (bytes.length < to - from) throw this.#damaged('it ends within a blob');
      return bytes;
    };
    try {
      if (!this.hasChecksums) return await exactly(this.position + start, this.position + end);
      const [first, last] = [Math.floor(start / BLOCK_BYTES), Math.ceil(end / BLOCK_BYTES)];
      const [from, to] = [first, last].map(
        (block) => this.position + Math.min(block * BLOCK_BYTES, this.size),
      );
      const [sumsFrom, sumsTo] = [this.#checksumAt(first), this.#checksumAt(last)];
      const [blocks, checksums] = await (sumsFrom - to! > MAX_GAP
        ? Promise.all([exactly(from!, to!), exactly(sumsFrom, sumsTo)])
        : exactly(from!, sumsTo).then((both) => [
            both.subarray(0, to! - from!),
            both.subarray(sumsFrom - from!),
          ]));
      if (!addon().hasBlobChecksums(blocks!, checksums!))
        throw this.#damaged(`the blob at byte ${this.position} does not match its checksum`);
      return blocks!.subarray(start - first * BLOCK_BYTES, end - first * BLOCK_BYTES);
    } catch (error) {
      throw this.resolver.withBaseName(error);
    }
  }

  #checksumAt(block: number): number {
    return this.position + this.size + block * CHECKSUM_BYTES;
  }

  #damaged(problem: string): Error {
    return corrupt(labelOf(this.file.store, this.file.key), problem);
  }
}
