// What our commits note about themselves in the table's metadata.
//
// Every Lance client carries that metadata into its own commits. So any later version can answer
// questions about commits whose manifests have been cleaned up. See docs/commit-protocol.md.
import { parseJson } from '../json.js';
import { isRecord } from '../options.js';
import type { Snapshot } from './snapshot.js';

export const COMMIT_RECORD_KEY = 'lancewright.commits';

const FORMAT = 1;
const MAX_WRITERS = 16;
const COMMIT_DIGITS = 8;

/** A writer's id, the last version that it made, and the first digits of that commit's id. */
type LastCommit = readonly [writer: string, version: number, commit: string];

export interface CommitRecord {
  /** The writers that committed most recently, the latest first. */
  readonly writers: readonly LastCommit[];
  /** Every writer that has committed after this version is in `writers`. */
  readonly since: number;
  /** The last version that we made by an overwrite or a restore. */
  readonly replaced?: number;
  /** The last version in which a cleanup restated all deletions. */
  readonly restated?: number;
  readonly fence?: Fence;
}

/** A cleanup's announcement that it is about to delete the uncommitted files of some writes. */
export interface Fence {
  readonly version: number;
  /** These writes must never commit. */
  readonly writeIds: readonly string[];
}

/**
 * Reads a version's commit record. If it is missing or of a later format, gives one that knows of no commit.
 */
export function commitRecordOf(snapshot: Snapshot): CommitRecord {
  try {
    const stored = parseJson(snapshot.manifest.tableMetadata[COMMIT_RECORD_KEY] ?? 'null');
    if (isRecord(stored) && stored.format === FORMAT) return stored as unknown as CommitRecord;
  } catch {
    // Any client can set this key, and a value that is not ours says nothing.
  }
  return { writers: [], since: snapshot.version };
}

/** The stored form of `record` once `writer` has made `version` by the commit `commitId`. */
export function encodeCommitRecord(
  record: CommitRecord,
  writer: string,
  version: number,
  commitId: string,
): string {
  const writers: LastCommit[] = [
    [writer, version, commitId.slice(0, COMMIT_DIGITS)],
    ...record.writers.filter(([other]) => other !== writer),
  ];
  const since = writers.length > MAX_WRITERS ? writers.pop()![1] : record.since;
  return JSON.stringify({ ...record, format: FORMAT, since, writers });
}

/**
 * Whether the history that `record` covers includes `own`, which is the last commit of `writer`. Gives
 * `undefined` if the record cannot tell.
 */
export function includesCommit(record: CommitRecord, writer: string, own: Snapshot): boolean | undefined {
  const maker = record.writers.find(([, version]) => version === own.version);
  if (maker) return own.commitId.startsWith(maker[2]);
  // A later commit under the same id can come from a copy of this process, such as a restored virtual
  // machine. It has overwritten the entry that would have told.
  const isReplaced = record.writers.some(([id, version]) => id === writer && version > own.version);
  return record.since < own.version && !isReplaced ? false : undefined;
}
