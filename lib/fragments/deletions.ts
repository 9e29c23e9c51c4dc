// The bytes of deletion files. Ours are a Roaring bitmap and then a checksum, which Lance's readers never reach.
import type { DeletionBytes, RowSet } from '../binding/addon.js';
import { addon, native } from '../binding/load.js';
import { corrupt } from '../errors.js';
import type { StoreCallOptions } from '../storage/capabilities.js';
import { labelOf } from '../storage/object-store.js';
import { CHECKSUM_BYTES, checksumOf, isChecksum } from '../table/checksum.js';
import { explainReadError } from '../table/read-errors.js';
import type { DeletionFile, Fragment } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import type { BasePathResolver, BasePaths } from '../table/base-path-resolver.js';

/** The set of the row offsets from `start` up to, but not including, `end`. */
export function rowRange(start: number, end: number): RowSet {
  return addon().RowSet.range(start, end);
}

export function rowSetOf(offsets: Uint32Array): RowSet {
  return addon().RowSet.of(offsets);
}

/** The content of the deletion file `file`, which holds `rows`. */
export function encodeDeletions(rows: RowSet, file: DeletionFile.$Properties): Uint8Array {
  const bitmap = rows.encode();
  return Buffer.concat([bitmap, checksumOf(bitmap, String(file.id))]);
}

/** A fragment's deletions as the addon takes them, if it has any. `CORRUPT` if they do not match their checksum. */
export async function readDeletions(
  resolver: BasePathResolver,
  basePaths: BasePaths,
  { id, deletionFile: file }: Fragment.$Properties,
  options?: StoreCallOptions,
): Promise<DeletionBytes | undefined> {
  if (!file) return undefined;
  const rows = toNumber(file.numDeletedRows);
  if (file.inline) return { label: basePaths.label, bytes: file.inline, isArrow: false, rows };
  const { store, key } = resolver.ofDeletionFile(basePaths, id ?? 0, file);
  const { cache } = resolver.reads;
  const label = labelOf(store, key);
  const stored = cache?.get(store, key) ?? (await store.get(key, undefined, options));
  cache?.add(store, key, stored);
  const [bitmap, checksum] = [stored.subarray(0, -CHECKSUM_BYTES), stored.subarray(-CHECKSUM_BYTES)];
  // The addon refuses a bitmap with any other bytes after it, so a damaged checksum is noticed too.
  if (!file.isBitmap || !isChecksum(checksum)) return { label, bytes: stored, isArrow: !file.isBitmap, rows };
  if (!checksumOf(bitmap, String(file.id)).equals(checksum))
    throw corrupt(label, 'it does not match its checksum');
  return { label, bytes: bitmap, isArrow: false, rows };
}

/** The deleted rows of a fragment that has a deletion file. */
export async function readDeletedRows(
  resolver: BasePathResolver,
  basePaths: BasePaths,
  fragment: Fragment.$Properties,
): Promise<RowSet> {
  try {
    const stored = await readDeletions(resolver, basePaths, fragment);
    return native(() => addon().RowSet.decode(stored!, toNumber(fragment.physicalRows)));
  } catch (error) {
    throw await explainReadError(resolver, basePaths, error);
  }
}

/** `fragment` as a scan must see it to give every physical row. */
export function withAllRows(fragment: Fragment.$Properties): Fragment.$Properties {
  return amend(fragment, { deletionFile: null });
}
