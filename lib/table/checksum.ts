// The checksum of a manifest or a deletion file of ours: 12 bytes, in a place that Lance's readers pass over.
//
// They are "LWCHECK", a byte with the version of this layout, and a little-endian CRC-32.
import { crc32 } from 'node:zlib';

const MAGIC = Buffer.from('LWCHECK\x01', 'latin1');

export const CHECKSUM_BYTES = MAGIC.length + 4;

/** The 12 bytes for `content`. `identity` binds them to one file, so that no other file can pass for it. */
export function checksumOf(content: Uint8Array, identity = ''): Buffer {
  const checksum = Buffer.concat([MAGIC], CHECKSUM_BYTES);
  checksum.writeUInt32LE(crc32(content, crc32(identity)), MAGIC.length);
  return checksum;
}

/** Whether `bytes` begin as a checksum does. */
export function isChecksum(bytes: Uint8Array): boolean {
  return MAGIC.equals(bytes.subarray(0, MAGIC.length));
}
