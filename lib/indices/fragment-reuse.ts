// A compaction of Lance's may leave the indices as they are, and record in a fragment reuse index where the rows went.
// A segment's stored bitmap then names fragments that are gone, and readers put their successors in their place.
import { fragmentReuseIndexOf } from '../table/features.js';
import { FragmentReuseDetails } from '../table/generated/messages.js';
import { decode, toNumber } from '../table/messages.js';
import type { Snapshot } from '../table/snapshot.js';

/**
 * The fragments that a segment covers, given the ids in its stored bitmap. Where the record is in a file of its own, the
 * successors are not known, and are left out: a bitmap that is written from the result then has them scanned.
 */
export function afterFragmentReuse(snapshot: Snapshot, stored: Set<number>): Set<number> {
  const record = fragmentReuseIndexOf(snapshot);
  if (!record) return stored;
  const { inline } = decode(FragmentReuseDetails, record.indexDetails?.value ?? new Uint8Array());
  const compactions = (inline?.versions ?? []).toSorted(
    (a, b) => toNumber(a.datasetVersion) - toNumber(b.datasetVersion),
  );
  const ids = new Set(stored);
  for (const { oldFragments, newFragments } of compactions.flatMap(({ groups }) => groups ?? [])) {
    const covered = oldFragments!.filter(({ id }) => ids.delete(toNumber(id)));
    if (covered.length === oldFragments!.length) for (const { id } of newFragments!) ids.add(toNumber(id));
  }
  return new Set(snapshot.fragments.map(({ id }) => toNumber(id)).filter((id) => ids.has(id)));
}
