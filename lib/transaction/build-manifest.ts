// Builds the next version from the latest and an update: fragment and row ids, deletion files, indices,
// feature flags, the commit record, and the transaction that other clients read.
import { inParallel } from '../async/semaphore.js';
import { isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import { PARALLEL_FILES } from '../fragments/deletions.js';
import { labelOf } from '../storage/object-store.js';
import { COMMIT_RECORD_KEY, commitRecordOf, encodeCommitRecord } from '../table/commit-record.js';
import { FeatureFlag } from '../table/features.js';
import { allFieldsOf, flattenFields, fieldIdsOf } from '../table/fields.js';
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
import type { FragmentChanges, FragmentUpdate, ManifestUpdate } from './manifest-update.js';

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
  readonly message: string | undefined;
  /** Entries of the table's metadata to set, or with `undefined` to remove. */
  readonly metadata: Readonly<Record<string, string | undefined>>;
}

/** The fragments that an update changes or adds, each with its deletion file. */
interface Fragments {
  readonly changed: ReadonlyMap<Fragment, Fragment.$Properties | undefined>;
  /** As they were given, and with their ids and row ids. */
  readonly added: readonly Fragment.$Properties[];
  readonly numbered: readonly Uint8Array[];
  readonly counters: Pick<Manifest.$Properties, 'maxFragmentId' | 'nextRowId'>;
}

/** Writes the deletion files that `update` needs, and nothing else. */
export async function buildManifest(
  latest: Snapshot | undefined,
  update: ManifestUpdate,
  { table, deletions, message, metadata }: BuildInputs,
): Promise<BuiltVersion> {
  const { store, environment } = table;
  const version = latest ? latest.version + 1 : toNumber(update.start?.manifest.version ?? 1);
  const [commitId, writerId] = [newCommitId(environment.uuid()), writerIdOf(table)];
  const fragments = await fragmentsOf(latest, update, deletions);
  const contents = contentsOf(latest, update, fragments);
  const indices = indicesOf(latest, update);

  const readVersion = latest?.version ?? toNumber(update.start?.manifest.version);
  const transaction = encode(Transaction, {
    ...operationOf(latest, update, fragments, contents),
    readVersion,
    uuid: commitId,
    transactionProperties: message === undefined ? undefined : { [MESSAGE_PROPERTY]: message },
  });
  const hasFile = needsTransactionFile(table, contents, transaction);
  const transactionFile = hasFile ? `${readVersion}-${commitId}.txn` : '';

  const record = encodeCommitRecord(recordAfter(latest, update, version), writerId, version, commitId);
  const claims = update.ownerMarks && ownerMetadataOf(update.ownerMarks, latest, table);
  const entries = { ...contents.tableMetadata, ...claims, ...metadata, [COMMIT_RECORD_KEY]: record };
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
 * A manifest holds its transaction, and every client that reads file version 2.2 finds it there. So on
 * a remote store the file is left out, which saves a request. On a disk, `VersionCounter` relies on it.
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

/** Gives new fragments their ids, which are never reused, and their rows' ids where the table has those. */
async function fragmentsOf(
  latest: Snapshot | undefined,
  { replacements, ...update }: ManifestUpdate,
  deletions: DeletionFiles,
): Promise<Fragments> {
  const readVersion = latest?.version ?? 0;
  const withDeletions = async (
    { fragment, deleted }: FragmentUpdate,
    id: number,
  ): Promise<Fragment.$Properties> => {
    if (isYieldDue() && deleted) await yieldToEventLoop();
    return amend(deleted ? await deletions.write(fragment, id, deleted, readVersion) : fragment, { id });
  };
  const replaced = replacements?.flatMap(({ before }) => before.map((one) => [one, undefined] as const));
  const changed: FragmentChanges = replaced ? new Map(replaced) : (update.changed ?? new Map());
  const changes = await inParallel(
    [...changed],
    PARALLEL_FILES,
    async ([before, after]) => [before, after && (await withDeletions(after, toNumber(before.id)))] as const,
  );
  const given = replacements?.flatMap(({ after }) => after) ?? update.added ?? [];
  if (given.length === 0) return { changed: new Map(changes), added: [], numbered: [], counters: {} };

  const firstId = latest?.nextFragmentId ?? 0;
  const added = await inParallel(given, PARALLEL_FILES, (one, index) => withDeletions(one, firstId + index));
  const hasRowIds = (toNumber(latest?.manifest.writerFeatureFlags) & FeatureFlag.stableRowIds) !== 0;
  let nextRowId = toNumber(latest?.manifest.nextRowId);
  const numbered = added.map((fragment) => {
    if (!hasRowIds) return encodeFragment(fragment);
    const rows = toNumber(fragment.physicalRows);
    const rowIds = { segments: [{ range: { start: nextRowId, end: (nextRowId += rows) } }] };
    const versions = { runs: [{ offsets: { range: { start: 0, end: rows } }, version: readVersion + 1 }] };
    return encodeFragment(
      amend(fragment, {
        inlineRowIds: rowIds,
        inlineCreatedAtVersions: versions,
        inlineLastUpdatedAtVersions: versions,
      }),
    );
  });
  const counters = { maxFragmentId: firstId + added.length - 1, nextRowId };
  return { changed: new Map(changes), added, numbered, counters };
}

/** The new manifest, but for what describes the commit itself. Fragments that stay are carried as bytes. */
function contentsOf(
  latest: Snapshot | undefined,
  { start, fields, table, bases, recordedAs }: ManifestUpdate,
  { changed, numbered, counters }: Fragments,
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
    ...(bases && { basePaths: [...bases] }),
  });
}

/** `undefined` if they stay as they are. An index never covers a new fragment, so queries scan those. */
function indicesOf(
  latest: Snapshot | undefined,
  { start, fields, recordedAs }: ManifestUpdate,
): readonly IndexMetadata.$Properties[] | undefined {
  if (start || recordedAs === 'overwrite') return start?.indices ?? [];
  if (!fields || !latest) return undefined;
  const [ids, all] = [fieldIdsOf(fields), latest.indexList];
  const kept = all.filter((index) =>
    [index.fields ?? [], index.coveringFields ?? []].flat().every((id) => ids.has(id)),
  );
  return kept.length < all.length ? kept : undefined;
}

/** The operation as Lance records it. */
function operationOf(
  latest: Snapshot | undefined,
  { recordedAs, replacements = [], stopsStaleAppends }: ManifestUpdate,
  { changed, added, numbered }: Fragments,
  { fragments, fields, schemaMetadata, basePaths: bases }: Manifest.$Properties,
): Transaction.$Properties {
  // The id 0 stands for one that is given out at the commit.
  const unnumbered = (): Uint8Array[] => added.map((fragment) => encodeFragment(amend(fragment, { id: 0 })));
  const touched = (): Transaction.Delete.$Properties => ({
    updatedFragments: [...changed.values()].flatMap((after) => (after ? [encodeFragment(after)] : [])),
    deletedFragmentIds: [...changed].flatMap(([{ id }, after]) => (after ? [] : [toNumber(id)])),
  });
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
          initialBases: latest ? [] : bases,
        },
      };
    // The predicate is not recorded, because it may name whoever asked to be forgotten.
    case 'delete':
      return { delete: touched() };
    // Without a filter of its keys, it makes other clients' upserts that race with it start over.
    case 'update':
      return {
        update: {
          ...touched(),
          newFragments: unnumbered(),
          fieldsForPreservingFragBitmap: [...fieldIdsOf(latest!.fields)],
        },
      };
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
      const fresh = bases!.filter((base) => !latest!.bases.includes(base));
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
  { recordedAs, fencedWriteIds }: ManifestUpdate,
  version: number,
): ReturnType<typeof commitRecordOf> {
  if (!latest) return { writers: [], since: version - 1 };
  const isRestore = typeof recordedAs === 'object';
  return {
    ...commitRecordOf(latest),
    ...((isRestore || recordedAs === 'overwrite') && { replaced: version }),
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

function encodeFragment(fragment: Fragment.$Properties): Uint8Array {
  return encode(Fragment, fragment);
}
