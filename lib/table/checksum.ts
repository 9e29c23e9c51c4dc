// The checksum of a manifest or a deletion file of ours: 12 bytes, in a place that Lance's readers pass over.
//
// They are "LWCHECK", a byte with the version of this layout, and a little-endian CRC-32.
import { crc32 } from 'node:zlib';

const MAGIC = Buffer.from('LWCHECK\x01', 'latin1');

export const CHECKSUM_BYTES = MAGIC.length + 4;

/**
 * The checksum of `content`. It also covers `identity`, so that another file's content cannot pass for this
 * one's.
 */
export function checksumOf(content: Uint8Array, identity = ''): Buffer {
  const checksum = Buffer.concat([MAGIC], CHECKSUM_BYTES);
  checksum.writeUInt32LE(crc32(content, crc32(identity)), MAGIC.length);
  return checksum;
}

/** Whether `bytes` begin with a checksum's magic number. The sum itself is not checked. */
export function isChecksum(bytes: Uint8Array): boolean {
  return MAGIC.equals(bytes.subarray(0, MAGIC.length));
}
