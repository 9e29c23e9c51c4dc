import type { Success } from '../transaction/outcome.js';

/** What a write, or any other change of a dataset, did. */
export interface WriteResult {
  /** The last version that the call made, which may be one that updated the indices. If it made none, the latest. */
  readonly version: number;
  /** The rows that were stored: those that were inserted, and those that were updated. */
  readonly rowsWritten: number;
  /** The total size of the new data files, in bytes. */
  readonly bytesWritten: number;
  /** The number of new data files. */
  readonly filesWritten: number;
  /** The bad rows that were skipped by way of `onBadRow` or `maxBadRows`. */
  readonly rowsRejected: number;
  /** The stored rows that were deleted, replaced or patched. */
  readonly rowsDeleted: number;
  /** The rows that were added. For an upsert, the keys that the dataset lacked. */
  readonly rowsInserted: number;
  /** The keys whose stored row an upsert replaced or patched. */
  readonly rowsUpdated: number;
  /** The source rows of an upsert that left no trace: too old, kept out, superseded, or deletes of no row. */
  readonly rowsSkipped: number;
  /** Whether nothing was written because the checkpoint, or the staged writes, had been committed already. */
  readonly duplicate: boolean;
  /** After a call that keeps indices current, on a dataset that has some: the most rows that lie outside any one index. */
  readonly rowsUnindexed?: number;
}

/** The counts that add up over the commits of one call. */
const COUNTS = [
  'rowsWritten',
  'bytesWritten',
  'filesWritten',
  'rowsDeleted',
  'rowsInserted',
  'rowsUpdated',
  'rowsSkipped',
] as const;

type Count = (typeof COUNTS)[number];

const countsBy = (valueOf: (name: Count) => number): Record<Count, number> =>
  Object.fromEntries(COUNTS.map((name) => [name, valueOf(name)])) as Record<Count, number>;

export function resultOf(version: number, counts: Partial<WriteResult> = {}): WriteResult {
  return { version, ...countsBy(() => 0), rowsRejected: 0, duplicate: false, ...counts };
}

/** The `WriteResult` of a successful transaction. */
export function writeResultOf({ status, version, stats }: Success): WriteResult {
  return resultOf(version, { ...countsBy((name) => stats[name]), duplicate: status === 'duplicate' });
}

/** Adds the counts of `earlier` commits to `result`, apart from that of the bad rows. */
export function withEarlier(result: WriteResult, earlier: WriteResult): WriteResult {
  return { ...result, ...countsBy((name) => earlier[name] + result[name]) };
}
