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
  /** `writers` lacks none that has committed after this version. */
  readonly since: number;
  /** The last version that we made by an overwrite or a restore. */
  readonly replaced?: number;
  readonly fence?: Fence;
}

/** A cleanup's announcement that it is about to delete the uncommitted files of some writes. */
export interface Fence {
  readonly version: number;
  /** These writes must never commit. */
  readonly writeIds: readonly string[];
}

/** The record of a version. One that has none, or one of a later format, knows nothing of earlier commits. */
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

/** Whether `own`, the last commit of `writer`, is in the history that `record` covers; `undefined` if it cannot tell. */
export function includesCommit(record: CommitRecord, writer: string, own: Snapshot): boolean | undefined {
  const maker = record.writers.find(([, version]) => version === own.version);
  if (maker) return own.commitId.startsWith(maker[2]);
  // A copy of a running process, as a virtual machine's snapshot makes, has the same id.
  const isReplaced = record.writers.some(([id, version]) => id === writer && version > own.version);
  return record.since < own.version && !isReplaced ? false : undefined;
}
