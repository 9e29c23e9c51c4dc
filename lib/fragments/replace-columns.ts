// Gives a fragment a new data file for some columns, while its rows and its other columns stay where they are.
import type { Batch, RowSet } from '../binding/addon.js';
import { LanceError, showPath } from '../errors.js';
import { type StoredField, allFieldsOf, fieldIdsOf } from '../table/fields.js';
import type { DataFile, Fragment } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import { dataFilesKeyOf } from '../table/snapshot.js';
import { rowRange } from './deletions.js';
import type { StoredBytes } from './find.js';
import type { Fault, FragmentWriter } from './fragment-writer.js';

/** Lance's tombstone, which a manifest lists in place of the field id of a column that nothing reads any more. */
export const TOMBSTONE = -2;

/** The limits for a writer whose one file must have a row for each physical row of a fragment. */
export const ONE_FILE = { maxRows: Number.MAX_SAFE_INTEGER, maxBytes: Number.MAX_SAFE_INTEGER };

/**
 * `fragment` with `file` in place of whatever held `columns`. Files that are left without a field of `schema` go.
 * Also gives the ids of the replaced fields.
 */
export function withColumnsReplaced(
  fragment: Fragment.$Properties,
  file: DataFile.$Properties,
  columns: readonly StoredField[],
  schema: readonly StoredField[],
): { fragment: Fragment.$Properties; replacedFields: number[] } {
  const [replaced, live] = [fieldIdsOf(columns), fieldIdsOf(schema)];
  const files = (fragment.files ?? [])
    .map((old) => amend(old, { fields: old.fields?.map((id) => (replaced.has(id) ? TOMBSTONE : id)) }))
    .filter((old) => old.fields?.some((id) => live.has(id)));
  const replacedFields = allFieldsOf(columns).map(({ id }) => id);
  return { fragment: amend(fragment, { files: [...files, file] }), replacedFields };
}

/** What a new file is taken to cost besides its data, so that a few small rows rather move. */
const FILE_BYTES = 4 << 10;

/** The bytes that are saved by writing columns of this size again, instead of moving `rows` rows whole. It may be negative. */
export function savedInPlace(
  fragment: Fragment.$Properties,
  rows: number,
  bytes: StoredBytes | undefined,
): number {
  if (!bytes) return -Infinity;
  return (rows * bytes.fragment) / toNumber(fragment.physicalRows) - bytes.columns - FILE_BYTES;
}

/** `fragment` as a scan must see it to give exactly `rows`, whichever rows are really deleted. */
export function withOnlyRows(fragment: Fragment.$Properties, rows: RowSet): Fragment.$Properties {
  const others = rowRange(0, toNumber(fragment.physicalRows)).minus(rows);
  const deletionFile = { isBitmap: true, inline: others.encode(), numDeletedRows: others.size };
  return amend(fragment, { deletionFile: others.size > 0 ? deletionFile : null });
}

/** A key that stays the same for as long as a fragment has the same files for `columns`. */
export function columnFilesKeyOf({ files }: Fragment.$Properties, columns: readonly StoredField[]): string {
  const ids = fieldIdsOf(columns);
  const narrowed = (files ?? []).map(({ baseId, path, fields }) => ({
    baseId,
    path,
    fields: fields?.map((id) => (ids.has(id) ? id : TOMBSTONE)),
  }));
  return dataFilesKeyOf({ files: narrowed.filter(({ fields }) => fields?.some((id) => id !== TOMBSTONE)) });
}

/** Writes rows that were read from the dataset, and so should fit. `SCHEMA_MISMATCH` if one does not. */
export async function writeAll(
  writer: FragmentWriter,
  batches: AsyncIterable<Batch>,
  fields: readonly StoredField[],
): Promise<void> {
  for await (const batch of batches) {
    const [fault] = await writer.write(batch, fields, false);
    if (fault) throw cannotStore(fault);
  }
}

/** The error for a null in a row that was made of stored values. */
export function cannotStore({ path }: Fault): LanceError {
  const problem = `${showPath(path)} would be null, which its type or the dataset's file version cannot store.`;
  return new LanceError('SCHEMA_MISMATCH', `${problem} Nothing was committed.`, {
    remedy: 'supply a value',
    path,
  });
}
