// Describes a new version in Lance's own operations, by which other clients check their commits for conflicts.
import { fieldIdsOf } from '../table/fields.js';
import type { Manifest, Transaction } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import type { Snapshot } from '../table/snapshot.js';
import { type FragmentEdits, encodeFragment } from './fragment-edits.js';
import type { ManifestUpdate } from './manifest-update.js';
import { hasStableRowIds } from './row-lineage.js';

export function recordedOperationOf(
  latest: Snapshot | undefined,
  {
    recordedAs,
    replacements = [],
    stopsStaleAppends,
    reservedIds,
    segments,
    changed: updates = new Map(),
  }: ManifestUpdate,
  { changed, added, numbered }: FragmentEdits,
  { fragments, fields, schemaMetadata, basePaths }: Manifest.$Properties,
): Transaction.$Properties {
  // In a transaction, the fragment id 0 stands for an id that is assigned at the commit.
  const unnumbered = (): Uint8Array[] => added.map((fragment) => encodeFragment(amend(fragment, { id: 0 })));
  const updatedFragments = (): Uint8Array[] =>
    [...changed.values()].flatMap((after) => (after ? [encodeFragment(after)] : []));
  const removedIds = (): number[] => [...changed].flatMap(([{ id }, after]) => (after ? [] : [toNumber(id)]));
  const preservesNullability = !stopsStaleAppends;
  switch (recordedAs) {
    case 'append':
      return { append: { fragments: unnumbered() } };
    case 'overwrite':
      return {
        overwrite: {
          fragments: unnumbered(),
          schema: fields,
          schemaMetadata,
          initialBases: latest ? [] : basePaths,
        },
      };
    // The predicate is not recorded, because it may name whoever asked to be forgotten.
    case 'delete':
      return { delete: { updatedFragments: updatedFragments(), deletedFragmentIds: removedIds() } };
    // No filter of the upsert's keys is recorded, so other clients' upserts that race with it start over.
    case 'update': {
      const fieldsModified = [
        ...new Set([...updates.values()].flatMap((after) => after?.replacedFields ?? [])),
      ];
      const offsets = [...updates].flatMap(([{ id }, after]) =>
        after?.updatedRows && hasStableRowIds(latest)
          ? [[toNumber(id), after.updatedRows.encode()] as const]
          : [],
      );
      return {
        update: {
          updatedFragments: updatedFragments(),
          removedFragmentIds: removedIds(),
          newFragments: unnumbered(),
          fieldsModified,
          fieldsForPreservingFragBitmap: added.length > 0 ? [...fieldIdsOf(latest!.fields)] : [],
          rewritesColumns: fieldsModified.length > 0,
          matchedOffsets: Object.fromEntries(offsets),
        },
      };
    }
    case 'rewrite':
    case 'backgroundRewrite': {
      let next = 0;
      const groups = replacements.map(({ before, after }) => ({
        oldFragments: before.map(encodeFragment),
        newFragments: numbered.slice(next, (next += after.length)),
      }));
      if (recordedAs === 'rewrite') return { rewrite: { groups } };
      // Lance fails an index build after a Rewrite of a fragment that it has read. After an Update that moves the same rows it
      // commits, and the moved rows are outside the index.
      const fieldsForPreservingFragBitmap = [...fieldIdsOf(latest!.fields)];
      return {
        update: {
          removedFragmentIds: removedIds(),
          newFragments: [...numbered],
          fieldsForPreservingFragBitmap,
        },
        backgroundRewrite: { groups },
      };
    }
    case 'reserveFragments':
      return { reserveFragments: { numFragments: reservedIds } };
    case 'createIndex':
      return { createIndex: { newIndices: [...segments!.added], removedIndices: [...segments!.removed] } };
    case 'merge':
      return { merge: { fragments, schema: fields, schemaMetadata, preservesNullability } };
    case 'project':
      return { project: { schema: fields, preservesNullability } };
    case 'updateBases': {
      const fresh = basePaths!.filter((base) => !latest!.bases.includes(base));
      return { updateBases: { newBases: fresh.map((base) => amend(base, { id: 0 })) } };
    }
    case 'updateConfig':
      return { updateConfig: new Uint8Array() };
    default:
      return recordedAs;
  }
}
