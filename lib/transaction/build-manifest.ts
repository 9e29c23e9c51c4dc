// Builds the next version from the latest and an update: fragment and row ids, deletion files, indices,
// feature flags, the commit record, and the transaction that other clients read.
import { withoutFragments } from '../indices/coverage.js';
import { labelOf } from '../storage/object-store.js';
import { COMMIT_RECORD_KEY, commitRecordOf, encodeCommitRecord } from '../table/commit-record.js';
import { FeatureFlag } from '../table/features.js';
import { allFieldsOf, fieldIdsOf, flattenFields } from '../table/fields.js';
import { newCommitId, segmentIdOf } from '../table/file-names.js';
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
import { recordedOperationOf } from './recorded-operation.js';

/** A version that is ready to be published. */
export interface BuiltVersion {
  readonly parent: Snapshot | undefined;
  readonly snapshot: Snapshot;
  readonly bytes: Uint8Array;
  readonly writerId: string;
  /** The content of the transaction file, if the manifest names one. */
  readonly transactionFile: Uint8Array | undefined;
  /** The names of the files of the fragments that it adds or changes, of its new index segments, and of its transaction file. */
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
  const ownerEntries = update.ownerMarks && (await ownerMetadataOf(update.ownerMarks, latest, table));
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
    fileNames: new Set([...own, ...(update.segments?.added ?? []).map(segmentIdOf), transactionFile]),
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
  { changed, added, numbered, counters }: FragmentEdits,
): Manifest.$Properties {
  const before: Manifest.$Properties = start?.manifest ?? latest?.manifest ?? {};
  let kept = recordedAs === 'overwrite' ? [] : (before.fragments ?? []);
  if (changed.size > 0) {
    kept = latest!.fragments.flatMap((fragment, index) => {
      const successor = changed.get(fragment);
      return successor ? [encodeFragment(successor)] : changed.has(fragment) ? [] : [kept[index]!];
    });
  }
  const fragments = kept.concat(numbered);
  // A manifest lists its fragments by id, and reserved ids lie below those of the fragments that were added since.
  const hasReservedIds = added.length > 0 && toNumber(added[0]!.id) < (latest?.nextFragmentId ?? 0);
  const lastFieldId = before.maxAllocatedFieldId ?? undefined;
  return amend(before, {
    // Old writers did not record the highest id, which an overwrite would then forget.
    ...(latest && !start && latest.nextFragmentId > 0 && { maxFragmentId: latest.nextFragmentId - 1 }),
    ...counters,
    fragments: hasReservedIds ? sortedById(fragments) : fragments,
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

function sortedById(fragments: readonly Uint8Array[]): Uint8Array[] {
  const withIds = fragments.map((bytes) => ({ bytes, id: toNumber(decode(Fragment, bytes).id) }));
  return withIds.toSorted((a, b) => a.id - b.id).map(({ bytes }) => bytes);
}

/** The new version's index segments; `undefined` if they do not change. Queries scan the fragments that none covers. */
function indicesOf(
  latest: Snapshot | undefined,
  { start, fields, changed = new Map(), recordedAs, segments }: ManifestUpdate,
): readonly IndexMetadata.$Properties[] | undefined {
  if (start || recordedAs === 'overwrite') return start?.indices ?? [];
  if (segments) {
    const removed = new Set(segments.removed.map(segmentIdOf));
    return [...latest!.indexList.filter((segment) => !removed.has(segmentIdOf(segment))), ...segments.added];
  }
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
