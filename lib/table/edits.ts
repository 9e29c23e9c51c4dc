// Drafts the versions that change what a table has already.
import { freeId } from './bases.js';
import type { Draft } from './commit.js';
import { Flag } from './features.js';
import { type StoredField, allOf, flatten } from './fields.js';
import type { BasePath, Fragment, Manifest } from './generated/messages.js';
import { amend, toNumber } from './messages.js';
import { type NewFragment, encodeFragment, numbered, schemaChanges } from './operations.js';
import { OWNER_PREFIX } from './ownership.js';
import { LOG_PREFIX, type Snapshot } from './snapshot.js';

/** For some fragments of a version, what takes the place of each: a changed copy, or nothing. */
export type Revisions = ReadonlyMap<Fragment, Fragment.$Properties | undefined>;

/** Fragments, and the new ones with the same live rows. Those have their ids already. */
export interface Replacement {
  readonly before: readonly Fragment[];
  readonly after: readonly NewFragment[];
}

/** The predicate is not recorded, because it may name whoever asked to be forgotten. */
export function deleteRows(latest: Snapshot, revisions: Revisions): Draft {
  return {
    transaction: { deleteRows: touched(revisions) },
    changes: { fragments: revised(latest, revisions) },
  };
}

/** Without a filter of its keys, it makes other clients' upserts that race with it start over. */
export function update(latest: Snapshot, revisions: Revisions, added: readonly NewFragment[]): Draft {
  const changes = numbered(latest, added);
  const rewrittenFieldIds = allOf(latest.fields).map(({ id }) => id);
  return {
    transaction: { update: { ...touched(revisions), added: added.map(encodeFragment), rewrittenFieldIds } },
    changes: { ...changes, fragments: revised(latest, revisions).concat(changes.fragments) },
  };
}

/** Indices stay as they are. They do not cover the new fragments, so queries scan those. */
export function rewrite(latest: Snapshot, replacements: readonly Replacement[]): Draft {
  const groups = replacements.map(({ before, after }) => ({
    before: before.map(encodeFragment),
    after: after.map(encodeFragment),
  }));
  const gone = new Map(replacements.flatMap(({ before }) => before.map((fragment) => [fragment, undefined])));
  const added = groups.flatMap(({ after }) => after);
  return {
    transaction: { rewrite: { groups } },
    changes: {
      fragments: revised(latest, gone).concat(added),
      maxFragmentId: latest.nextFragmentId - 1 + added.length,
    },
  };
}

/** A schema with more fields, or with fewer and `revisions` that gave fragments a new file. */
export function mergeSchema(
  latest: Snapshot,
  fields: readonly StoredField[],
  revisions: Revisions = new Map(),
): Draft {
  const { changes, indices } = project(latest, fields, revisions);
  const { schemaMetadata } = latest.manifest;
  const merge = {
    fragments: changes.fragments,
    fields: changes.fields,
    schemaMetadata,
    preservesNullability: true,
  };
  return { transaction: { merge }, changes, indices };
}

/** A schema with fewer fields or other names. Indices go with their fields. */
export function project(
  latest: Snapshot,
  fields: readonly StoredField[],
  revisions: Revisions = new Map(),
): Draft {
  const ids = new Set(allOf(fields).map(({ id }) => id));
  const all = latest.indexList;
  const kept = all.filter((index) =>
    [index.fieldIds ?? [], index.coveringFieldIds ?? []].flat().every((id) => ids.has(id)),
  );
  return {
    transaction: { project: { fields: flatten(fields), preservesNullability: true } },
    changes: { ...schemaChanges(latest, fields), fragments: revised(latest, revisions) },
    indices: kept.length < all.length ? kept : undefined,
  };
}

/** `old` again. Ids that were given out stay so, and what the metadata says of files and logs stays true. */
export function restore(latest: Snapshot, old: Snapshot): Draft {
  const [now, then] = [latest.manifest, old.manifest];
  const lasting = Object.entries(now.tableMetadata).filter(([key]) => isOfThisLocation(key));
  const sticky = Flag.mixedFileVersions | Flag.lastingFieldIds;
  const { nextFragmentId } = latest;
  return {
    transaction: { restore: { version: old.version } },
    changes: {
      ...contentsOf(old),
      tableMetadata: { ...then.tableMetadata, ...Object.fromEntries(lasting) },
      maxFragmentId:
        nextFragmentId > 0 ? Math.max(nextFragmentId, old.nextFragmentId) - 1 : then.maxFragmentId,
      maxFieldId:
        (now.maxFieldId ?? then.maxFieldId ?? null) === null
          ? null
          : Math.max(latest.maxFieldId, old.maxFieldId),
      nextRowId: Math.max(toNumber(now.nextRowId), toNumber(then.nextRowId)),
      readerFlags: toNumber(then.readerFlags) | (toNumber(now.readerFlags) & sticky),
      writerFlags: toNumber(then.writerFlags) | (toNumber(now.writerFlags) & sticky),
    },
    indices: old.indexList,
  };
}

/** `bases` are all that the table then has. */
export function addBases(latest: Snapshot, bases: BasePath.$Properties[]): Draft {
  const added = bases.slice(latest.bases.length).map((base) => amend(base, { id: 0 }));
  return { transaction: { updateBases: { added } }, changes: { bases } };
}

/** Lance has no operation for this. Only this one stops other clients' appends that aim at those bases. */
export function removeBases(latest: Snapshot, unused: readonly BasePath.$Properties[]): Draft {
  return {
    transaction: { project: { fields: latest.manifest.fields, preservesNullability: false } },
    changes: { bases: latest.bases.filter((base) => !unused.includes(base)) },
  };
}

/** The first version of a table that has the files of `source`, whose root is `path`. */
export function clone(source: Snapshot, path: string): Draft {
  const id = freeId(source.bases, 0);
  const based = <Entry extends { baseId?: number | null; $unknowns?: Uint8Array[] }>(entry: Entry): Entry =>
    amend(entry, { baseId: entry.baseId ?? id } as Partial<Entry>);
  const fragments = source.fragments.map((fragment) => {
    const { files, deletionFile } = fragment;
    const deletions = deletionFile && !deletionFile.inline ? based(deletionFile) : deletionFile;
    return encodeFragment(
      amend<Fragment.$Properties>(fragment, { files: files.map(based), deletionFile: deletions }),
    );
  });
  const metadata = Object.entries(source.manifest.tableMetadata).filter(([key]) => !isOfThisLocation(key));
  return {
    transaction: { clone: { isShallow: true, version: source.version, path } },
    changes: {
      ...contentsOf(source),
      branch: null,
      fragments,
      bases: [...source.bases, { id, path, isDatasetRoot: true }],
      tableMetadata: Object.fromEntries(metadata),
    },
    indices: source.indexList.map(based),
  };
}

/** The encoded fragments of `latest`, with `revisions`. */
export function revised(latest: Snapshot, revisions: Revisions): Uint8Array[] {
  if (revisions.size === 0) return latest.manifest.fragments;
  return latest.fragments.flatMap((fragment, index) => {
    if (!revisions.has(fragment)) return [latest.manifest.fragments[index]!];
    const successor = revisions.get(fragment);
    return successor ? [encodeFragment(successor)] : [];
  });
}

function touched(revisions: Revisions): { updated: Uint8Array[]; removedIds: number[] } {
  const all = [...revisions];
  return {
    updated: all.flatMap(([, successor]) => (successor ? [encodeFragment(successor)] : [])),
    removedIds: all.flatMap(([{ id }, successor]) => (successor ? [] : [toNumber(id)])),
  };
}

/** Every field of a manifest, the absent ones too, so that none of another version shows through. */
function contentsOf({ manifest }: Snapshot): Manifest.$Properties {
  const { readerFlags, writerFlags, maxFragmentId, nextRowId, dataFormat, maxFieldId } = manifest;
  return amend<Manifest.$Properties>(manifest, {
    readerFlags,
    writerFlags,
    maxFragmentId,
    nextRowId,
    dataFormat,
    maxFieldId,
  });
}

function isOfThisLocation(key: string): boolean {
  return key.startsWith(OWNER_PREFIX) || key.startsWith(LOG_PREFIX);
}
