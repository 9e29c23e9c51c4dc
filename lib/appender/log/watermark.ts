// The file `watermark`: how far a log has been synced, and how far the dataset has its entries.
//
// The end of a segment cannot show whether it was torn by a crash or lost afterwards. This can. It is written
// after each sync and never synced itself, so after a power cut it may be behind, but it is never ahead.
//
// It holds both numbers in 48 bits each, and a CRC-32 of the log's id and those, all little-endian.
import { crc32 } from 'node:zlib';

export const WATERMARK = 'watermark';

export interface Watermark {
  /** The number of the last entry whose caller may have been told that it is safe. */
  readonly acknowledged: number;
  /** The last entry that the dataset is known to have. Segments up to it may have been removed. */
  readonly committed: number;
}

const AT = { committed: 6, checksum: 12, end: 16 };

export function encodeWatermark({ acknowledged, committed }: Watermark, id: string): Buffer {
  const bytes = Buffer.alloc(AT.end);
  bytes.writeUIntLE(acknowledged, 0, 6);
  bytes.writeUIntLE(committed, AT.committed, 6);
  bytes.writeUInt32LE(crc32(bytes.subarray(0, AT.checksum), crc32(id)), AT.checksum);
  return bytes;
}

/** Decodes a watermark. Gives `undefined` if the bytes are damaged, or belong to another run of the log. */
export function decodeWatermark(stored: Uint8Array | undefined, id: string): Watermark | undefined {
  if (stored?.length !== AT.end) return undefined;
  const bytes = Buffer.from(stored);
  const watermark = { acknowledged: bytes.readUIntLE(0, 6), committed: bytes.readUIntLE(AT.committed, 6) };
  return encodeWatermark(watermark, id).equals(bytes) ? watermark : undefined;
}
