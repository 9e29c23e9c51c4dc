// Adds and drops columns and nested fields of the latest version. Only rarely does that need a data file.
import { LanceError, invalidArgument, showPath } from '../../errors.js';
import { withColumnsReplaced } from '../../fragments/replace-columns.js';
import { checkStorable } from '../../ingest/write-schema.js';
import { checkName, checkSchema } from '../../schema/check.js';
import { type Field, withNullable } from '../../schema/types.js';
import { extendFields, fieldIdsAfter } from '../../table/field-ids.js';
import {
  fieldsOnPath,
  isNamedByUser,
  pathOf,
  throughCollections,
  withFieldReplaced,
} from '../../table/field-paths.js';
import { type StoredField, allFieldsOf, columnsOf, isLeaf, toStoredFields } from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';
import { amend } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import { caller, option, phrase } from '../../wording.js';
import type { FragmentUpdate } from '../manifest-update.js';
import type { FieldPath, SchemaChange } from '../operation.js';
import { AlterColumnRebaser, checkNameIsFree } from './alter-column.js';
import { FieldIdRemapper, growthOf } from './field-id-remapper.js';
import type { RebaseTools, Rebased, Rebaser } from './rebaser.js';

export function schemaRebaser(change: SchemaChange, tools: RebaseTools): Rebaser {
  if ('alter' in change) return new AlterColumnRebaser(change, tools);
  const remapper = new FieldIdRemapper(tools);
  if ('drop' in change) return { rebase: (latest) => dropColumns(change.drop, latest!, remapper) };
  const isWanted = ({ name }: Field, latest: Snapshot): boolean =>
    !change.ifMissing || latest.fields.every((field) => field.name !== name);
  return {
    rebase: (latest) =>
      addColumns(
        change.add.filter((column) => isWanted(column, latest!)),
        latest!,
        remapper,
      ),
  };
}

/** A dot in a name leads into a struct. So does a struct under the name of one that exists. */
async function addColumns(
  columns: readonly Field[],
  latest: Snapshot,
  remapper: FieldIdRemapper,
): Promise<Rebased> {
  const nextId = fieldIdsAfter(latest, false);
  let { fields } = latest;
  const add = (names: readonly string[], column: Field): void => {
    const chain =
      names.length > 0 ? throughCollections(fieldsOnPath(fields, names, 'writer.addColumns')) : [];
    const [parent, path] = [chain.at(-1), [...names, column.name]];
    if (parent && (parent.logicalType !== 'struct' || (isLeaf(parent) && parent.children.length > 0)))
      throw invalidArgument(
        phrase`${caller('writer.addColumns')}${showPath(names)} is no struct that can take another field.`,
        { path },
      );
    const siblings = parent?.children ?? fields;
    const isStruct = siblings.some(
      ({ name, logicalType }) => name === column.name && logicalType === 'struct',
    );
    if (isStruct && column.type.kind === 'struct' && column.type.fields.length > 0)
      return column.type.fields.forEach((child) => add(path, child));
    checkName(column.name, names, !parent);
    checkNameIsFree(siblings, path);
    checkStorable([column], latest.fileVersion);
    if (latest.fileVersion === '2.0' && column.type.kind === 'struct') throw noNullStructs(path);
    const children = [
      ...siblings,
      ...extendFields([], toStoredFields([{ ...column, type: withNullable(column.type, true) }]), nextId),
    ];
    fields = parent ? withFieldReplaced(fields, parent.id, { ...parent, children }) : children;
  };
  for (const column of columns) {
    const names = column.name.split('.');
    add(names.slice(0, -1), { ...column, name: names.at(-1)! });
  }
  if (fields === latest.fields) return {};
  checkSchema({ fields: columnsOf(fields) });
  const stopsStaleAppends = growthOf(latest.fields, fields) === 'changesColumns';
  const changed = stopsStaleAppends ? await remapper.remapAll(latest, fields, new Map()) : undefined;
  return { update: { recordedAs: 'merge', fields, changed, stopsStaleAppends } };
}

async function dropColumns(
  paths: readonly FieldPath[],
  latest: Snapshot,
  remapper: FieldIdRemapper,
): Promise<Rebased> {
  const chains = paths.map((path) => fieldsOnPath(latest.fields, path, 'writer.dropColumns'));
  if (chains.length === 0) return {};
  const fields = chains.reduce((all, chain) => withFieldReplaced(all, chain.at(-1)!.id), latest.fields);
  const now = new Map(allFieldsOf(fields).map((field) => [field.id, field]));
  const refuse = (reason: string, chain: readonly StoredField[], remedy?: string): never => {
    throw invalidArgument(phrase`${caller('writer.dropColumns')}${showPath(pathOf(chain))} ${reason}.`, {
      path: pathOf(chain),
      remedy,
    });
  };
  if (fields.length === 0)
    throw invalidArgument(phrase`${caller('writer.dropColumns')}a dataset needs at least one column.`);
  for (const chain of chains) {
    if (allFieldsOf(chain.slice(-1)).some(({ message }) => message.unenforcedPrimaryKey))
      refuse('is part of the primary key', chain);
    if (!isNamedByUser(chain) || now.get(chain.at(-2)?.id ?? -1)?.children.length === 0)
      refuse('would have nothing left in it', chain.slice(0, -1), 'drop it whole');
  }

  // Lance keeps the nulls and lengths of a struct or list in its leaves, and reads a map only as it was written. Where a
  // drop would lose those, the column is written again.
  const nested = chains.filter((chain) => chain.length > 1 && now.has(chain.at(-2)!.id));
  const changed = new Map<Fragment, FragmentUpdate>();
  let hasNewFiles = false;
  for (const fragment of latest.fragments) {
    const held = new Set(fragment.files.flatMap((file) => file.fields ?? []));
    const holds = (field: StoredField): boolean =>
      allFieldsOf([field]).some((inner) => isLeaf(inner) && held.has(inner.id));
    const isLost = (chain: readonly StoredField[]): boolean =>
      holds(chain.at(-1)!) &&
      (!holds(now.get(chain.at(-2)!.id)!) || chain.some(({ logicalType }) => logicalType === 'map'));
    const lost = new Set(nested.filter(isLost).map(([column]) => column!.id));
    const files = fragment.files.filter((file) => file.fields?.some((id) => now.has(id)));
    // A fragment needs a file, so one whose remaining columns were all added later gets a column of nulls.
    if (files.length === 0 && lost.size === 0) lost.add(fields[0]!.id);
    if (lost.size > 0) {
      const [sources, targets] = [latest.fields, fields].map((all) => all.filter(({ id }) => lost.has(id)));
      const file = await remapper.rewrite(fragment, sources!, targets!, latest);
      changed.set(fragment, { fragment: withColumnsReplaced(fragment, file, targets!, fields).fragment });
      hasNewFiles = true;
    } else if (files.length < fragment.files.length)
      changed.set(fragment, { fragment: amend<Fragment.$Properties>(fragment, { files }) });
  }
  return {
    update: {
      recordedAs: hasNewFiles ? 'merge' : 'project',
      fields,
      changed,
      stopsStaleAppends: nested.some((chain) => chain.some(({ logicalType }) => logicalType === 'map')),
    },
  };
}

function noNullStructs(path: readonly string[]): LanceError {
  const problem = `Column ${showPath(path)} would be null in the rows so far, and file version 2.0 cannot store a null struct.`;
  return new LanceError('UNSUPPORTED', problem, {
    remedy: phrase`copy the dataset to a later ${option('fileVersion')}`,
    path,
  });
}
