import { writeSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { SerialQueue } from '../../async/queue.js';
import { LanceError, messageOf } from '../../errors.js';
import { storageError } from '../../storage/object-store.js';
import type { Entry } from '../entry.js';
import { COPIED, type LogFolder, segmentKey } from './folder.js';
import { encodeFrame } from './frames.js';
import { type LogIdentity, type LogPosition, positionOf } from './identity.js';
import { WATERMARK, encodeWatermark } from './watermark.js';

const MAX_SEGMENT_BYTES = 64 << 20;

interface Segment {
  readonly key: string;
  /** The number of its last entry. */
  last: number;
  bytes: number;
}

/** One run of an appender's write-ahead log. It begins empty, and numbers its entries from 1. */
export class Log {
  readonly position: LogPosition;
  readonly #folder: LogFolder;
  readonly #id: string;
  readonly #watermark: FileHandle;
  readonly #queue = new SerialQueue();
  #segments: Segment[] = [];
  #current: { segment: Segment; handle: FileHandle } | undefined;
  #last = 0;
  #committed = 0;
  #isClosed = false;

  /** The folder must hold no segment, and `identity` must be stored there. */
  static async open(folder: LogFolder, identity: LogIdentity): Promise<Log> {
    const path = folder.files.pathOf(WATERMARK);
    const watermark = await open(path, 'w').catch((error: unknown) => {
      throw storageError('write', path, error);
    });
    return new Log(folder, identity, watermark);
  }

  private constructor(folder: LogFolder, identity: LogIdentity, watermark: FileHandle) {
    this.position = positionOf(identity);
    this.#folder = folder;
    this.#id = identity.id;
    this.#watermark = watermark;
  }

  get uri(): string {
    return this.#folder.store.uri;
  }

  get bytes(): number {
    return this.#segments.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /**
   * Numbers the entries and syncs them. `version` is the latest of the dataset that is known. After a
   * failure other than `COMMIT_UNKNOWN` the log lacks them.
   */
  write(entries: readonly Entry[], version: number): Promise<void> {
    return this.#queue.add(async () => {
      const first = this.#last + 1;
      const pieces = await encodeFrame(entries, { sequence: first, version }, this.#id);
      const { segment, handle } = await this.#open(first);
      const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
      try {
        const { bytesWritten } = await handle.writev(pieces, segment.bytes);
        if (bytesWritten < length) throw new Error('the disk took only a part, and may be full');
        if (this.#folder.files.fsync) await handle.datasync();
      } catch (error) {
        throw await this.#takeBack(segment, handle, error);
      }
      for (const [index, entry] of entries.entries()) entry.logged = { sequence: first + index, version };
      segment.last = this.#last += entries.length;
      segment.bytes += length;
      this.#writeWatermark();
    });
  }

  /** Removes the segments that hold nothing after entry `committed`. Later entries begin a new one. */
  async release(committed: number): Promise<void> {
    const done = await this.#queue.add(async () => {
      // A commit that was abandoned may still land, when the folder is the next appender's.
      if (this.#isClosed) return [];
      this.#committed = committed;
      this.#writeWatermark();
      await this.#closeSegment();
      const keys = this.#segments.filter(({ last }) => last <= committed).map(({ key }) => key);
      this.#segments = this.#segments.filter(({ last }) => last > committed);
      // The name of a segment without entries is the next one's too, so that goes before the turn ends.
      if (committed < this.#last) return keys;
      await this.#folder.store.delete(keys);
      return [];
    });
    await this.#folder.store.delete(done);
  }

  /** Keeps the next appender from taking the dataset's position for this log's, now that a copy has moved it. */
  markCopied(): Promise<void> {
    return this.#queue.add(async () => {
      if (!this.#isClosed) await this.#folder.store.put(COPIED, new Uint8Array());
    });
  }

  close(): Promise<void> {
    const closing = this.#queue.add(async () => {
      this.#isClosed = true;
      await Promise.all([this.#closeSegment(), this.#watermark.close().catch(() => {})]);
    });
    return closing.finally(() => this.#folder.lock.release());
  }

  /** Synchronous, because 16 bytes into the page cache cost far less than a trip to the thread pool. */
  #writeWatermark(): void {
    const bytes = encodeWatermark({ acknowledged: this.#last, committed: this.#committed }, this.#id);
    try {
      writeSync(this.#watermark.fd, bytes, 0, bytes.length, 0);
    } catch {
      // A watermark that is behind only proves less.
    }
  }

  async #open(first: number): Promise<{ segment: Segment; handle: FileHandle }> {
    if (this.#current && this.#current.segment.bytes < MAX_SEGMENT_BYTES) return this.#current;
    await this.#closeSegment();
    const segment = { key: segmentKey(first), last: first - 1, bytes: 0 };
    const path = this.#folder.files.pathOf(segment.key);
    try {
      // A try that failed may have left it, with no entry.
      this.#current = { segment, handle: await open(path, 'w') };
      this.#segments = [...this.#segments.filter(({ key }) => key !== segment.key), segment];
      await this.#folder.files.syncFolder('');
      return this.#current;
    } catch (error) {
      await this.#closeSegment();
      throw storageError('write', path, error);
    }
  }

  /** Cuts off a frame that was not synced, so that rows whose callers were refused are not replayed. */
  async #takeBack({ key, bytes }: Segment, handle: FileHandle, cause: unknown): Promise<LanceError> {
    const file = this.#folder.files.pathOf(key);
    try {
      await handle.truncate(bytes);
      await handle.sync();
      return storageError('write', file, cause);
    } catch {
      const message = `Cannot write ${file}: ${messageOf(cause)}. The next appender on this log may or may not find these rows in it.`;
      return new LanceError('COMMIT_UNKNOWN', message, { file, cause });
    }
  }

  async #closeSegment(): Promise<void> {
    const handle = this.#current?.handle;
    this.#current = undefined;
    // All that counts has been synced.
    await handle?.close().catch(() => {});
  }
}
