// Gives a fragment a new data file for some columns, while its rows and its other columns stay where they are.
import type { RowSet } from '../binding/addon.js';
import { type StoredField, allFieldsOf, fieldIdsOf } from '../table/fields.js';
import type { DataFile, Fragment } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import { rowRange } from './deletions.js';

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

/** `fragment` as a scan must see it to give exactly `rows`, whichever rows are really deleted. */
export function withOnlyRows(fragment: Fragment.$Properties, rows: RowSet): Fragment.$Properties {
  const others = rowRange(0, toNumber(fragment.physicalRows)).minus(rows);
  const deletionFile = { isBitmap: true, inline: others.encode(), numDeletedRows: others.size };
  return amend(fragment, { deletionFile: others.size > 0 ? deletionFile : null });
}
