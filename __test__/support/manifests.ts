import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CHECKSUM_BYTES, checksumOf, isChecksum } from '../../dist/table/checksum.js';
import { filesIn } from './datasets';

export const newestManifest = (path) =>
  join(
    path,
    '_versions',
    filesIn(join(path, '_versions')).find((name) => name.endsWith('.manifest')),
  );

/** Adds protobuf fields to the newest manifest, where they override any of the same number. */
export function extendManifest(path, fields: number[]) {
  const bytes = readFileSync(newestManifest(path));
  const footer = bytes.subarray(-16);
  const start = Number(footer.readBigUInt64LE());
  bytes.writeUInt32LE(bytes.readUInt32LE(start) + fields.length, start);
  const extended = Buffer.concat([bytes.subarray(0, -16), Buffer.from(fields), footer]);
  if (isChecksum(extended)) extended.set(checksumOf(extended.subarray(CHECKSUM_BYTES)));
  writeFileSync(newestManifest(path), extended);
}

export const varint = (value: number): number[] =>
  value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
