// Reads what an earlier appender left in a log. It changes nothing until the dataset has those entries.
import { rename } from 'node:fs/promises';
import { isYieldDue, yieldToEventLoop } from '../../async/yielding.js';
import { LanceError, invalidArgument } from '../../errors.js';
import { ifFound, labelOf, storageError } from '../../storage/object-store.js';
import { LOG_PREFIX } from '../../table/snapshot.js';
import type { Table } from '../../table/table.js';
import { type Entry, closeEntry } from '../entry.js';
import { COPIED, type LogFolder, segmentsIn } from './folder.js';
import { decodeFrame, readFrames } from './frames.js';
import { IDENTITY, type LogIdentity, mayBeForgotten, readIdentity, runsIn } from './identity.js';
import { WATERMARK, decodeWatermark } from './watermark.js';

export interface RecoveredLog {
  /** That of the last run; none for a new folder, or an empty one of another dataset. */
  readonly identity?: LogIdentity;
  /** Those that the dataset lacks. The caller closes them. */
  readonly entries: readonly Entry[];
  /** The last segment, if it ends in bytes that are no frame, and the error that reports them. */
  readonly torn?: { readonly key: string; readonly report: LanceError };
}

const INTACT = 'Nothing was replayed or removed.';
const MOVE_AWAY = "move the log's folder away to go on without its rows";

/** `CORRUPT` if an acknowledged entry is known to be damaged or missing. */
export async function recoverLog(folder: LogFolder, table: Table): Promise<RecoveredLog> {
  const { store } = folder;
  // Only now, because the log's last holder may have committed until it let go.
  const metadata = (await table.latest())?.manifest.tableMetadata ?? {};
  const [identity, segments] = [await readIdentity(store), await segmentsIn(folder)];
  // A dataset that has moved still knows its logs.
  const isOurs =
    identity && (identity.dataset === table.store.uri || runsIn(metadata, identity.id).length > 0);
  if (!isOurs && segments.length === 0) return { entries: [] };
  if (!identity) throw damaged(labelOf(store, IDENTITY), 'it is missing, or does not match its checksum');
  if (!isOurs)
    throw invalidArgument(
      `The log at ${store.uri} holds rows for ${identity.dataset}, not for ${table.store.uri}. Open an appender of that dataset on it first.`,
    );

  const { id } = identity;
  if (segments.length > 0) await checkNotCopied(folder, mayBeForgotten(metadata, id));
  const watermark = decodeWatermark(await ifFound(store.get(WATERMARK)), id);
  const committed = Number(metadata[LOG_PREFIX + id] ?? 0);
  const entries: Entry[] = [];
  try {
    let last = Math.max(committed, watermark?.committed ?? 0);
    if (watermark && segments[0] && segments[0].first > last + 1)
      throw damaged(store.uri, `the segment with entry ${last + 1} is missing`);
    let torn;
    for (const [index, { key, first }] of segments.entries()) {
      const next = segments[index + 1]?.first;
      if (next !== undefined && next <= committed + 1) continue;
      const read = await readSegment(folder, id, key, { first, next, committed }, entries);
      last = Math.max(last, read.last);
      torn = read.torn;
    }
    if (watermark && watermark.acknowledged > last) {
      const file = segments.length > 0 ? labelOf(store, segments.at(-1)!.key) : store.uri;
      const remedy = `Restore it, or remove ${labelOf(store, WATERMARK)} to go on without them`;
      throw damaged(
        file,
        `the acknowledged entries ${last + 1} to ${watermark.acknowledged} are missing from its end`,
        remedy,
      );
    }
    return { identity, entries, torn };
  } catch (error) {
    entries.forEach(closeEntry);
    throw error;
  }
}

/** Removes the segments of a log whose entries are all in the dataset. A torn one is kept under another name. */
export async function clearLog(folder: LogFolder, { identity, torn }: RecoveredLog): Promise<void> {
  const { store, files } = folder;
  const segments = await segmentsIn(folder);
  if (segments.length === 0) return;
  if (torn) {
    const path = files.pathOf(torn.key);
    await rename(path, files.pathOf(tornKey(torn.key, identity!.id))).catch((error: unknown) => {
      throw storageError('rename', path, error);
    });
  }
  await store.delete(segments.map(({ key }) => key));
  // They must not come back after a power cut, when the log has its next id.
  await files.syncFolder('');
}

async function checkNotCopied({ store }: LogFolder, isForgotten: boolean): Promise<void> {
  const refuse = (problem: string, remedy: string): never => {
    throw invalidArgument(
      `The log at ${store.uri} ${problem}, so the dataset may or may not have its rows. ${INTACT} ${remedy}.`,
    );
  };
  if (isForgotten) refuse('is an old copy of a log that has since gone on', `If it has them, ${MOVE_AWAY}`);
  if (await store.head(COPIED)) {
    const remedy = `If the copy held the same rows, remove ${labelOf(store, COPIED)} to replay the rest`;
    refuse('was copied while it was in use, and the copy has committed in its name', remedy);
  }
}

/** Adds a segment's entries after `committed` to `entries`. `next` is the first entry of the segment after it. */
async function readSegment(
  { store }: LogFolder,
  id: string,
  key: string,
  { first, next, committed }: { first: number; next: number | undefined; committed: number },
  entries: Entry[],
): Promise<Pick<RecoveredLog, 'torn'> & { last: number }> {
  const file = labelOf(store, key);
  const bytes = Buffer.from(await store.get(key));
  const { frames, end, rest } = readFrames(bytes, id);
  if (rest === 'ofAnotherLog' && end === 0)
    throw damaged(file, `the frame at byte 0 does not match its checksum, or the id in ${IDENTITY}`);
  if (rest !== 'none' && (rest !== 'torn' || next !== undefined))
    throw damaged(file, `the frame at byte ${end} does not match its checksum`);
  let expected = first;
  for (const frame of frames) {
    if (frame.sequence !== expected) throw damaged(file, `entry ${expected} is missing`);
    for (const entry of decodeFrame(frame)) {
      if (expected++ > committed) entries.push(entry);
      else closeEntry(entry);
    }
    if (isYieldDue()) await yieldToEventLoop();
  }
  if (next !== undefined && next !== expected)
    throw damaged(file, `entry ${expected} should follow it, but is missing`);
  if (rest === 'none') return { last: expected - 1 };

  const problem = `${file} ends in ${bytes.length - end} bytes that are no whole frame, as a crash leaves them before their rows are acknowledged`;
  const message = `${problem}. They are not replayed, and the file is kept as ${tornKey(key, id)}.`;
  return { last: expected - 1, torn: { key, report: new LanceError('CORRUPT', message, { file }) } };
}

function tornKey(segment: string, id: string): string {
  return `torn-${id}-${segment}`;
}

function damaged(file: string, what: string, remedy = `Restore the file, or ${MOVE_AWAY}`): LanceError {
  return new LanceError('CORRUPT', `${file} is damaged: ${what}. ${INTACT} ${remedy}.`, { file });
}
