// The indices of a version, and which fragments their segments cover.
import { addon, native } from '../binding/load.js';
import { fragmentReuseIndexOf } from '../table/features.js';
import { builtFromOf, segmentIdOf } from '../table/file-names.js';
import type { Fragment, IndexMetadata } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import { type Snapshot, liveRowsOf } from '../table/snapshot.js';
import { afterFragmentReuse } from './fragment-reuse.js';

/** Lance keeps some of its own bookkeeping as indices with this prefix. */
export const SYSTEM_PREFIX = '__lance';

/** An index in one version: all segments of one name. */
export interface StoredIndex {
  readonly name: string;
  /** There is at least one. The newest is last. */
  readonly segments: readonly Segment[];
  /** The fragments that no segment covers, which queries scan. */
  readonly unindexed: readonly Fragment[];
}

export interface Segment {
  readonly id: string;
  readonly message: IndexMetadata.$Properties;
  /** The ids in its fragment bitmap, which may name fragments that are gone. */
  readonly fragmentIds: ReadonlySet<number>;
  /** The version's fragments that it covers. */
  readonly fragments: readonly Fragment[];
}

const decoded = new WeakMap<Snapshot, readonly StoredIndex[]>();

/** Every index of a version, Lance's own bookkeeping included. */
export function indicesIn(snapshot: Snapshot): readonly StoredIndex[] {
  if (!snapshot.indices) return [];
  if (decoded.has(snapshot)) return decoded.get(snapshot)!;
  const byName = new Map<string, Segment[]>();
  for (const message of snapshot.indexList) {
    const [name, fragmentIds] = [message.name ?? '', fragmentIdsOf(snapshot, message)];
    const fragments = snapshot.fragments.filter(({ id }) => fragmentIds.has(toNumber(id)));
    if (!byName.has(name)) byName.set(name, []);
    byName.get(name)!.push({ id: segmentIdOf(message), message, fragmentIds, fragments });
  }
  const indices = [...byName].map(([name, segments]) => {
    const covered = coveredBy([{ segments }]);
    return { name, segments, unindexed: snapshot.fragments.filter((fragment) => !covered.has(fragment)) };
  });
  decoded.set(snapshot, indices);
  return indices;
}

/** The indices that users have made. */
export function userIndicesIn(snapshot: Snapshot): StoredIndex[] {
  return indicesIn(snapshot).filter(({ name }) => !name.startsWith(SYSTEM_PREFIX));
}

export function indexNamed(snapshot: Snapshot, name: string): StoredIndex | undefined {
  return userIndicesIn(snapshot).find((index) => index.name === name);
}

/** The fragments that any of these indices covers. */
export function coveredBy(indices: readonly Pick<StoredIndex, 'segments'>[]): Set<Fragment> {
  return new Set(indices.flatMap(({ segments }) => segments.flatMap(({ fragments }) => fragments)));
}

export function rowsOf(fragments: readonly Fragment.$Properties[]): number {
  return fragments.reduce((rows, fragment) => rows + liveRowsOf(fragment), 0);
}

/**
 * The share of a segment's rows, from 0 to 1, that have been deleted, moved or given new values since it was built. For
 * another client's segment that is an estimate.
 */
export function deadShareOf({ id, fragmentIds, fragments }: Segment): number {
  if (fragmentIds.size === 0 && !builtFromOf(id)) return 0;
  const stored = fragments.reduce((rows, { physicalRows }) => rows + toNumber(physicalRows), 0);
  const built = builtFromOf(id)?.rows ?? (stored * fragmentIds.size) / fragments.length;
  return built === 0 ? 0 : 1 - (rowsOf(fragments) / built || 0);
}

/** `segment` without these fragments, which queries then scan. Gives the same object if it is sure to cover none of them. */
export function withoutFragments(
  snapshot: Snapshot,
  segment: IndexMetadata.$Properties,
  fragments: readonly Fragment[],
): IndexMetadata.$Properties {
  if (fragments.length === 0) return segment;
  const ids = fragmentIdsOf(snapshot, segment);
  const removed = fragments.filter(({ id }) => ids.delete(toNumber(id)));
  // Beside a fragment reuse index, the stored bitmap may reach a fragment in ways that we cannot follow.
  const isExact = !fragmentReuseIndexOf(snapshot);
  return removed.length === 0 && isExact ? segment : amend(segment, { fragmentBitmap: bitmapOf(ids) });
}

export function bitmapOf(fragmentIds: Iterable<number>): Uint8Array {
  return addon().RowSet.of(Uint32Array.from(fragmentIds).sort()).encode();
}

/** A segment without a fragment bitmap covers every fragment. */
function fragmentIdsOf(snapshot: Snapshot, { fragmentBitmap }: IndexMetadata.$Properties): Set<number> {
  if (!fragmentBitmap?.length) return new Set(snapshot.fragments.map(({ id }) => toNumber(id)));
  const stored = { label: snapshot.label, bytes: fragmentBitmap, isArrow: false, rows: 0 };
  return afterFragmentReuse(
    snapshot,
    new Set(native(() => addon().RowSet.decode(stored, 2 ** 32)).toArray()),
  );
}
