// Adds, drops and renames columns. Data files stay as they are.
import { LanceError, invalidArgument, show, showPath } from '../../errors.js';
import { Rebinder } from '../../fragments/rebind.js';
import { aString, anObject, areStrings, checkValue, suggest } from '../../options.js';
import { checkName, checkSchema } from '../../schema/check.js';
import { type DataType, type Field, contains } from '../../schema/types.js';
import { extend } from '../../table/bind.js';
import { settled } from '../../table/commit.js';
import { mergeSchema, project } from '../../table/edits.js';
import { type StoredField, allOf, toStored } from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';
import { amend } from '../../table/messages.js';
import { fieldIdsAfter } from '../../table/operations.js';
import type { Snapshot } from '../../table/snapshot.js';
import { type WriterContext, fileSettingsOf } from '../context.js';
import { type ChangeOptions, checkTypes } from '../options.js';
import { type WriteResult, resultOf } from '../result.js';
import { checkStorable } from '../target.js';
import { begin, change } from './change.js';

const ACTION = 'change the columns of';

export async function addColumns(
  { table }: WriterContext,
  types: Readonly<Record<string, DataType>>,
  options: ChangeOptions,
): Promise<WriteResult> {
  checkValue('writer.addColumns: types', types, {
    ...anObject,
    expected: 'an object such as { score: t.float64() }',
  });
  const columns = checkTypes(types);
  const version = await change(table, ACTION, options, (latest) => {
    if (columns.length === 0) return undefined;
    for (const { name } of columns) checkFree(latest, name);
    checkSchema({
      fields: [...latest.schema.fields.filter(({ type }) => !contains(type, 'blob')), ...columns],
    });
    checkStorable(columns, latest.fileVersion);
    if (latest.fileVersion === '2.0') columns.forEach(checkNoStruct);
    return mergeSchema(latest, [
      ...latest.fields,
      ...extend([], toStored(columns), fieldIdsAfter(latest, false)),
    ]);
  });
  return resultOf(version);
}

export async function dropColumns(
  context: WriterContext,
  names: readonly string[],
  options: ChangeOptions,
): Promise<WriteResult> {
  checkValue('writer.dropColumns: names', names, { expected: 'an array of names', accepts: areStrings });
  const first = await begin(context.table, ACTION, options);
  const rebinder = new Rebinder(fileSettingsOf(context, first.fileVersion));

  const committing = change(context.table, ACTION, options, async (latest) => {
    await rebinder.discard();
    const dropped = names.map((name) => columnNamed(latest, 'dropColumns', name));
    const fields = latest.fields.filter((field) => !dropped.includes(field));
    if (dropped.length === 0) return undefined;
    if (fields.length === 0)
      throw invalidArgument('writer.dropColumns: a dataset needs at least one column.');
    const key = dropped.find((field) => allOf([field]).some(({ message }) => message.primaryKey));
    if (key)
      throw invalidArgument(`writer.dropColumns: ${showPath([key.name])} is part of the primary key.`, {
        path: [key.name],
      });

    const ids = new Set(allOf(fields).map(({ id }) => id));
    const revisions = new Map<Fragment, Fragment.$Properties>();
    let hasNewFiles = false;
    for (const fragment of latest.fragments) {
      const files = fragment.files.filter(({ fieldIds }) => fieldIds?.some((id) => ids.has(id)));
      if (files.length === fragment.files.length) continue;
      if (files.length === 0) {
        // A fragment needs a file, so one whose remaining columns were all added later gets a column of nulls.
        files.push(await rebinder.rewrite(fragment, fields.slice(0, 1), fields.slice(0, 1), latest));
        hasNewFiles = true;
      }
      revisions.set(fragment, amend<Fragment.$Properties>(fragment, { files }));
    }
    return (hasNewFiles ? mergeSchema : project)(latest, fields, revisions);
  });
  return resultOf(
    await settled(committing, async (hasLanded) => (hasLanded ? rebinder.keep() : rebinder.discard())),
  );
}

export async function renameColumn(
  { table }: WriterContext,
  from: string,
  to: string,
  options: ChangeOptions,
): Promise<WriteResult> {
  checkValue('writer.renameColumn: the old name', from, aString);
  checkValue('writer.renameColumn: the new name', to, aString);
  checkName(to, [], true);
  const version = await change(table, ACTION, options, (latest) => {
    const column = columnNamed(latest, 'renameColumn', from);
    if (from === to) return undefined;
    checkFree(latest, to);
    return project(
      latest,
      latest.fields.map((field) => (field === column ? { ...field, name: to } : field)),
    );
  });
  return resultOf(version);
}

function columnNamed({ fields }: Snapshot, method: string, name: string): StoredField {
  const found = fields.find((field) => field.name === name);
  if (found) return found;
  const hint = name.includes('.')
    ? 'Only top-level columns can be changed.'
    : suggest(
        name,
        fields.map((field) => field.name),
      );
  throw invalidArgument(`writer.${method}: there is no column ${show(name)}. ${hint}`, { path: [name] });
}

function checkFree({ fields }: Snapshot, name: string): void {
  if (fields.some((field) => field.name === name))
    throw new LanceError('ALREADY_EXISTS', `The dataset has a column ${show(name)} already.`, {
      path: [name],
    });
}

function checkNoStruct({ name, type }: Field): void {
  if (type.kind !== 'struct') return;
  const problem = `Column ${showPath([name])} would be null in the rows so far, and file version 2.0 cannot store a null struct`;
  throw new LanceError('UNSUPPORTED', `${problem}. Copy the dataset to a later fileVersion.`, {
    path: [name],
  });
}
