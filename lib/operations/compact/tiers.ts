// Size-tiered compaction: chooses the fragments to merge while small commits keep arriving.
//
// Fragments merge only with neighbours of about their own size, at least `FAN_IN` at a time. So there are few
// of each size, and a row is copied once each time its fragment grows by that factor.
import type { Fragment } from '../../table/generated/messages.js';
import { liveRowsOf } from '../../table/snapshot.js';

export const FAN_IN = 16;
/** A tier runs up to the last fragment that has at least this share of the rows of the tier's largest. */
const TIER_SHARE = 1 / 8;

/** The newest tier that is full enough to merge. `fragments` must be adjacent, the oldest first. */
export function dueRun(fragments: readonly Fragment[]): Fragment[] | undefined {
  const rows = fragments.map(liveRowsOf);
  let due;
  for (let start = 0; fragments.length - start >= FAN_IN;) {
    const largest = rows.slice(start).reduce((most, count) => Math.max(most, count), 0);
    const end = rows.findLastIndex((count) => count >= largest * TIER_SHARE) + 1;
    const tier = rows.slice(start, end);
    if (tier.length >= FAN_IN) {
      // A first fragment that would not even double is left out, or a trickle of small ones would copy it
      // again and again.
      const total = tier.reduce((sum, count) => sum + count, 0);
      due = fragments.slice(tier[0]! * 2 > total ? start + 1 : start, end);
    }
    start = end;
  }
  return due;
}
