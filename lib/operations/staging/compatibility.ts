// Checks that staged writes fit each other and their commit's options. The transaction checks them against the dataset.
import { LanceError, hasCode, show, showPath } from '../../errors.js';
import { type MergeRules, mergeOptionsText, mergeRulesOf } from '../../ingest/merge-options.js';
import { parseJson } from '../../json.js';
import { checkKey } from '../../schema/key.js';
import type { Schema } from '../../schema/types.js';
import type { BasePathResolver } from '../../table/base-path-resolver.js';
import { mergeFields } from '../../table/field-ids.js';
import { type StoredField, allFieldsOf, columnsOf, fieldIdsOf } from '../../table/fields.js';
import type { PendingSchema } from '../../table/pending-schema.js';
import type { Snapshot } from '../../table/snapshot.js';
import { Table } from '../../table/table.js';
import { conflict } from '../../transaction/conflicts.js';
import type { PendingFiles } from '../../transaction/operation.js';
import type { CommitOptions } from '../../transaction/options.js';
import { hasNullKey, keyedAsPrimary } from '../../transaction/rebase/primary-key.js';
import type { Staged, StagedWrite, StagedWrites } from '../../transaction/staged.js';
import { method, option, phrase } from '../../wording.js';

/**
 * The files of staged writes, each with the schema that it was written for. `joined` is the version that the
 * rows are added to, if any.
 */
export function pendingFilesOf(
  table: Table,
  all: StagedWrites,
  joined: Snapshot | undefined,
  key: readonly string[],
  makesPrimaryKey: boolean,
): PendingFiles[] {
  const writes = [...all.values()];
  const { metadata, fileVersion } = writes[0]!;
  const odd = [...all].find(([, write]) => write.fileVersion !== fileVersion);
  if (odd) throw mismatchError(odd[0], 'it has another file version');
  if (!joined) {
    const union = unionOf([...all], key);
    const fields = key.length > 0 && makesPrimaryKey ? keyedAsPrimary(union, key) : union;
    const files = writes.flatMap((write) => write.files);
    return [{ files, schema: { fields, metadata, fileVersion, base: undefined, key } }];
  }

  // A name means the same column only within one version, so writes that began on different versions get
  // separate schemas.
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
    // A key that only the commit names refers to today's column names, which must be the columns that the
    // write knew.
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

/**
 * The union of some staged writes' fields. Those among `baseFields` keep their ids, and the rest are matched
 * by name.
 */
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
      throw mismatchError(staged, `column ${showPath(path)} ${String(cause)}`, path);
    }
  }
  checkKey(key, columnsOf(fields));
  return fields;
}

/**
 * The rules by which staged writes are committed as an upsert. A write that was staged without a mode has not kept
 * which keys each row had, so it is refused if that matters.
 */
export function stagedRulesOf(
  all: StagedWrites,
  options: CommitOptions,
  schema: Schema | undefined,
): MergeRules | undefined {
  const rules = mergeRulesOf(options, schema);
  if (!rules) return undefined;
  const [meant, ...others] = new Set([...all.values()].flatMap((write) => write.meant.onMatch ?? []));
  if (others.length > 0) throw mismatchError([...all.keys()].at(-1)!, 'only some had a declared schema');
  const onMatch = meant ?? rules.onMatch;
  const [vague] = [...all].find(([, write]) => write.hasIncompleteRows && !write.meant.onMatch) ?? [];
  if (!vague || onMatch === 'replace' || onMatch === 'keep') return { ...rules, onMatch };
  throw new LanceError(
    'SCHEMA_MISMATCH',
    `Staged write ${show(vague.id)} has rows that lack a column, and was not staged as an upsert.`,
    {
      remedy: [
        phrase`stage it with the commit's options`,
        phrase`erase such values with ${option('onMatch', { value: 'replace' })}`,
      ],
    },
  );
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
    if (own.length < key.length || (await hasNullKey(resolver, files, own, signal))) {
      const remedy = phrase`stage it with the commit's ${option('mode')} and ${option('key')}, which refuses such rows one by one`;
      throw new LanceError('INVALID_VALUE', `Staged write ${show(staged.id)} has a row whose key is null.`, {
        remedy,
      });
    }
  }
}

function mismatchError({ id }: Staged, why: string, path?: LanceError['path']): LanceError {
  return new LanceError(
    'SCHEMA_MISMATCH',
    `Staged write ${show(id)} does not fit the other staged writes: ${why}. Nothing was committed.`,
    { remedy: 'stage it again', path },
  );
}

/**
 * Throws unless the commit has the `mode`, the `key` and the other merge options that each write was staged with. Rows that were staged to
 * replace others would otherwise be added beside them.
 */
export function checkStagedOptions(all: StagedWrites, options: CommitOptions, key: readonly string[]): void {
  const isKey = (names: readonly string[]): boolean =>
    names.length === key.length && names.every((name) => key.includes(name));
  for (const [{ id }, { meant }] of all) {
    const isMergedAlike = meant.mode === undefined || (meant.merge ?? '{}') === mergeOptionsText(options);
    if ((meant.mode ?? options.mode) === options.mode && isKey(meant.key ?? key) && isMergedAlike) continue;
    throw new LanceError(
      'INVALID_ARGUMENT',
      `Staged write ${show(id)} was made with ${JSON.stringify({ mode: meant.mode, key: meant.key, ...(parseJson(meant.merge ?? '{}') as object) })}.`,
      { remedy: phrase`give ${method('commit')} the same options` },
    );
  }
}
