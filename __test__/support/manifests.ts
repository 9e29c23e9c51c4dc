import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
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
  writeFileSync(newestManifest(path), Buffer.concat([bytes.subarray(0, -16), Buffer.from(fields), footer]));
}

export const varint = (value: number): number[] =>
  value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
