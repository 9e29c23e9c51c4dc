// Adds, drops and renames columns of the latest version. Data files stay as they are.
import { LanceError, invalidArgument, show, showPath } from '../../errors.js';
import { checkStorable } from '../../ingest/write-schema.js';
import { suggest } from '../../options.js';
import { checkSchema } from '../../schema/check.js';
import { type Field, contains } from '../../schema/types.js';
import { extendFields, fieldIdsAfter } from '../../table/field-ids.js';
import { type StoredField, allFieldsOf, fieldIdsOf, toStoredFields } from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';
import { amend } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { FragmentUpdate } from '../manifest-update.js';
import type { SchemaChange } from '../operation.js';
import { FieldIdRemapper } from './field-id-remapper.js';
import type { RebaseTools, Rebased, Rebaser } from './rebaser.js';

export function schemaRebaser(change: SchemaChange, tools: RebaseTools): Rebaser {
  if ('add' in change) return { rebase: (latest) => adding(change.add, latest!) };
  if ('rename' in change) return { rebase: (latest) => renaming(change.rename, change.to, latest!) };
  const remapper = new FieldIdRemapper(tools);
  return { rebase: (latest) => dropping(change.drop, latest!, remapper) };
}

function adding(columns: readonly Field[], latest: Snapshot): Rebased {
  if (columns.length === 0) return {};
  for (const { name } of columns) checkFree(latest, name);
  checkSchema({
    fields: [...latest.schema.fields.filter(({ type }) => !contains(type, 'blob')), ...columns],
  });
  checkStorable(columns, latest.fileVersion);
  if (latest.fileVersion === '2.0') columns.forEach(checkNoStruct);
  const added = extendFields([], toStoredFields(columns), fieldIdsAfter(latest, false));
  return { update: { recordedAs: 'merge', fields: [...latest.fields, ...added] } };
}

async function dropping(
  names: readonly string[],
  latest: Snapshot,
  remapper: FieldIdRemapper,
): Promise<Rebased> {
  const dropped = names.map((name) => columnNamed(latest, 'dropColumns', name));
  const fields = latest.fields.filter((field) => !dropped.includes(field));
  if (dropped.length === 0) return {};
  if (fields.length === 0) throw invalidArgument('writer.dropColumns: a dataset needs at least one column.');
  const key = dropped.find((field) =>
    allFieldsOf([field]).some(({ message }) => message.unenforcedPrimaryKey),
  );
  if (key)
    throw invalidArgument(`writer.dropColumns: ${showPath([key.name])} is part of the primary key.`, {
      path: [key.name],
    });

  const ids = fieldIdsOf(fields);
  const changed = new Map<Fragment, FragmentUpdate>();
  let hasNewFiles = false;
  for (const fragment of latest.fragments) {
    const files = fragment.files.filter(({ fields: fieldIds }) => fieldIds?.some((id) => ids.has(id)));
    if (files.length === fragment.files.length) continue;
    if (files.length === 0) {
      // A fragment needs a file, so one whose remaining columns were all added later gets a column of nulls.
      files.push(await remapper.rewrite(fragment, fields.slice(0, 1), fields.slice(0, 1), latest));
      hasNewFiles = true;
    }
    changed.set(fragment, { fragment: amend<Fragment.$Properties>(fragment, { files }) });
  }
  return { update: { recordedAs: hasNewFiles ? 'merge' : 'project', fields, changed } };
}

function renaming(from: string, to: string, latest: Snapshot): Rebased {
  const column = columnNamed(latest, 'renameColumn', from);
  if (from === to) return {};
  checkFree(latest, to);
  const fields = latest.fields.map((field) => (field === column ? { ...field, name: to } : field));
  return { update: { recordedAs: 'project', fields } };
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
