import { type Snapshot, fileNamesOf } from '../../table/snapshot.js';

/**
 * The names of the files and index folders that a version uses. Names are random, so they are
 * compared without their places: no spelling of a base's path can then hide a use.
 */
export function* namesIn(snapshot: Snapshot): Generator<string> {
  yield snapshot.manifest.transactionFile;
  for (const fragment of snapshot.fragments) yield* fileNamesOf(fragment);
  for (const { uuid } of snapshot.indexList)
    yield Buffer.from(uuid?.uuid ?? [])
      .toString('hex')
      .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/** The name by which a version would use the object in a dataset's root; none for what is not Lance's. */
export function nameOf(key: string): string | undefined {
  const blobs = /^data\/([^/]+)\/[^/]+\.blob$/.exec(key)?.[1];
  if (blobs) return `${blobs}.lance`;
  const patterns = [
    /^data\/([^/]+\.lance)$/,
    /^_deletions\/([^/]+\.(?:bin|arrow))$/,
    /^_transactions\/([^/]+\.txn)$/,
    /^_indices\/([^/]+)\//,
    // What a write leaves when it is killed. No version uses these.
    /^_refs\/tags\/(lancewright-restoring-[^/]+\.json)$/,
    /^(?:data|_deletions|_transactions|_versions|_refs\/tags)\/(\.tmp[^/]*|[^/]+#\d+)$/,
  ];
  return patterns.map((pattern) => pattern.exec(key)?.[1]).find(Boolean);
}
