// The bytes of an appender's log. A frame holds the entries of one sync, so only the last can be torn.
//
//   header  "LWLF", the body's length (48 bits), the first entry's number (48), the body's CRC-32,
//           and a CRC-32 of the log's id and all that. Numbers are little-endian.
//   body    the length of a JSON list of the entries (32 bits), that list, and an Arrow IPC stream
//           for each of their batches.
import { crc32 } from 'node:zlib';
import { isYieldDue, yieldToEventLoop } from '../../async/yielding.js';
import { addon, native } from '../../binding/load.js';
import { parseJson } from '../../json.js';
import type { Field } from '../../schema/types.js';
import type { Entry, LoggedAt } from '../entry.js';

const MAGIC = Buffer.from('LWLF');
const AT = { length: 4, sequence: 10, bodySum: 16, headerSum: 20, body: 24 };

/** The JSON at the start of a frame's body, which describes the Arrow IPC streams after it. */
interface FrameIndex {
  /** The `LoggedAt.version` of all the frame's entries. Format 1 lacks it. */
  readonly version?: number;
  /** The distinct lists of columns. */
  readonly schemas: (readonly Field[])[];
  readonly entries: (Pick<Entry, 'checkpoint' | 'newColumns' | 'upsert'> & {
    parts: { schema: number; bytes: number }[];
  })[];
}

export interface Frame {
  readonly sequence: number;
  readonly body: Buffer;
}

/** Encodes entries as one frame, in buffers for a vectored write. The entries are numbered from `sequence`. */
export async function encodeFrame(
  entries: readonly Entry[],
  { sequence, version }: LoggedAt,
  id: string,
): Promise<Uint8Array[]> {
  const frameIndex: FrameIndex = { version, schemas: [], entries: [] };
  const streams = [];
  for (const { batches, checkpoint, newColumns, upsert } of entries) {
    const sizes = [];
    for (const { batch, columns } of batches) {
      if (streams.length > 0 && isYieldDue()) await yieldToEventLoop();
      if (frameIndex.schemas.at(-1) !== columns) frameIndex.schemas.push(columns);
      streams.push(native(() => batch.encode()));
      sizes.push({ schema: frameIndex.schemas.length - 1, bytes: streams.at(-1)!.length });
    }
    frameIndex.entries.push({ checkpoint, newColumns, upsert, parts: sizes });
  }
  const list = Buffer.from(`    ${JSON.stringify(frameIndex)}`);
  list.writeUInt32LE(list.length - 4);

  let [length, sum] = [0, 0];
  for (const piece of [list, ...streams]) {
    if (length > 1 << 20 && isYieldDue()) await yieldToEventLoop();
    [length, sum] = [length + piece.length, crc32(piece, sum)];
  }
  const header = Buffer.concat([MAGIC], AT.body);
  header.writeUIntLE(length, AT.length, 6);
  header.writeUIntLE(sequence, AT.sequence, 6);
  header.writeUInt32LE(sum, AT.bodySum);
  header.writeUInt32LE(crc32(header.subarray(0, AT.headerSum), crc32(id)), AT.headerSum);
  return [header, list, ...streams];
}

/**
 * What follows the last whole frame of a segment. It is `'damaged'` if anything was written after the bad
 * frame, which must then have been synced, and `'ofAnotherLog'` if only the checksum that covers the id fails.
 */
type SegmentTail = 'none' | 'torn' | 'damaged' | 'ofAnotherLog';

/** The frames at the start of a segment, where they end, and what follows. */
export function readFrames(bytes: Buffer, id: string): { frames: Frame[]; end: number; rest: SegmentTail } {
  const isHeader = (at: number): boolean =>
    at + AT.body <= bytes.length &&
    bytes.readUInt32LE(at + AT.headerSum) === crc32(bytes.subarray(at, at + AT.headerSum), crc32(id));
  const endOf = (at: number): number => at + AT.body + bytes.readUIntLE(at + AT.length, 6);
  const bodyAt = (at: number): Buffer | undefined => {
    const isThere = at + AT.body <= bytes.length && at + AT.body < endOf(at) && endOf(at) <= bytes.length;
    const body = isThere ? bytes.subarray(at + AT.body, endOf(at)) : undefined;
    return body && crc32(body) === bytes.readUInt32LE(at + AT.bodySum) ? body : undefined;
  };
  const frames = [];
  let end = 0;
  for (let body; isHeader(end) && (body = bodyAt(end)); end = endOf(end))
    frames.push({ sequence: bytes.readUIntLE(end + AT.sequence, 6), body });
  if (end === bytes.length) return { frames, end, rest: 'none' };
  if (bodyAt(end)) return { frames, end, rest: 'ofAnotherLog' };

  let later = bytes.indexOf(MAGIC, end + 1);
  while (later >= 0 && !isHeader(later)) later = bytes.indexOf(MAGIC, later + 1);
  const isFollowed = later >= 0 || (isHeader(end) && endOf(end) < bytes.length);
  return { frames, end, rest: isFollowed ? 'damaged' : 'torn' };
}

export function decodeFrame({ sequence, body }: Frame): Entry[] {
  let at = 4 + body.readUInt32LE();
  const { version = 0, schemas, entries } = parseJson(body.toString('utf8', 4, at)) as FrameIndex;
  return entries.map(({ parts, ...entry }, index) => ({
    ...entry,
    logged: { sequence: sequence + index, version },
    batches: parts.map(({ schema, bytes }) => ({
      columns: schemas[schema]!,
      batch: native(() => addon().Batch.decode(body.subarray(at, (at += bytes)))),
    })),
  }));
}
