// The conditions of `import`. They may name columns that only the input has, whose types are not known until it is read.
import { hasCode } from '../../errors.js';
import type { DataType, Field, MergeOptions } from '../../index.js';
import { openVersion } from '../reader.js';
import { type UnknownColumn, bindCondition, noSuchColumn } from '../where/bind.js';
import type { Condition } from '../where/parse.js';
import { refusalAt } from '../where/tokens.js';

export interface ConditionFlags {
  readonly where?: Condition;
  readonly deleteWhen?: Condition;
}

/** The predicates of an import, and the columns in them that neither the dataset nor `--type` declares. */
export interface ImportConditions extends Pick<MergeOptions, 'where' | 'deleteWhen'> {
  readonly unknown: readonly UnknownColumn[];
}

/** Binds the conditions to the columns of the dataset, then to `types`, and then to those of an input that has a schema. */
export async function bindConditions(
  { where, deleteWhen }: ConditionFlags,
  location: string,
  types: Readonly<Record<string, DataType>>,
  inputFields: readonly Field[] | undefined,
): Promise<ImportConditions> {
  const unknown: UnknownColumn[] = [];
  if (!where && !deleteWhen) return { unknown };
  const stored = await openVersion(location).then(
    ({ schema }) => schema.fields,
    (error: unknown) => (hasCode(error, 'NOT_FOUND') ? undefined : Promise.reject(error)),
  );
  // A stored column that has only nulls gets its type from the input.
  const typed = (stored ?? []).filter(({ type }) => type.kind !== 'null');
  const declared = Object.entries(types).map(([name, type]) => ({ name, type }));
  const all = [...(inputFields ?? []), ...declared, ...typed];
  const fields = [...new Map(all.map((field) => [field.name, field])).values()];
  const onUnknown = inputFields ? undefined : (column: UnknownColumn) => void unknown.push(column);
  return {
    where: where && (stored ? bindCondition(where, stored) : bindCondition(where, fields, onUnknown)),
    deleteWhen: deleteWhen && bindCondition(deleteWhen, fields, onUnknown),
    unknown,
  };
}

/**
 * Refuses a column that the input turns out to lack: it would count as null, so that a misspelt `x IS NULL` deletes every
 * key. A key that no record of JSON has is no mistake, and is refused only if its absence would match rows.
 */
export function checkFound({ unknown }: ImportConditions, found: readonly Field[], isJson: boolean): void {
  for (const { name, matchesIfMissing } of unknown) {
    if ((matchesIfMissing || !isJson) && !found.some((field) => field.name === name.text))
      throw noSuchColumn(name, found);
  }
}

/** The check for an endless pipe, which commits before all of its columns are known. */
export function checkDeclared({ unknown }: ImportConditions): void {
  const risky = unknown.find(({ matchesIfMissing }) => matchesIfMissing);
  if (risky) {
    const problem = 'the dataset lacks this column, and if the input does too, every row matches';
    throw refusalAt(risky.name.place, problem, 'if the name is right, declare it with --type');
  }
}
