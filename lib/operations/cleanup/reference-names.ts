// The names by which a cleanup matches stored objects against the files that versions refer to.
import { segmentIdOf } from '../../table/file-names.js';
import { type Snapshot, fileNamesOf } from '../../table/snapshot.js';

/**
 * The names of the files and index folders that a version uses. Names are random, so they are compared
 * without their folders, and no other spelling of a base's path can hide a reference.
 */
export function* referenceNamesIn(snapshot: Snapshot): Generator<string> {
  yield snapshot.manifest.transactionFile;
  for (const fragment of snapshot.fragments) yield* fileNamesOf(fragment);
  yield* snapshot.indexList.map(segmentIdOf);
}

/**
 * The name by which a version would refer to an object in a dataset's root; `undefined` if it is no file of
 * Lance's.
 */
export function referenceNameOf(key: string): string | undefined {
  const blobs = /^data\/([^/]+)\/[^/]+\.blob$/.exec(key)?.[1];
  if (blobs) return `${blobs}.lance`;
  const patterns = [
    /^data\/([^/]+\.lance)$/,
    /^_deletions\/([^/]+\.(?:bin|arrow))$/,
    /^_transactions\/([^/]+\.txn)$/,
    /^_indices\/([\da-f-]{36})\//,
    // What a write leaves when it is killed. No version uses these.
    /^_refs\/tags\/(lancewright-restoring-[^/]+\.json)$/,
    /^(?:data|_deletions|_transactions|_versions|_refs\/tags)\/(\.tmp[^/]*|[^/]+#\d+)$/,
  ];
  return patterns.map((pattern) => pattern.exec(key)?.[1]).find(Boolean);
}
