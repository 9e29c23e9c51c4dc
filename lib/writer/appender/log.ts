import { type FileHandle, open } from 'node:fs/promises';
import { LanceError, messageOf } from '../../errors.js';
import type { Disk } from '../../storage/disk.js';
import { diskOf } from '../../storage/local.js';
import { storageError } from '../../storage/object-store.js';
import { LOG_PREFIX } from '../../table/snapshot.js';
import type { Entry } from './entry.js';
import { encodeFrame } from './frames.js';
import { type LogFolder, type Segment, segmentKey } from './log-folder.js';

const MAX_SEGMENT_BYTES = 64 << 20;

/** An appender's write-ahead log. The dataset records the number of the last entry that it has. */
export class Log {
  /** Where in the table's metadata. */
  readonly key: string;
  readonly #folder: LogFolder;
  readonly #disk: Disk;
  #segments: Segment[];
  #current: { segment: Segment; handle: FileHandle } | undefined;
  #last: number;
  #queue: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  constructor(folder: LogFolder) {
    this.key = LOG_PREFIX + folder.id;
    this.#folder = folder;
    this.#disk = diskOf(folder.store)!;
    this.#segments = folder.segments;
    this.#last = Math.max(folder.committed, folder.segments.at(-1)?.last ?? 0);
  }

  get uri(): string {
    return this.#disk.root;
  }

  get bytes(): number {
    return this.#segments.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** Numbers the entries and syncs them. After a failure other than `COMMIT_UNKNOWN` the log lacks them. */
  write(entries: readonly Entry[]): Promise<void> {
    return this.#inTurn(async () => {
      const first = this.#last + 1;
      const pieces = await encodeFrame(entries, first, this.#folder.id);
      const { segment, handle } = await this.#open(first);
      const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
      try {
        const { bytesWritten } = await handle.writev(pieces, segment.bytes);
        if (bytesWritten < length) throw new Error('the disk took only a part, and may be full');
        if (this.#disk.fsync) await handle.datasync();
      } catch (error) {
        throw await this.#takeBack(segment, handle, error);
      }
      for (const [index, entry] of entries.entries()) entry.sequence = first + index;
      segment.last = this.#last += entries.length;
      segment.bytes += length;
    });
  }

  /** Removes the segments that hold nothing after entry `committed`. Later entries begin a new one. */
  async release(committed = this.#last): Promise<void> {
    const done = await this.#inTurn(async () => {
      // A commit that was abandoned may still land, when the folder is the next appender's.
      if (this.#isClosed) return [];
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

  close(): Promise<void> {
    return this.#inTurn(() => ((this.#isClosed = true), this.#closeSegment())).finally(() =>
      this.#folder.lock.release(),
    );
  }

  async #open(first: number): Promise<{ segment: Segment; handle: FileHandle }> {
    if (this.#current && this.#current.segment.bytes < MAX_SEGMENT_BYTES) return this.#current;
    await this.#closeSegment();
    const segment = { key: segmentKey(first), last: first - 1, bytes: 0 };
    const path = this.#disk.pathOf(segment.key);
    try {
      // A try that failed may have left it, with no entry.
      this.#current = { segment, handle: await open(path, 'w') };
      this.#segments = [...this.#segments.filter(({ key }) => key !== segment.key), segment];
      await this.#disk.syncFolder(this.#disk.root);
      return this.#current;
    } catch (error) {
      await this.#closeSegment();
      throw storageError('write', path, error);
    }
  }

  /** Cuts off a frame that was not synced, so that rows whose callers were refused are not replayed. */
  async #takeBack({ key, bytes }: Segment, handle: FileHandle, cause: unknown): Promise<LanceError> {
    const file = this.#disk.pathOf(key);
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

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }
}
