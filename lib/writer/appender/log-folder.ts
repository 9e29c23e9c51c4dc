// Opens a log's folder: takes its lock, and reads what an earlier appender left there.
import { randomUUID } from 'node:crypto';
import { open } from 'node:fs/promises';
import type { FileLock } from '../../binding/addon.js';
import { addon, native } from '../../binding/load.js';
import { isTurnDue, turn } from '../../columns/pace.js';
import { LanceError, invalidArgument } from '../../errors.js';
import { parseJson } from '../../json.js';
import { isRecord } from '../../options.js';
import { diskOf, localStore } from '../../storage/local.js';
import { type ObjectStore, ifFound, labelOf, listAll, storageError } from '../../storage/object-store.js';
import { LOG_PREFIX } from '../../table/snapshot.js';
import type { Table } from '../../table/table.js';
import { type Entry, closeEntry } from './entry.js';
import { decodeFrame, readFrames } from './frames.js';

const FORMAT = 1;
const IDENTITY = 'log.json';
const SEGMENT = /^\d{16}\.log$/;

/** A file of frames, named for its first entry's number. */
export interface Segment {
  readonly key: string;
  last: number;
  bytes: number;
}

export interface LogFolder {
  readonly store: ObjectStore;
  readonly lock: FileLock;
  readonly id: string;
  readonly segments: Segment[];
  /** The number of the last entry that the dataset has, and the entries after it. */
  readonly committed: number;
  readonly entries: Entry[];
}

export function segmentKey(first: number): string {
  return `${String(first).padStart(16, '0')}.log`;
}

export async function openLogFolder(path: string | URL, table: Table, fsync: boolean): Promise<LogFolder> {
  const store = localStore(path, { fsync });
  const disk = diskOf(store)!;
  await disk.makeFolder(disk.root);
  const lock = native(() => new (addon().FileLock)(disk.pathOf('lock')));
  if (!lock.isHeld) {
    const message = `The log at ${store.uri} is in use by another appender. Give each appender a folder of its own.`;
    throw new LanceError('CONFLICT', message, { file: store.uri });
  }
  const entries: Entry[] = [];
  try {
    // Only now, because the log's last holder may have committed until it let go.
    const metadata = (await table.latest())?.manifest.tableMetadata ?? {};
    const keys = (await listAll(store, '0')).map(({ key }) => key).filter((key) => SEGMENT.test(key));
    const id = await identify(
      store,
      table.store.uri,
      keys.length === 0,
      (known) => LOG_PREFIX + known in metadata,
    );
    const committed = Number(metadata[LOG_PREFIX + id] ?? 0);
    const segments = [];
    for (const [index, key] of keys.entries()) {
      const next = keys[index + 1] === undefined ? undefined : Number.parseInt(keys[index + 1]!, 10);
      const isDone = next !== undefined && next <= committed + 1;
      segments.push(
        isDone ? { key, last: next - 1, bytes: 0 } : await readSegment(store, id, key, next, entries),
      );
    }
    for (const entry of entries.filter(({ sequence }) => sequence! <= committed)) closeEntry(entry);
    return {
      store,
      lock,
      id,
      segments,
      committed,
      entries: entries.filter(({ sequence }) => sequence! > committed),
    };
  } catch (error) {
    entries.forEach(closeEntry);
    lock.release();
    throw error;
  }
}

/** The log's id. A log that holds nothing may go on to serve another dataset. */
async function identify(
  store: ObjectStore,
  dataset: string,
  isEmpty: boolean,
  isKnown: (id: string) => boolean,
): Promise<string> {
  const file = labelOf(store, IDENTITY);
  const stored = parsed(await ifFound(store.get(IDENTITY)));
  if (typeof stored.format === 'number' && stored.format > FORMAT) {
    const message = `The log at ${store.uri} has format ${stored.format}, of a later lancewright. Open it with that.`;
    throw new LanceError('UNSUPPORTED', message, { file });
  }
  const { id } = stored;
  // A dataset that has moved still knows its logs.
  if (typeof id === 'string' && (stored.dataset === dataset || (!isEmpty && isKnown(id)))) return id;
  if (!isEmpty && typeof id !== 'string') throw damaged(file, 'it is missing or unreadable');
  if (!isEmpty)
    throw invalidArgument(
      `The log at ${store.uri} holds rows for ${String(stored.dataset)}, not for ${dataset}. Open an appender of that dataset on it first.`,
    );
  const fresh = randomUUID();
  await store.put(IDENTITY, Buffer.from(JSON.stringify({ format: FORMAT, id: fresh, dataset })));
  return fresh;
}

/** Adds a segment's entries to `entries`, and cuts a torn tail off the last. `next` begins the one after it. */
async function readSegment(
  store: ObjectStore,
  id: string,
  key: string,
  next: number | undefined,
  entries: Entry[],
): Promise<Segment> {
  const file = labelOf(store, key);
  const bytes = Buffer.from(await store.get(key));
  const { frames, end, hasLater } = readFrames(bytes, id);
  if (end < bytes.length && (hasLater || next !== undefined))
    throw damaged(file, `the frame at byte ${end} does not match its checksum`);
  let expected = Number.parseInt(key, 10);
  for (const frame of frames) {
    if (frame.sequence !== expected) throw damaged(file, `entry ${expected} is missing`);
    for (const entry of decodeFrame(frame)) {
      entries.push(entry);
      expected++;
    }
    if (isTurnDue()) await turn();
  }
  if (next !== undefined && next !== expected)
    throw damaged(file, `entry ${expected} should follow it, but is missing`);
  if (end < bytes.length) {
    await cutOff(diskOf(store)!.pathOf(key), end).catch((error: unknown) => {
      throw storageError('write', file, error);
    });
  }
  return { key, last: expected - 1, bytes: end };
}

async function cutOff(path: string, length: number): Promise<void> {
  const handle = await open(path, 'r+');
  try {
    await handle.truncate(length);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

function parsed(bytes: Uint8Array | undefined): Readonly<Record<string, unknown>> {
  try {
    const value: unknown = parseJson(Buffer.from(bytes ?? []).toString());
    return isRecord(value) ? value : {};
  } catch {
    return {};
  }
}

function damaged(file: string, what: string): LanceError {
  const remedy =
    "Nothing was replayed or removed. Restore the file, or move the log's folder away to go on without its rows";
  return new LanceError('CORRUPT', `${file} is damaged: ${what}. ${remedy}.`, { file });
}
