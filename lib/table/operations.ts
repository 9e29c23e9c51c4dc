// Drafts the versions that add rows.
import { type FileVersion, Flag } from './features.js';
import { type StoredField, allOf, flatten } from './fields.js';
import { type BasePath, Fragment, type Manifest } from './generated/messages.js';
import type { Draft } from './commit.js';
import { amend, bytesMap, encode, toNumber } from './messages.js';
import type { Snapshot } from './snapshot.js';

export type NewFragment = Fragment.$Properties;

export function append(latest: Snapshot, added: readonly NewFragment[]): Draft {
  const changes = numbered(latest, added);
  return {
    transaction: { append: { fragments: added.map(encodeFragment) } },
    changes: { ...changes, fragments: latest.manifest.fragments.concat(changes.fragments) },
  };
}

/** An append under a schema that has grown. `existing` are the table's fragments under that schema. */
export function appendAndGrow(
  latest: Snapshot,
  added: readonly NewFragment[],
  grown: { fields: readonly StoredField[]; existing: readonly Uint8Array[]; onlyAddsFields: boolean },
): Draft {
  const changes = numbered(latest, added);
  const schema = schemaChanges(latest, grown.fields);
  const fragments = grown.existing.concat(changes.fragments);
  const { schemaMetadata } = latest.manifest;
  return {
    transaction: {
      merge: { fragments, fields: schema.fields, schemaMetadata, preservesNullability: grown.onlyAddsFields },
    },
    changes: { ...changes, ...schema, fragments },
  };
}

/** Replaces all rows and the schema, or creates the table. */
export function overwrite(
  latest: Snapshot | undefined,
  added: readonly NewFragment[],
  table: {
    fields: readonly StoredField[];
    metadata?: Readonly<Record<string, string>>;
    fileVersion: FileVersion;
    bases: BasePath.$Properties[];
  },
): Draft {
  const schema = { ...schemaChanges(latest, table.fields), schemaMetadata: bytesMap(table.metadata) };
  return {
    transaction: {
      overwrite: {
        fragments: added.map(encodeFragment),
        fields: schema.fields,
        schemaMetadata: schema.schemaMetadata,
        bases: latest ? [] : table.bases,
      },
    },
    changes: {
      ...numbered(latest, added),
      ...schema,
      dataFormat: { name: 'lance', version: table.fileVersion },
    },
    indices: [],
  };
}

/** Gives out the ids of new fields. Unless `latest` forbids it, a replaced schema starts at 0 again. */
export function fieldIdsAfter(latest: Snapshot | undefined, isReplaced: boolean): () => number {
  let last: number | undefined;
  return () => (last = (last ?? (isReplaced ? latest?.manifest.maxFieldId : latest?.maxFieldId) ?? -1) + 1);
}

export function encodeFragment(fragment: NewFragment): Uint8Array {
  return encode(Fragment, fragment);
}

export function schemaChanges(
  latest: Snapshot | undefined,
  fields: readonly StoredField[],
): Pick<Manifest.$Properties, 'fields' | 'maxFieldId'> {
  const recorded = latest?.manifest.maxFieldId ?? undefined;
  const maxFieldId =
    recorded === undefined ? undefined : allOf(fields).reduce((max, { id }) => Math.max(max, id), recorded);
  return { fields: flatten(fields), maxFieldId };
}

/** Gives fragments their ids, which are never reused, and their rows' ids where the table has those. */
export function numbered(
  latest: Snapshot | undefined,
  added: readonly NewFragment[],
): Manifest.$Properties & { fragments: Uint8Array[] } {
  const manifest = latest?.manifest;
  let id = (latest?.nextFragmentId ?? 0) - 1;
  let nextRowId = toNumber(manifest?.nextRowId);
  const hasRowIds = (toNumber(manifest?.writerFlags) & Flag.stableRowIds) !== 0;

  const fragments = added.map((fragment) => {
    if (!hasRowIds) return encodeFragment(amend(fragment, { id: ++id }));
    const rows = toNumber(fragment.physicalRows);
    const rowIds = { segments: [{ range: { start: nextRowId, end: (nextRowId += rows) } }] };
    const versions = {
      runs: [{ offsets: { range: { start: 0, end: rows } }, version: latest!.version + 1 }],
    };
    return encodeFragment(amend(fragment, { id: ++id, rowIds, createdAt: versions, updatedAt: versions }));
  });
  return { fragments, nextRowId, maxFragmentId: id < 0 ? undefined : id };
}
