// The primary key of a table that is created or overwritten.
import { LanceError, showPath } from '../../errors.js';
import { compileFilter } from '../../fragments/filter.js';
import { findRows } from '../../fragments/find.js';
import type { WrittenFile } from '../../fragments/fragment-writer.js';
import { keySearch } from '../../fragments/key-match.js';
import { withKeyRequired } from '../../ingest/key.js';
import { isNull, or } from '../../schema/predicate.js';
import { childrenOf } from '../../schema/types.js';
import type { BasePathResolver } from '../../table/base-path-resolver.js';
import {
  type StoredField,
  columnsOf,
  primaryKeyOf,
  toStoredFields,
  withPrimaryKey,
} from '../../table/fields.js';
import type { Snapshot } from '../../table/snapshot.js';
import { option, phrase } from '../../wording.js';

/** `fields` with exactly the columns in `key` marked as the primary key, and those required. */
export function keyedAsPrimary(
  fields: readonly StoredField[],
  key: readonly string[],
): readonly StoredField[] {
  const columns = columnsOf(fields).map((column) => withPrimaryKey(column, -1));
  const marked = toStoredFields(withKeyRequired(columns, key, true));
  return fields.map((field, index) => ({
    ...field,
    nullable: marked[index]!.nullable,
    message: marked[index]!.message,
  }));
}

/** Whether a row of `files` has a null in one of the top-level fields `key`. */
export async function hasNullKey(
  resolver: BasePathResolver,
  files: readonly WrittenFile[],
  key: readonly StoredField[],
  signal: AbortSignal | undefined,
): Promise<boolean> {
  if (key.every(({ nullable }) => !nullable)) return false;
  const filter = compileFilter(or(...key.map(({ name }) => isNull(name))), columnsOf(key));
  return (await findRows({ ...keySearch(resolver, files, key, signal), filter })).some(
    ({ size }) => size > 0,
  );
}

/**
 * The fields of an overwrite with the primary key of `latest`, if they have its columns and no key of their own.
 * `INVALID_VALUE` if a row has a null there.
 */
export async function withPrimaryKeyKept(
  latest: Snapshot,
  fields: readonly StoredField[],
  isNullIn: (key: readonly StoredField[]) => Promise<boolean>,
): Promise<readonly StoredField[]> {
  const names = primaryKeyOf(latest.fields).map(({ name }) => name);
  const key = names.flatMap((name) => fields.filter((field) => field.name === name));
  const canBeKey = columnsOf(key).every(
    ({ type }) => childrenOf(type).length === 0 && !['struct', 'json', 'null'].includes(type.kind),
  );
  if (names.length === 0 || key.length < names.length || !canBeKey || primaryKeyOf(fields).length > 0)
    return fields;
  if (!(await isNullIn(key))) return keyedAsPrimary(fields, names);
  const problem = `A row has a null in the primary key ${names.map((name) => showPath([name])).join(', ')}, which an overwrite keeps. Nothing was committed.`;
  const remedy = [
    'supply a value',
    phrase`remove the primary key with ${option('key', { value: [], text: 'key: []' })}`,
  ];
  throw new LanceError('INVALID_VALUE', problem, { remedy, path: [names[0]!] });
}
