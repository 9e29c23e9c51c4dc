// Chooses the fragments of an index's next segment.
//
// A segment is built from the data of its fragments, so to merge segments is to build one for all of theirs. Every
// segment slows a search down, and every merge indexes rows again, so a merge must make its largest segment larger by
// some factor. That factor is high while writes wait for the result, and low when there is time.
import type { Fragment } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import { type Segment, type StoredIndex, deadShareOf, rowsOf } from './coverage.js';

/** Segments that have no more rows than this together always merge, which takes a few milliseconds. */
const SMALL_ROWS = 8192;

/** A segment is built again once this share of its rows is dead. */
const MAX_DEAD_SHARE = 1 / 2;

export interface UpdatePolicy {
  /** An index is left alone while fewer rows than this are outside it. With 0, all that is due is done. */
  readonly minRows: number;
  /** The factor by which a merge must make the largest of its segments larger. */
  readonly growth: number;
  /** Bounds the rows that are indexed again beside the new ones, as a function of those. */
  readonly maxMergedRows: (newRows: number) => number;
  /** If given, each segment is built again that has dead rows, and at least this share of them. */
  readonly minDeadShare?: number;
  /** Whether a fragment is being merged or indexed already, and so must be left out. */
  readonly isBusy?: (fragment: Fragment) => boolean;
}

/**
 * What follows a write. Each query scans the rows that wait, but a segment for fewer would slow queries down as much. A
 * small write is not held up by a merge of large segments.
 */
export const AFTER_WRITE: UpdatePolicy = {
  minRows: 2048,
  growth: 4,
  maxMergedRows: (newRows) => Math.max(1 << 20, newRows * 16),
};

/** Leaves each segment at least eight times the size of all smaller ones together, so that most indices have two or three. */
export const THOROUGH: UpdatePolicy = { ...AFTER_WRITE, growth: 9 / 8 };

export const IN_FULL: UpdatePolicy = { ...THOROUGH, minRows: 0, maxMergedRows: () => Infinity };

/** The fragments of the index's next segment, by their ids; `undefined` if none is due. */
export function dueFragments(
  { segments, unindexed, stale = [] }: StoredIndex & { readonly stale?: readonly Segment[] },
  { minRows, growth, maxMergedRows, minDeadShare = MAX_DEAD_SHARE, isBusy = () => false }: UpdatePolicy,
): Fragment[] | undefined {
  const waiting = unindexed.filter((fragment) => !isBusy(fragment));
  const newRows = rowsOf(waiting);
  const inStale = stale.flatMap(({ fragments }) => fragments);
  if (newRows < minRows || inStale.some(isBusy)) return undefined;

  let room = maxMergedRows(newRows);
  const candidates = segments
    .filter((segment) => !stale.includes(segment) && !segment.fragments.some(isBusy))
    .map((segment) => ({ segment, rows: rowsOf(segment.fragments) }))
    .toSorted((a, b) => a.rows - b.rows)
    .filter(({ rows }) => (room -= rows) >= 0);
  const isWorn = ({ segment }: { segment: Segment }): boolean =>
    deadShareOf(segment) > 0 && deadShareOf(segment) >= minDeadShare;
  const [merged, others] = [candidates.filter(isWorn), candidates.filter((one) => !isWorn(one))];

  // The smallest segments join, up to the last one that grows enough by it.
  let total = merged.reduce((sum, { rows }) => sum + rows, newRows + rowsOf(inStale));
  const count =
    others.map(({ rows }) => (total += rows) >= rows * growth || total <= SMALL_ROWS).lastIndexOf(true) + 1;
  if (waiting.length + merged.length + stale.length === 0 && count < 2) return undefined;
  const fragments = [...merged, ...others.slice(0, count)].flatMap(({ segment }) => segment.fragments);
  return inIdOrder([...fragments, ...inStale, ...waiting]);
}

export function inIdOrder<One extends Fragment.$Properties>(fragments: readonly One[]): One[] {
  return fragments.toSorted((a, b) => toNumber(a.id) - toNumber(b.id));
}
