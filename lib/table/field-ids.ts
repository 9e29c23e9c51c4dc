// Relates the fields that a write has to those that the dataset has, perhaps versions later.
//
// A manifest, not the data file, says which field each column of the file holds. So ids can be
// settled at commit time, and writers that add columns at the same time need not agree on them.
import { LanceError, type Path, showPath } from '../errors.js';
import { type StoredField, allFieldsOf, isLeaf } from './fields.js';
import type { Snapshot } from './snapshot.js';

export interface Binding {
  /** The ids that the write took from the dataset. All others are provisional. */
  readonly known: ReadonlySet<number>;
  readonly nextId: () => number;
}

/**
 * The fields to write with: the dataset's, with all that `wanted` adds. Where both have a field,
 * the dataset's layout counts, and it is required if either says so.
 */
export function extendFields(
  held: readonly StoredField[],
  wanted: readonly StoredField[],
  nextId: () => number,
): StoredField[] {
  return mergeAll(held, wanted, undefined, [], { known: new Set(), nextId, isCommit: false });
}

/** The dataset's fields once files of `written` join it. `CONFLICT` if they no longer fit. */
export function mergeFields(
  held: readonly StoredField[],
  written: readonly StoredField[],
  binding: Binding,
): StoredField[] {
  return mergeAll(held, written, undefined, [], { ...binding, isCommit: true });
}

/** What became of a file's fields in a later schema. */
export interface FieldFate {
  /** The later id of each field whose column can still be read. */
  readonly ids: Map<number, number>;
  /**
   * The later ids of the top-level columns that must be written again. Lance keeps the nulls and
   * lengths of a struct or list in its leaves, so they are lost when the last leaf is replaced.
   */
  readonly lost: Set<number>;
}

/** Follows the fields of `before` that a fragment `holds` into `after`. */
export function followField(
  before: readonly StoredField[],
  after: readonly StoredField[],
  known: ReadonlySet<number>,
  holds: (id: number) => boolean,
): FieldFate {
  const outcome: FieldFate = { ids: new Map(), lost: new Set() };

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
      if (keeps) outcome.ids.set(old.id, now.id);
      const had = now !== undefined && holds(old.id);
      if (had && !keeps && !isUntyped(old)) outcome.lost.add(column);
      return { had, keeps };
    }
    const matches = matchFields(old.children, now.children, now, known);
    const inside = old.children.map((child, index) => visit(child, matches[index], column));
    const result = { had: inside.some(({ had }) => had), keeps: inside.some(({ keeps }) => keeps) };
    if (result.keeps && holds(old.id)) outcome.ids.set(old.id, now.id);
    // Upstream reads a map only if one file holds all that is inside it.
    const isPartialMap = now.logicalType === 'map' && result.had && !isWhole(now, outcome);
    if ((result.had && !result.keeps) || isPartialMap) outcome.lost.add(column);
    return result;
  }

  const matches = matchFields(before, after, undefined, known);
  const columns = before.map((field, index) => visit(field, matches[index], matches[index]?.id ?? -1));
  // A fragment needs a file, and a file needs a field.
  const first = columns.findIndex(({ had }) => had);
  if (outcome.ids.size === 0 && first >= 0) outcome.lost.add(matches[first]!.id);
  return outcome;
}

function isWhole(field: StoredField, { ids }: FieldFate): boolean {
  const kept = new Set(ids.values());
  return allFieldsOf([field]).every((inner) => !isLeaf(inner) || kept.has(inner.id));
}

/** Gives out the ids of new fields. Unless `latest` forbids it, a replaced schema starts at 0 again. */
export function fieldIdsAfter(latest: Snapshot | undefined, isReplaced: boolean): () => number {
  let last: number | undefined;
  return () =>
    (last = (last ?? (isReplaced ? latest?.manifest.maxAllocatedFieldId : latest?.maxFieldId) ?? -1) + 1);
}

export function isUntyped(field: StoredField): boolean {
  return field.logicalType === 'null';
}

type Merging = Binding & { readonly isCommit: boolean };

/** For each of `fields`, its counterpart among `others`, which are the children of `parent`. */
export function matchFields(
  fields: readonly StoredField[],
  others: readonly StoredField[],
  parent: StoredField | undefined,
  known: ReadonlySet<number>,
): (StoredField | undefined)[] {
  // The names inside lists and maps are each writer's own choice.
  if (parent && parent.logicalType !== 'struct') return fields.map((_, index) => others[index]);
  const byId = new Map(others.map((other) => [other.id, other]));
  const byName = new Map(others.map((other) => [other.name, other]));
  return fields.map((field) => {
    const same = known.has(field.id) ? byId.get(field.id) : undefined;
    return same ?? (known.has(field.id) && !isUntyped(field) ? undefined : byName.get(field.name));
  });
}

function mergeAll(
  held: readonly StoredField[],
  given: readonly StoredField[],
  parent: StoredField | undefined,
  path: Path,
  merging: Merging,
): StoredField[] {
  const matches = matchFields(given, held, parent, merging.known);
  const givenFor = new Map(matches.map((match, index) => [match, given[index]!]));
  const kept = held.map((field) => {
    const other = givenFor.get(field);
    if (other) return mergeOne(field, other, parent, [...path, field.name], merging);
    if (!field.nullable) throw conflict([...path, field.name], 'is now required');
    return field;
  });

  const names = new Set(held.map(({ name }) => name));
  const unmatched = given.filter((_, index) => !matches[index]);
  const replaced = unmatched.find(({ name }) => names.has(name));
  if (replaced) throw conflict([...path, replaced.name], 'was replaced');
  // A known field without a counterpart has been dropped, and stays so.
  const added = unmatched.filter(({ id }) => !merging.known.has(id));
  const mustBeNullable = held.length > 0 || parent !== undefined;
  return [
    ...kept,
    ...added.map((field) => numbered({ ...field, nullable: field.nullable || mustBeNullable }, merging)),
  ];
}

function mergeOne(
  held: StoredField,
  given: StoredField,
  parent: StoredField | undefined,
  path: Path,
  merging: Merging,
): StoredField {
  if (isUntyped(held) && !isUntyped(given)) {
    const typed = { ...given, name: held.name, nullable: held.nullable };
    return keepsIdOfNull(given) ? { ...typed, id: held.id } : numbered(typed, merging);
  }
  if (merging.isCommit && given.nullable && !held.nullable) throw conflict(path, 'is now required');
  if (isUntyped(given)) return held;
  if (merging.isCommit && familyOf(held) !== familyOf(given))
    throw conflict(path, `now has the type ${held.logicalType}`);

  const isEntries = parent?.logicalType === 'map';
  const children = mergeAll(held.children, given.children, isEntries ? parent : held, path, merging);
  const isListOfStructs = familyOf(held).endsWith('list') && children[0]?.logicalType === 'struct';
  const logicalType = isListOfStructs ? `${familyOf(held)}.struct` : held.logicalType;
  return { ...held, logicalType, children, nullable: held.nullable && (merging.isCommit || given.nullable) };
}

/** Pages of the null type decode as any type without an inner structure. */
function keepsIdOfNull(field: StoredField): boolean {
  return field.children.length === 0 && !/^(struct|fixed_size_list|dict)/.test(field.logicalType);
}

function familyOf(field: StoredField): string {
  return field.logicalType.replace(/\.struct$/, '');
}

function numbered(field: StoredField, merging: Merging): StoredField {
  const id = merging.nextId();
  return { ...field, id, children: field.children.map((child) => numbered(child, merging)) };
}

function conflict(path: Path, change: string): LanceError {
  const message = `Another writer changed the dataset during this write: column ${showPath(path)} ${change}. Nothing was committed; write the rows again.`;
  return new LanceError('CONFLICT', message, { path, cause: change });
}
