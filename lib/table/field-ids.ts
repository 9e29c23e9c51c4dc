// Relates the fields that a write has to those that the dataset has, perhaps versions later.
//
// A manifest, not the data file, says which field each column of the file holds. So ids can be
// settled at commit time, and writers that add columns at the same time need not agree on them.
import { LanceError, type Path, showPath } from '../errors.js';
import { type StoredField, allFieldsOf, isBlob, isLeaf } from './fields.js';
import type { Snapshot } from './snapshot.js';

/** What is needed to give a write's fields their ids in the dataset. */
export interface FieldBinding {
  /** The ids that the write took from the dataset. All others are provisional. */
  readonly known: ReadonlySet<number>;
  readonly nextId: () => number;
}

/**
 * The fields to write with: the dataset's `existing` ones, and all that `wanted` adds. Where both have a
 * field, it keeps the dataset's layout, and is non-nullable if either says so.
 */
export function extendFields(
  existing: readonly StoredField[],
  wanted: readonly StoredField[],
  nextId: () => number,
): StoredField[] {
  return mergeAll(existing, wanted, undefined, [], { known: new Set(), nextId, isCommit: false });
}

/**
 * The dataset's fields after a commit of files that have the fields `written`. `CONFLICT` if those no longer
 * fit.
 */
export function mergeFields(
  existing: readonly StoredField[],
  written: readonly StoredField[],
  binding: FieldBinding,
): StoredField[] {
  return mergeAll(existing, written, undefined, [], { ...binding, isCommit: true });
}

/** How the fields of a fragment's files map to a later schema. */
export interface FieldMapping {
  /** The later id of each field whose column can still be read. */
  readonly ids: Map<number, number>;
  /**
   * The later ids of the top-level columns that must be written again. Lance keeps the nulls and
   * lengths of a struct or list in its leaves, so they are lost when the last leaf is replaced.
   */
  readonly lost: Set<number>;
}

/**
 * Maps a fragment's fields from the schema `before` to the schema `after`. `holds` tells which ids the
 * fragment's files have, and `known` which ids mean the same field in both schemas.
 */
export function mapFields(
  before: readonly StoredField[],
  after: readonly StoredField[],
  known: ReadonlySet<number>,
  holds: (id: number) => boolean,
): FieldMapping {
  const mapping: FieldMapping = { ids: new Map(), lost: new Set() };

  /** Whether the fragment had a leaf in `old`, and whether it keeps one in `now`. */
  function visit(
    old: StoredField,
    now: StoredField | undefined,
    column: number,
  ): { had: boolean; keeps: boolean } {
    if (isLeaf(old) || !now) {
      const keeps =
        now !== undefined &&
        holds(old.id) &&
        isLeaf(now) &&
        (old.logicalType === now.logicalType || (isUntyped(old) && keepsIdOfNull(now)));
      if (keeps) mapping.ids.set(old.id, now.id);
      const had = now !== undefined && holds(old.id);
      if (had && !keeps && !isUntyped(old)) mapping.lost.add(column);
      return { had, keeps };
    }
    const matches = matchFields(old.children, now.children, now, known);
    const inside = old.children.map((child, index) => visit(child, matches[index], column));
    const result = { had: inside.some(({ had }) => had), keeps: inside.some(({ keeps }) => keeps) };
    if (result.keeps && holds(old.id)) mapping.ids.set(old.id, now.id);
    // Upstream reads a map only if one file holds all that is inside it.
    const isPartialMap = now.logicalType === 'map' && result.had && !isWhole(now, mapping);
    if ((result.had && !result.keeps) || isPartialMap) mapping.lost.add(column);
    return result;
  }

  const matches = matchFields(before, after, undefined, known);
  const columns = before.map((field, index) => visit(field, matches[index], matches[index]?.id ?? -1));
  // If no column survives, one is written again, because a fragment needs a file and a file needs a field.
  const first = columns.findIndex(({ had }) => had);
  if (mapping.ids.size === 0 && first >= 0) mapping.lost.add(matches[first]!.id);
  return mapping;
}

function isWhole(field: StoredField, { ids }: FieldMapping): boolean {
  const kept = new Set(ids.values());
  return allFieldsOf([field]).every((inner) => !isLeaf(inner) || kept.has(inner.id));
}

/**
 * Gives a generator of ids for new fields. A schema that `isReplaced` starts at 0 again, unless the table
 * never reuses field ids.
 */
export function fieldIdsAfter(latest: Snapshot | undefined, isReplaced: boolean): () => number {
  let last: number | undefined;
  return () =>
    (last = (last ?? (isReplaced ? latest?.manifest.maxAllocatedFieldId : latest?.maxFieldId) ?? -1) + 1);
}

/** Whether a field has the null type, as one does whose values have all been null so far. */
export function isUntyped(field: StoredField): boolean {
  return field.logicalType === 'null';
}

type MergeContext = FieldBinding & { readonly isCommit: boolean };

/**
 * For each of `fields`, its counterpart among `others`, which are the children of `parent`. A field whose id
 * is `known` is matched by that id, and any other by its name.
 */
export function matchFields(
  fields: readonly StoredField[],
  others: readonly StoredField[],
  parent: StoredField | undefined,
  known: ReadonlySet<number>,
): (StoredField | undefined)[] {
  // Each writer chooses its own names for the children of lists and maps, so those are matched by position.
  if (parent && parent.logicalType !== 'struct') return fields.map((_, index) => others[index]);
  const byId = new Map(others.map((other) => [other.id, other]));
  const byName = new Map(others.map((other) => [other.name, other]));
  return fields.map((field) => {
    const same = known.has(field.id) ? byId.get(field.id) : undefined;
    return same ?? (known.has(field.id) && !isUntyped(field) ? undefined : byName.get(field.name));
  });
}

function mergeAll(
  existing: readonly StoredField[],
  given: readonly StoredField[],
  parent: StoredField | undefined,
  path: Path,
  context: MergeContext,
): StoredField[] {
  const matches = matchFields(given, existing, parent, context.known);
  const givenFor = new Map(matches.map((match, index) => [match, given[index]!]));
  const kept = existing.map((field) => {
    const other = givenFor.get(field);
    if (other) return mergeOne(field, other, parent, [...path, field.name], context);
    if (!field.nullable) throw conflict([...path, field.name], 'is now required');
    return field;
  });

  const names = new Set(existing.map(({ name }) => name));
  const unmatched = given.filter((_, index) => !matches[index]);
  const replaced = unmatched.find(({ name }) => names.has(name));
  if (replaced) throw conflict([...path, replaced.name], 'was replaced');
  // A known field without a counterpart has been dropped, and stays so.
  const added = unmatched.filter(({ id }) => !context.known.has(id));
  const mustBeNullable = existing.length > 0 || parent !== undefined;
  return [
    ...kept,
    ...added.map((field) => withNewIds({ ...field, nullable: field.nullable || mustBeNullable }, context)),
  ];
}

function mergeOne(
  existing: StoredField,
  given: StoredField,
  parent: StoredField | undefined,
  path: Path,
  context: MergeContext,
): StoredField {
  if (isUntyped(existing) && !isUntyped(given)) {
    const typed = { ...given, name: existing.name, nullable: existing.nullable };
    return keepsIdOfNull(given) ? { ...typed, id: existing.id } : withNewIds(typed, context);
  }
  if (context.isCommit && given.nullable && !existing.nullable) throw conflict(path, 'is now required');
  if (isUntyped(given)) return existing;
  if (context.isCommit && familyOf(existing) !== familyOf(given))
    throw conflict(path, `now has the type ${isBlob(existing) ? 'blob' : existing.logicalType}`);

  const isEntries = parent?.logicalType === 'map';
  const children = mergeAll(existing.children, given.children, isEntries ? parent : existing, path, context);
  const isListOfStructs = familyOf(existing).endsWith('list') && children[0]?.logicalType === 'struct';
  const logicalType = isListOfStructs ? `${familyOf(existing)}.struct` : existing.logicalType;
  return {
    ...existing,
    logicalType,
    children,
    nullable: existing.nullable && (context.isCommit || given.nullable),
  };
}

/**
 * Whether a null-typed field keeps its id on becoming `field`. Null pages decode as any type without
 * children.
 */
function keepsIdOfNull(field: StoredField): boolean {
  return field.children.length === 0 && !/^(struct|fixed_size_list|dict)/.test(field.logicalType);
}

function familyOf(field: StoredField): string {
  return isBlob(field) ? 'blob' : field.logicalType.replace(/\.struct$/, '');
}

function withNewIds(field: StoredField, context: MergeContext): StoredField {
  const id = context.nextId();
  return { ...field, id, children: field.children.map((child) => withNewIds(child, context)) };
}

function conflict(path: Path, change: string): LanceError {
  const message = `Another writer changed the dataset during this write: column ${showPath(path)} ${change}. Nothing was committed.`;
  return new LanceError('CONFLICT', message, { remedy: 'write the rows again', path, cause: change });
}
