// The two operations that publish an earlier version's content again: a restore, and a clone.
import { freeBaseId, withBasesOf } from '../../table/bases.js';
import { FeatureFlag } from '../../table/features.js';
import { Fragment, type Manifest, Transaction } from '../../table/generated/messages.js';
import { amend, encode, toNumber } from '../../table/messages.js';
import { OWNER_PREFIX } from '../../table/ownership.js';
import { LOG_PREFIX, type Snapshot } from '../../table/snapshot.js';
import type { Table } from '../../table/table.js';
import type { Rebased } from './rebaser.js';

/** `old` again. Ids that were given out stay so, and what the metadata says of files and logs stays true. */
export function restoring(old: Snapshot, latest: Snapshot, { environment }: Table): Rebased {
  const [now, then] = [latest.manifest, old.manifest];
  const sticky = FeatureFlag.mixedFileVersions | FeatureFlag.lastingFieldIds;
  const fragmentIds = Math.max(latest.nextFragmentId, old.nextFragmentId);
  const hasLastingFieldIds = (now.maxAllocatedFieldId ?? then.maxAllocatedFieldId ?? null) !== null;
  const manifest = amend<Manifest.$Properties>(then, {
    tableMetadata: { ...metadataOf(old, false), ...metadataOf(latest, true) },
    basePaths: withBasesOf(old.bases, latest.bases, environment.now()),
    maxFragmentId: fragmentIds > 0 ? fragmentIds - 1 : null,
    maxAllocatedFieldId: hasLastingFieldIds ? Math.max(latest.maxFieldId, old.maxFieldId) : null,
    nextRowId: Math.max(toNumber(now.nextRowId), toNumber(then.nextRowId)),
    readerFeatureFlags: toNumber(then.readerFeatureFlags) | (toNumber(now.readerFeatureFlags) & sticky),
    writerFeatureFlags: toNumber(then.writerFeatureFlags) | (toNumber(now.writerFeatureFlags) & sticky),
  });
  const recordedAs = { restore: { version: old.version } };
  return { update: { recordedAs, start: { manifest, indices: old.indexList } } };
}

/** The first version of a table that has the files of `source`, whose root is `path`. */
export function cloning(source: Snapshot, path: string): Rebased {
  const id = freeBaseId(source.bases, 0);
  const based = <Entry extends { baseId?: number | null; $unknowns?: Uint8Array[] }>(entry: Entry): Entry =>
    amend(entry, { baseId: entry.baseId ?? id } as Partial<Entry>);
  const fragments = source.fragments.map((fragment) => {
    const { files, deletionFile } = fragment;
    const deletions = deletionFile && !deletionFile.inline ? based(deletionFile) : deletionFile;
    return encode(
      Fragment,
      amend<Fragment.$Properties>(fragment, { files: files.map(based), deletionFile: deletions }),
    );
  });
  const manifest = amend<Manifest.$Properties>(source.manifest, {
    branch: null,
    fragments,
    basePaths: [...source.bases, { id, path, isDatasetRoot: true }],
    tableMetadata: metadataOf(source, false),
  });
  const clone: Transaction.Clone.$Properties = { isShallow: true, refVersion: source.version, refPath: path };
  return { update: { recordedAs: { clone }, start: { manifest, indices: source.indexList.map(based) } } };
}

/** The entries that describe the dataset's location rather than its rows, or else all others. */
function metadataOf({ manifest }: Snapshot, isOfLocation: boolean): Record<string, string> {
  const entries = Object.entries(manifest.tableMetadata).filter(
    ([key]) => (key.startsWith(OWNER_PREFIX) || key.startsWith(LOG_PREFIX)) === isOfLocation,
  );
  return Object.fromEntries(entries);
}
