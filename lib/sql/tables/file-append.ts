// Adds rows to one CSV or NDJSON file, by replacing it with a longer copy while holding a lock.
import { createReadStream } from 'node:fs';
import { open, stat, unlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { PassThrough } from 'node:stream';
import { exponential, retry } from '../../async/index.js';
import { addon, native } from '../../binding/index.js';
import { type ExportOptions, toFile } from '../../export/index.js';
import type { ReadPlan } from '../../operations/index.js';
import { type ObjectStore, storageError } from '../../storage/index.js';
import type { CommandResult } from '../result.js';

const [QUOTE, LINE_FEED, RETURN] = [0x22, 0x0a, 0x0d];

/** Thrown between attempts to take a lock that another statement holds. */
class Locked extends Error {}

/**
 * Runs `work` while no other statement, of this process or another, adds rows to the file at `path`. The lock is on
 * a hidden file beside it, because the file itself is replaced.
 */
export async function whileLocked<T>(path: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  const lockPath = join(dirname(path), `.${basename(path)}.lock`);
  const policy = { when: (error: unknown) => error instanceof Locked, pauseMs: exponential(2, 100), signal };
  return retry(policy, async () => {
    signal.throwIfAborted();
    const file = await open(lockPath, 'a').catch((error: unknown) =>
      Promise.reject(storageError('lock', path, error)),
    );
    let lock;
    try {
      lock = native(() => new (addon().FileLock)(lockPath));
      // The last holder removes the file, so the lock counts only if the name still leads to the file that is open.
      const [opened, named] = await Promise.all([
        file.stat({ bigint: true }),
        stat(lockPath, { bigint: true }).catch(() => {}),
      ]);
      if (!lock.isHeld || opened.ino !== named?.ino) throw new Locked();
      return await work().finally(() => unlink(lockPath).catch(() => {}));
    } finally {
      lock?.release();
      await file.close();
    }
  });
}

/** Replaces the file `key` of a local store by its own bytes, if `hasContent`, followed by `rows`. */
export async function appendRows(
  store: ObjectStore,
  key: string,
  hasContent: boolean,
  rows: ReadPlan,
  options: ExportOptions & { readonly signal: AbortSignal },
): Promise<CommandResult> {
  const path = store.capabilities!.files!.pathOf(key);
  const added = new PassThrough();
  const exporting = toFile(rows, added, options);
  exporting.catch((error: unknown) => added.destroy(error as Error));
  // The error reaches the loop below, which may begin only after it.
  added.on('error', () => {});

  async function* content(): AsyncGenerator<Uint8Array> {
    const ends = new LineEnds();
    if (hasContent) {
      // Empty lines at the end are no rows, but would be in a file of one column once rows follow them.
      let held = Buffer.alloc(0);
      let isEmpty = true;
      for await (const bytes of createReadStream(path) as AsyncIterable<Buffer>) {
        const end = ends.noting(bytes).findLastIndex((byte) => byte !== LINE_FEED && byte !== RETURN) + 1;
        if (end > 0) yield Buffer.concat([held, bytes.subarray(0, end)]);
        held = Buffer.concat([end > 0 ? Buffer.alloc(0) : held, bytes.subarray(end)]);
        isEmpty &&= end === 0;
      }
      if (!isEmpty) yield Buffer.from(ends.end);
    }
    for await (const bytes of added as AsyncIterable<Buffer>)
      yield options.format === 'csv' ? ends.adapt(bytes) : bytes;
    await exporting;
  }

  try {
    await store.put(key, content(), { signal: options.signal });
  } catch (error) {
    // The store reports a failure of the rows as its own, so that failure comes first.
    const failure = added.errored;
    added.destroy();
    await exporting.catch(() => {});
    throw failure ?? error;
  }
  return { ...(await exporting), files: [path] };
}

/** Learns how a file ends its lines, and ends new CSV records in the same way. */
class LineEnds {
  #last = 0;
  #hasLineFeed = false;
  #hasReturn = false;
  #isCrLf = false;
  #isQuoted = false;

  /** Takes note of the file's next bytes, and gives them back. */
  noting(bytes: Buffer): Buffer {
    const at = bytes.lastIndexOf(LINE_FEED);
    if (at >= 0) [this.#hasLineFeed, this.#isCrLf] = [true, (bytes[at - 1] ?? this.#last) === RETURN];
    this.#hasReturn ||= !this.#hasLineFeed && bytes.includes(RETURN);
    this.#last = bytes.at(-1) ?? this.#last;
    return bytes;
  }

  /** Replaces the line feeds that end records, and leaves those inside quotes. */
  adapt(bytes: Buffer): Buffer {
    const { end } = this;
    if (end[0] === LINE_FEED) return bytes;
    const adapted = Buffer.alloc(bytes.length * end.length);
    let length = 0;
    for (const byte of bytes) {
      if (byte === QUOTE) this.#isQuoted = !this.#isQuoted;
      if (byte !== LINE_FEED || this.#isQuoted) adapted[length++] = byte;
      else for (const part of end) adapted[length++] = part;
    }
    return adapted.subarray(0, length);
  }

  get end(): number[] {
    if (this.#hasLineFeed) return this.#isCrLf ? [RETURN, LINE_FEED] : [LINE_FEED];
    return [this.#hasReturn ? RETURN : LINE_FEED];
  }
}
