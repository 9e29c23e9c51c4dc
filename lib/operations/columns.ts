// Changes columns, and the table's metadata.
import { isStruct } from '../columns/values/kinds.js';
import { invalidArgument, show } from '../errors.js';
import {
  type Rule,
  type Rules,
  aBoolean,
  aString,
  anObject,
  areStrings,
  checkOptions,
  checkValue,
  isRecord,
} from '../options.js';
import { checkType } from '../schema/check.js';
import type { DataType } from '../schema/types.js';
import { RESERVED_PREFIX } from '../table/snapshot.js';
import type { WriterContext } from '../transaction/context.js';
import type { ColumnChange, FieldPath, SchemaChange } from '../transaction/operation.js';
import type { ChangeOptions } from '../transaction/options.js';
import { checkPreconditions, isDuplicate } from '../transaction/preconditions.js';
import { commitChange } from '../transaction/transaction.js';
import { caller, phrase } from '../wording.js';
import { type WriteResult, resultOf, writeResultOf } from './result.js';

export const someTypes: Rule = { ...anObject, expected: 'an object such as { score: t.float64() }' };

export const aPath: Rule = {
  expected: "a column's name, or an array of the names that lead to a nested field",
  accepts: (path) => aString.accepts(path) || (areStrings(path) && path.length > 0),
};

const columnChangeRules: Rules<ColumnChange> = {
  type: { expected: 'a type', accepts: () => true },
  nullable: aBoolean,
  name: aString,
};

export async function addColumns(
  context: WriterContext,
  types: Readonly<Record<string, DataType>>,
  options: ChangeOptions,
): Promise<WriteResult> {
  checkValue(phrase`${caller('writer.addColumns')}types`, types, someTypes);
  const add = Object.entries(types).map(([name, type]) => ({ name, type }));
  for (const { name, type } of add) checkType(type, name.split('.'));
  return alterSchema(context, { add }, options);
}

export async function dropColumns(
  context: WriterContext,
  paths: readonly FieldPath[],
  options: ChangeOptions,
): Promise<WriteResult> {
  const rule = {
    expected: 'an array of names',
    accepts: (all: unknown) => Array.isArray(all) && all.every(aPath.accepts),
  };
  checkValue(phrase`${caller('writer.dropColumns')}names`, paths, rule);
  return alterSchema(context, { drop: structuredClone(paths) }, options);
}

export async function renameColumn(
  context: WriterContext,
  from: FieldPath,
  to: string,
  options: ChangeOptions,
): Promise<WriteResult> {
  const methodName = 'writer.renameColumn';
  checkValue(phrase`${caller(methodName)}the old name`, from, aPath);
  checkValue(phrase`${caller(methodName)}the new name`, to, aString);
  return alterSchema(context, { alter: structuredClone(from), to: { name: to }, methodName }, options);
}

export async function alterColumn(
  context: WriterContext,
  path: FieldPath,
  change: ColumnChange,
  options: ChangeOptions,
): Promise<WriteResult> {
  const methodName = 'writer.alterColumn';
  checkValue(phrase`${caller(methodName)}the column`, path, aPath);
  checkValue(phrase`${caller(methodName)}the change`, change, {
    ...anObject,
    expected: 'an object of type, nullable or name',
  });
  const to = checkOptions(methodName, change, columnChangeRules);
  if (to.type !== undefined) checkType(to.type, [path].flat());
  // The slow work begins on the latest version, and only if that meets the options.
  const latest = await context.table.existing(options.signal);
  if (isDuplicate(context.table, latest, options.checkpoint))
    return resultOf(latest.version, { duplicate: true });
  checkPreconditions(context.table, latest, 'alterSchema', options);
  return alterSchema(context, { alter: structuredClone(path), to, methodName }, options);
}

export async function setMetadata(
  context: WriterContext,
  entries: Readonly<Record<string, string | null>>,
  options: ChangeOptions,
): Promise<WriteResult> {
  const isEntry = ([key, value]: [string, unknown]): boolean =>
    aString.accepts(key) && (value === null || aString.accepts(value));
  checkValue(phrase`${caller('writer.setMetadata')}entries`, entries, {
    expected: 'an object of strings, with null for a key to remove',
    accepts: (all) => isRecord(all) && isStruct(all) && Object.entries(all).every(isEntry),
  });
  const reserved = Object.keys(entries).find((key) => key.startsWith(RESERVED_PREFIX) || key === '__proto__');
  if (reserved !== undefined)
    throw invalidArgument(phrase`${caller('writer.setMetadata')}the key ${show(reserved)} is reserved.`, {
      remedy: 'choose another',
    });
  return writeResultOf(
    await commitChange(context, { kind: 'setMetadata', entries: { ...entries } }, options),
  );
}

async function alterSchema(
  context: WriterContext,
  change: SchemaChange,
  options: ChangeOptions,
): Promise<WriteResult> {
  return writeResultOf(await commitChange(context, { kind: 'alterSchema', change }, options));
}
