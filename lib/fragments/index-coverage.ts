// Which fragments an index covers.
import type { RowSet } from '../binding/addon.js';
import { addon, native } from '../binding/load.js';
import type { Fragment, IndexMetadata } from '../table/generated/messages.js';
import { amend, toNumber } from '../table/messages.js';
import type { Snapshot } from '../table/snapshot.js';

/** Gives a test of whether any index covers a fragment. */
export function indexedIn(snapshot: Snapshot): (fragment: Fragment) => boolean {
  const covered = snapshot.indexList.map((index) => coverageOf(snapshot, index));
  return ({ id }) => covered.some((ids) => ids.has(toNumber(id)));
}

/** `index` without these fragments, which queries then scan. Gives the same object if it covers none of them. */
export function withoutFragments(
  snapshot: Snapshot,
  index: IndexMetadata.$Properties,
  fragments: readonly Fragment[],
): IndexMetadata.$Properties {
  if (fragments.length === 0) return index;
  const before = coverageOf(snapshot, index);
  const after = before.minus(idsOf(fragments));
  return after.size === before.size ? index : amend(index, { fragmentBitmap: after.encode() });
}

/** The ids of the fragments that an index covers. One without a fragment bitmap covers every fragment. */
function coverageOf(snapshot: Snapshot, { fragmentBitmap }: IndexMetadata.$Properties): RowSet {
  if (!fragmentBitmap?.length) return idsOf(snapshot.fragments);
  const stored = { label: snapshot.label, bytes: fragmentBitmap, isArrow: false, rows: 0 };
  return native(() => addon().RowSet.decode(stored, 2 ** 32));
}

function idsOf(fragments: readonly Fragment[]): RowSet {
  return addon().RowSet.of(Uint32Array.from(fragments, ({ id }) => toNumber(id)));
}
