// Checks that staged writes fit each other and their commit's options. The transaction checks them against the dataset.
import { LanceError, hasCode, show, showPath } from '../../errors.js';
import { compileFilter } from '../../fragments/filter.js';
import { findRows } from '../../fragments/find.js';
import { keySearch } from '../../fragments/key-match.js';
import { withKeyRequired, lacksColumn } from '../../ingest/key.js';
import { checkKey } from '../../schema/key.js';
import { isNull, or } from '../../schema/predicate.js';
import { mergeFields } from '../../table/field-ids.js';
import { type StoredField, allFieldsOf, columnsOf, fieldIdsOf, toStoredFields } from '../../table/fields.js';
import type { BasePathResolver } from '../../table/base-path-resolver.js';
import type { Snapshot } from '../../table/snapshot.js';
import { Table } from '../../table/table.js';
import { conflict } from '../../transaction/conflicts.js';
import type { PendingFiles, PendingSchema } from '../../transaction/operation.js';
import type { Staged, StagedWrite, StagedWrites } from '../../transaction/staged.js';

/** The files of staged writes, each with the schema that it was written for. `joined` is the version that they join. */
export function pendingFilesOf(
  table: Table,
  all: StagedWrites,
  joined: Snapshot | undefined,
  key: readonly string[],
): PendingFiles[] {
  const writes = [...all.values()];
  const { metadata, fileVersion } = writes[0]!;
  const odd = [...all].find(([, write]) => write.fileVersion !== fileVersion);
  if (odd) throw misfit(odd[0], 'it has another file version');
  if (!joined) {
    const fields = keyedAsPrimary(unionOf([...all], key), key);
    const files = writes.flatMap((write) => write.files);
    return [{ files, schema: { fields, metadata, fileVersion, base: undefined, key } }];
  }

  // Names mean the same only within one version, so writes that began on different ones are bound apart.
  const groups = new Map<string, [Staged, StagedWrite][]>();
  const groupOf = ({ since, baseFields }: StagedWrite): string => `${since} ${baseFields !== undefined}`;
  for (const [staged, write] of all) {
    if (!groups.has(groupOf(write))) groups.set(groupOf(write), []);
    groups.get(groupOf(write))!.push([staged, write]);
  }
  const schemas = new Map<string, PendingSchema>();
  for (const [name, group] of groups) {
    const { since, baseFields, meant } = group[0]![1];
    const idIn = (fields: readonly StoredField[] | undefined, column: string): number | undefined =>
      fields?.find((field) => field.name === column)?.id;
    // A key that only the commit names is meant in the names of now.
    if (
      baseFields &&
      !meant.key &&
      key.some((column) => idIn(baseFields, column) !== idIn(joined.fields, column))
    )
      throw conflict(table, 'had a column of the key renamed');
    const base = baseFields && { version: since, fields: baseFields };
    schemas.set(name, { fields: unionOf(group, key, baseFields), metadata, fileVersion, base, key });
  }
  return writes.map((write) => ({ files: write.files, schema: schemas.get(groupOf(write))! }));
}

/** The fields of some staged writes together. Those among `baseFields` keep their ids, and the rest are matched by name. */
function unionOf(
  writes: readonly (readonly [Staged, StagedWrite])[],
  key: readonly string[],
  baseFields?: readonly StoredField[],
): readonly StoredField[] {
  const known = fieldIdsOf(baseFields ?? []);
  const distinct = new Map(writes.map(([staged, { fields }]) => [fields, staged]));
  let fields = baseFields ? writes[0]![1].fields : [];
  let lastId = allFieldsOf(fields).reduce((most, { id }) => Math.max(most, id), -1);
  for (const [own, staged] of distinct) {
    try {
      if (own !== fields) fields = mergeFields(fields, own, { known, nextId: () => ++lastId });
    } catch (error) {
      if (!hasCode(error, 'CONFLICT')) throw error;
      const { path = [], cause } = error as LanceError;
      throw misfit(staged, `column ${showPath(path)} ${String(cause)}`, path);
    }
  }
  checkKey(key, columnsOf(fields));
  return fields;
}

function keyedAsPrimary(fields: readonly StoredField[], key: readonly string[]): readonly StoredField[] {
  if (key.length === 0) return fields;
  const marked = toStoredFields(withKeyRequired(columnsOf(fields), key, true));
  return fields.map((field, index) => ({
    ...field,
    nullable: marked[index]!.nullable,
    message: marked[index]!.message,
  }));
}

/** Refuses what an upsert would have refused as it read the rows, had they been staged for one. */
export function checkComplete(all: StagedWrites): void {
  const [first, ...others] = [...all.values()].filter(({ files }) => files.length > 0);
  const absent = first?.unseen.find((name) => others.every(({ unseen }) => unseen.includes(name)));
  if (absent !== undefined) throw lacksColumn(absent);
}

export async function checkNoNullKey(
  all: StagedWrites,
  key: readonly string[],
  resolver: BasePathResolver,
  signal: AbortSignal | undefined,
): Promise<void> {
  for (const [staged, { fields, files }] of all) {
    const own = key.flatMap((name) => fields.filter((field) => field.name === name));
    if (files.length === 0 || (own.length === key.length && own.every(({ nullable }) => !nullable))) continue;
    const search = keySearch(resolver, files, own, signal);
    const filter = compileFilter(or(...own.map(({ name }) => isNull(name))), columnsOf(own));
    if (own.length < key.length || (await findRows({ ...search, filter })).some(({ size }) => size > 0)) {
      const remedy = "Stage it with the commit's mode and key, which refuses such rows one by one";
      throw new LanceError(
        'INVALID_VALUE',
        `Staged write ${show(staged.id)} has a row whose key is null. ${remedy}.`,
      );
    }
  }
}

function misfit({ id }: Staged, why: string, path?: LanceError['path']): LanceError {
  return new LanceError(
    'SCHEMA_MISMATCH',
    `Staged write ${show(id)} does not fit the other staged writes: ${why}. Nothing was committed; stage it again.`,
    { path },
  );
}

/** Rows that were staged to replace others would otherwise be added beside them. */
export function checkMeant(all: StagedWrites, mode: string | undefined, key: readonly string[]): void {
  const isKey = (names: readonly string[]): boolean =>
    names.length === key.length && names.every((name) => key.includes(name));
  for (const [{ id }, { meant }] of all) {
    if ((meant.mode ?? mode) === mode && isKey(meant.key ?? key)) continue;
    throw new LanceError(
      'INVALID_ARGUMENT',
      `Staged write ${show(id)} was made with ${JSON.stringify(meant)}. Give commit the same options.`,
    );
  }
}
