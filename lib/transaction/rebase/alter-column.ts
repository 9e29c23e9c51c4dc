// Renames a column or a nested field, casts it, or changes whether it may be null.
import { LanceError, type Path, invalidArgument, show, showPath } from '../../errors.js';
import { rowRange } from '../../fragments/deletions.js';
import { withColumnsReplaced } from '../../fragments/replace-columns.js';
import { checkStorable } from '../../ingest/write-schema.js';
import { checkName, checkSchema } from '../../schema/check.js';
import { isAlterable } from '../../schema/evolve.js';
import { EXTENSION_METADATA, EXTENSION_NAME } from '../../schema/from-arrow.js';
import { checkKey } from '../../schema/key.js';
import { type DataType, childrenOf, describeType } from '../../schema/types.js';
import { ifFound } from '../../storage/object-store.js';
import { extendFields, fieldIdsAfter } from '../../table/field-ids.js';
import { fieldsOnPath, isNamedByUser, pathOf, withFieldReplaced } from '../../table/field-paths.js';
import {
  type StoredField,
  allFieldsOf,
  columnsOf,
  isBlob,
  isLegacyBlob,
  toStoredFields,
} from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';
import { amend, toNumber } from '../../table/messages.js';
import { type Snapshot, liveRowsOf } from '../../table/snapshot.js';
import { caller, method, phrase } from '../../wording.js';
import type { FragmentUpdate } from '../manifest-update.js';
import type { SchemaChange } from '../operation.js';
import { ColumnCaster } from './column-caster.js';
import type { RebaseTools, Rebased, Rebaser } from './rebaser.js';

type Alteration = Extract<SchemaChange, { readonly alter: unknown }>;

export class AlterColumnRebaser implements Rebaser {
  readonly #change: Alteration;
  readonly #tools: RebaseTools;
  readonly #caster: ColumnCaster;

  constructor(change: Alteration, tools: RebaseTools) {
    this.#change = change;
    this.#tools = tools;
    this.#caster = new ColumnCaster(tools);
  }

  async prepare(): Promise<void> {
    const { type, nullable } = this.#change.to;
    const { lastSeen } = this.#tools.context.table;
    if (lastSeen && (type || nullable === false)) await ifFound(this.rebase(lastSeen));
  }

  async rebase(latest: Snapshot | undefined): Promise<Rebased> {
    const { alter, to, methodName } = this.#change;
    const { fields: before } = latest!;
    const chain = fieldsOnPath(before, alter, methodName);
    const [field, path] = [chain.at(-1)!, pathOf(chain)];
    const { name = field.name, nullable = field.nullable || to.type?.nullable === true } = to;
    const refuse = (reason: string): never => {
      throw invalidArgument(phrase`${caller(methodName)}${showPath(path)} ${reason}.`, { path });
    };
    if (name !== field.name) {
      if (!isNamedByUser(chain)) refuse('is a list or a map, whose parts keep their names');
      checkName(name, path.slice(0, -1), chain.length === 1);
      checkNameIsFree(chain.at(-2)?.children ?? before, [...path.slice(0, -1), name]);
    }
    if (
      nullable &&
      !field.nullable &&
      allFieldsOf([field]).some(({ message }) => message.unenforcedPrimaryKey)
    )
      refuse('is part of the primary key, which cannot be null');
    const isEntriesOrKey =
      chain.at(-2)?.logicalType === 'map' ||
      (chain.at(-3)?.logicalType === 'map' && chain.at(-2)!.children[0] === field);
    if (nullable && isEntriesOrKey) refuse('is a map, whose keys cannot be null');

    const typed = to.type ? retyped(field, to.type, path, latest!) : field;
    const altered = { ...typed, nullable };
    const [source, target] = [chain[0]!, withFieldReplaced([chain[0]!], field.id, altered)[0]!];
    const fields = withFieldReplaced(before, field.id, { ...altered, name });
    const isCast = typed.id !== field.id;
    const old = allFieldsOf([field]);
    const moves = isCast
      ? []
      : allFieldsOf([altered]).map((one, index) => Number(one.nullable) - Number(old[index]!.nullable));
    if (!isCast && !moves.includes(-1))
      return name !== field.name || moves.includes(1) ? { update: { recordedAs: 'project', fields } } : {};

    if (allFieldsOf([source]).some(isLegacyBlob))
      throw new LanceError(
        'UNSUPPORTED',
        `Column ${showPath([source.name])} holds blobs of file version ${latest!.fileVersion}, which lancewright cannot write.`,
        { path },
      );
    checkSchema({ fields: columnsOf([target]) });
    const changed = new Map<Fragment, FragmentUpdate>();
    const stats = { filesWritten: 0, bytesWritten: 0 };
    let firstRow = 0;
    for (const fragment of latest!.fragments) {
      const file = await this.#caster.fileFor(latest!, fragment, { source, target, isCast, firstRow });
      firstRow += liveRowsOf(fragment);
      if (!file) continue;
      // The other fields of the column have the same values as before, so their indices go on covering the fragment.
      const { fragment: replaced } = withColumnsReplaced(fragment, file, [target], fields);
      changed.set(fragment, {
        fragment: replaced,
        updatedRows: isCast ? rowRange(0, toNumber(fragment.physicalRows)) : undefined,
      });
      stats.filesWritten++;
      stats.bytesWritten += toNumber(file.fileSizeBytes);
    }
    return {
      update: {
        recordedAs: isCast || changed.size > 0 ? 'merge' : 'project',
        fields,
        changed,
        stopsStaleAppends: true,
      },
      stats,
    };
  }
}

/** `ALREADY_EXISTS` if one of `siblings` has the name that `path` ends in. */
export function checkNameIsFree(siblings: readonly StoredField[], path: readonly string[]): void {
  if (siblings.some(({ name }) => name === path.at(-1)))
    throw new LanceError('ALREADY_EXISTS', `The dataset has a column ${show(path.join('.'))} already.`, {
      path,
    });
}

/** `field` with this type. It keeps its ids if its values are stored as before, and else gets new ones. */
function retyped(field: StoredField, type: DataType, path: Path, latest: Snapshot): StoredField {
  const [column] = columnsOf([field]);
  checkAlterable(column!.type, type, path);
  checkStorable([{ name: field.name, type }], latest.fileVersion);
  const { unenforcedPrimaryKey, unenforcedPrimaryKeyPosition } = field.message;
  if (unenforcedPrimaryKey) checkKey([field.name], [{ name: field.name, type }]);
  const { [EXTENSION_NAME]: _, [EXTENSION_METADATA]: __, ...metadata } = column!.metadata ?? {};
  const [wanted] = toStoredFields([{ name: field.name, type, metadata }]);
  const isStoredAlike = (one: StoredField, other: StoredField): boolean =>
    isBlob(one) ||
    (one.logicalType === other.logicalType &&
      one.children.every(
        (child, index) =>
          (one.logicalType !== 'struct' || child.name === other.children[index]!.name) &&
          isStoredAlike(child, other.children[index]!),
      ));
  const withNullsOf = (one: StoredField, other: StoredField): StoredField => ({
    ...one,
    nullable: other.nullable,
    children: isBlob(one)
      ? one.children
      : one.children.map((child, index) => withNullsOf(child, other.children[index]!)),
  });
  if (isStoredAlike(field, wanted!)) return withNullsOf(field, wanted!);
  const message = amend(wanted!.message, { unenforcedPrimaryKey, unenforcedPrimaryKeyPosition });
  return extendFields([], [{ ...wanted!, message }], fieldIdsAfter(latest, false))[0]!;
}

function checkAlterable(from: DataType, to: DataType, path: Path): void {
  if (from.kind === 'null') return;
  const [some, others] = [childrenOf(from), childrenOf(to)];
  const cannot = `Column ${showPath(path)} is ${describeType(from)}, which cannot be cast to ${describeType(to)}`;
  const computing = phrase`compute a new column with ${method('fillColumns')}`;
  if (!isAlterable(from, to))
    throw new LanceError('SCHEMA_MISMATCH', `${cannot}.`, { remedy: computing, path });
  const byName = new Map(others.map(({ name, type }) => [name, type]));
  if (some.length !== others.length || some.some(({ name }) => !byName.has(name))) {
    // Not the term for `addColumns` itself, because its statement in SQL cannot name a nested field.
    const nested = method('addColumns with a path', 'addColumns, dropColumns and renameColumn');
    const remedy = [phrase`change its fields with ${nested}`, computing];
    throw new LanceError('SCHEMA_MISMATCH', `${cannot}, because that has other fields.`, { remedy, path });
  }
  for (const { name, type } of some)
    checkAlterable(type, byName.get(name)!, from.kind === 'struct' ? [...path, name] : path);
}
