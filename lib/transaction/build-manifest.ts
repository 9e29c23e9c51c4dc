// Builds the next version from the latest and an update: fragment and row ids, deletion files, indices,
// feature flags, the commit record, and the transaction that other clients read.
import { withoutFragments } from '../fragments/index-coverage.js';
import { labelOf } from '../storage/object-store.js';
import { COMMIT_RECORD_KEY, commitRecordOf, encodeCommitRecord } from '../table/commit-record.js';
import { FeatureFlag } from '../table/features.js';
import { allFieldsOf, fieldIdsOf, flattenFields } from '../table/fields.js';
import { newCommitId } from '../table/file-names.js';
import {
  Fragment,
  type IndexMetadata,
  IndexSection,
  type Manifest,
  Transaction,
} from '../table/generated/messages.js';
import { canCountVersions } from '../table/latest-version.js';
import { LIBRARY, MAX_INLINE_TRANSACTION, encodeManifestFile, manifestKey } from '../table/manifest-file.js';
import { type Long, amend, bytesMap, decode, encode, toNumber } from '../table/messages.js';
import { ownerMetadataOf } from '../table/ownership.js';
import { Snapshot, fileNamesOf } from '../table/snapshot.js';
import type { Table } from '../table/table.js';
import { MESSAGE_PROPERTY } from '../table/transaction-file.js';
import { VERSION } from '../version.js';
import { writerIdOf } from './commit-queue.js';
import { needsProbe } from './conditional-create.js';
import type { DeletionFiles } from './deletion-files.js';
import { type FragmentEdits, encodeFragment, fragmentEditsOf } from './fragment-edits.js';
import type { ManifestUpdate } from './manifest-update.js';
import { hasStableRowIds } from './row-lineage.js';

/** A version that is ready to be published. */
export interface BuiltVersion {
  readonly parent: Snapshot | undefined;
  readonly snapshot: Snapshot;
  readonly bytes: Uint8Array;
  readonly writerId: string;
  /** The content of the transaction file, if the manifest names one. */
  readonly transactionFile: Uint8Array | undefined;
  /** The names of the files of the fragments that it adds or changes, and of its transaction file. */
  readonly fileNames: ReadonlySet<string>;
}

export interface BuildInputs {
  readonly table: Table;
  readonly deletions: DeletionFiles;
  /** The commit's message, which is saved in its transaction. */
  readonly message: string | undefined;
  /** Entries of the table's metadata to set, or with `undefined` to remove. */
  readonly metadata: Readonly<Record<string, string | undefined>>;
}

/**
 * Builds the version that `update` makes of `latest`. It stores the deletion files that are needed, and
 * nothing else.
 */
export async function buildManifest(
  latest: Snapshot | undefined,
  update: ManifestUpdate,
  { table, deletions, message, metadata }: BuildInputs,
): Promise<BuiltVersion> {
  const { store, environment } = table;
  const version = latest ? latest.version + 1 : toNumber(update.start?.manifest.version ?? 1);
  const [commitId, writerId] = [newCommitId(environment.uuid()), writerIdOf(table)];
  const fragments = await fragmentEditsOf(latest, update, deletions);
  const contents = contentsOf(latest, update, fragments);
  const indices = indicesOf(latest, update);

  const readVersion = latest?.version ?? toNumber(update.start?.manifest.version);
  const transaction = encode(Transaction, {
    ...recordedOperationOf(latest, update, fragments, contents),
    readVersion,
    uuid: commitId,
    transactionProperties: message === undefined ? undefined : { [MESSAGE_PROPERTY]: message },
  });
  const hasFile = needsTransactionFile(table, contents, transaction);
  const transactionFile = hasFile ? `${readVersion}-${commitId}.txn` : '';

  const record = encodeCommitRecord(recordAfter(latest, update, version), writerId, version, commitId);
  const ownerEntries = update.ownerMarks && ownerMetadataOf(update.ownerMarks, latest, table);
  const entries = {
    ...contents.tableMetadata,
    ...ownerEntries,
    ...update.metadata,
    ...metadata,
    [COMMIT_RECORD_KEY]: record,
  };
  const ms = environment.now();
  const manifest = amend(contents, {
    ...flagsOf(contents, indices, update.recordedAs === 'append', hasFile),
    version,
    versionAuxData: 0,
    tag: '',
    timestamp: { seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 },
    writerVersion: { library: LIBRARY, version: VERSION },
    transactionFile,
    tableMetadata: Object.fromEntries(
      Object.entries(entries).filter((entry): entry is [string, string] => entry[1] !== undefined),
    ),
  });
  const indexSection = indices?.length ? encode(IndexSection, { indices: [...indices] }) : undefined;
  const bytes = encodeManifestFile(manifest, indices ? indexSection : latest?.indices, transaction);
  const naming = latest?.naming ?? 'descending';
  const own = [...fragments.changed.values(), ...fragments.added].flatMap((one) =>
    one ? fileNamesOf(one) : [],
  );
  return {
    parent: latest,
    snapshot: new Snapshot(version, naming, labelOf(store, manifestKey(version, naming)), bytes),
    bytes,
    writerId,
    transactionFile: hasFile ? transaction : undefined,
    fileNames: new Set([...own, transactionFile]),
  };
}

/**
 * Whether a commit also writes its transaction to `_transactions/`. The manifest holds the transaction, and
 * every client that reads file version 2.2 finds it there, so a remote store is spared the request. The file
 * is still needed by `VersionCounter` on a disk, and by the probe of a store's conditional writes.
 */
function needsTransactionFile(
  { store }: Table,
  manifest: Manifest.$Properties,
  transaction: Uint8Array,
): boolean {
  const isInlineEnough =
    manifest.dataFormat?.version === '2.2' && transaction.length <= MAX_INLINE_TRANSACTION;
  return !isInlineEnough || canCountVersions(store) || needsProbe(store);
}

/**
 * The new manifest, without the fields that describe the commit itself. Unchanged fragments are carried as
 * bytes.
 */
function contentsOf(
  latest: Snapshot | undefined,
  { start, fields, table, bases: basePaths, recordedAs }: ManifestUpdate,
  { changed, numbered, counters }: FragmentEdits,
): Manifest.$Properties {
  const before: Manifest.$Properties = start?.manifest ?? latest?.manifest ?? {};
  let kept = recordedAs === 'overwrite' ? [] : (before.fragments ?? []);
  if (changed.size > 0) {
    kept = latest!.fragments.flatMap((fragment, index) => {
      const successor = changed.get(fragment);
      return successor ? [encodeFragment(successor)] : changed.has(fragment) ? [] : [kept[index]!];
    });
  }
  const lastFieldId = before.maxAllocatedFieldId ?? undefined;
  return amend(before, {
    // Old writers did not record the highest id, which an overwrite would then forget.
    ...(latest && !start && latest.nextFragmentId > 0 && { maxFragmentId: latest.nextFragmentId - 1 }),
    ...counters,
    fragments: kept.concat(numbered),
    ...(fields && { fields: flattenFields(fields) }),
    ...(fields &&
      lastFieldId !== undefined && {
        maxAllocatedFieldId: allFieldsOf(fields).reduce((max, { id }) => Math.max(max, id), lastFieldId),
      }),
    ...(table && {
      schemaMetadata: bytesMap(table.metadata),
      dataFormat: { fileFormat: 'lance', version: table.fileVersion },
    }),
    ...(basePaths && { basePaths: [...basePaths] }),
  });
}

/**
 * The new version's indices; `undefined` if they do not change. No index covers a new fragment, so queries
 * scan those.
 */
function indicesOf(
  latest: Snapshot | undefined,
  { start, fields, changed = new Map(), recordedAs }: ManifestUpdate,
): readonly IndexMetadata.$Properties[] | undefined {
  if (start || recordedAs === 'overwrite') return start?.indices ?? [];
  const replaced = [...changed].filter(([, after]) => after?.replacedFields?.length);
  if (!latest || (!fields && replaced.length === 0)) return undefined;
  const [ids, all] = [fieldIdsOf(fields ?? latest.fields), latest.indexList];
  const kept = all.flatMap((index) => {
    const own = [index.fields ?? [], index.coveringFields ?? []].flat();
    if (!own.every((id) => ids.has(id))) return [];
    const stale = replaced.filter(([, after]) => after!.replacedFields!.some((id) => own.includes(id)));
    return [
      withoutFragments(
        latest,
        index,
        stale.map(([fragment]) => fragment),
      ),
    ];
  });
  return kept.length < all.length || kept.some((index, at) => index !== all[at]) ? kept : undefined;
}

/** The operation as Lance records it. */
function recordedOperationOf(
  latest: Snapshot | undefined,
  { recordedAs, replacements = [], stopsStaleAppends, changed: updates = new Map() }: ManifestUpdate,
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
    case 'rewrite': {
      let next = 0;
      const groups = replacements.map(({ before, after }) => ({
        oldFragments: before.map(encodeFragment),
        newFragments: numbered.slice(next, (next += after.length)),
      }));
      return { rewrite: { groups } };
    }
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

function recordAfter(
  latest: Snapshot | undefined,
  { recordedAs, fencedWriteIds, restatesDeletions }: ManifestUpdate,
  version: number,
): ReturnType<typeof commitRecordOf> {
  if (!latest) return { writers: [], since: version - 1 };
  const isRestore = typeof recordedAs === 'object';
  return {
    ...commitRecordOf(latest),
    ...((isRestore || recordedAs === 'overwrite') && { replaced: version }),
    ...(restatesDeletions && { restated: version }),
    ...(fencedWriteIds && { fence: { version, writeIds: fencedWriteIds } }),
  };
}

/** A manifest's flags, with those set or cleared that follow from its content. */
function flagsOf(
  manifest: Manifest.$Properties,
  indices: readonly IndexMetadata.$Properties[] | undefined,
  keepsDeletions: boolean,
  hasTransactionFile: boolean,
): Pick<Manifest.$Properties, 'readerFeatureFlags' | 'writerFeatureFlags'> {
  const derived = new Map([[FeatureFlag.bases, Boolean(manifest.basePaths?.length)]]);
  if (indices?.every((index) => !index.coveringFields?.length)) derived.set(FeatureFlag.coveringIndex, false);
  if (indices?.length === 0) derived.set(FeatureFlag.rowAddressIndex, false);
  if (!keepsDeletions) {
    const files = (manifest.fragments ?? []).flatMap((bytes) => decode(Fragment, bytes).deletionFile ?? []);
    derived.set(FeatureFlag.deletionFiles, files.length > 0);
    derived.set(
      FeatureFlag.inlineDeletions,
      files.some(({ inline }) => inline),
    );
  }
  const apply = (flags: Long | null | undefined): number =>
    [...derived].reduce((all, [flag, isSet]) => (isSet ? all | flag : all & ~flag), toNumber(flags));
  const readerFeatureFlags = apply(manifest.readerFeatureFlags);
  derived.set(FeatureFlag.noTransactionFile, !hasTransactionFile);
  return { readerFeatureFlags, writerFeatureFlags: apply(manifest.writerFeatureFlags) };
}
