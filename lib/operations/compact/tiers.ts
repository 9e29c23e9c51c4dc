// Chooses what to merge behind a stream of small commits.
//
// Fragments merge only with neighbours of about their own size, many at a time. So there are few of
// each size, and a row is copied once each time its fragment grows by that factor.
import type { Fragment } from '../../table/generated/messages.js';
import { liveRowsOf } from '../../table/snapshot.js';

export const FAN_IN = 16;
/** A tier holds the fragments down to this share of its largest, and the smaller ones between them. */
const TIER_SHARE = 1 / 8;

/** The newest run that is due among `fragments`, which are neighbours, the oldest first. */
export function dueRun(fragments: readonly Fragment[]): Fragment[] | undefined {
  const rows = fragments.map(liveRowsOf);
  let due;
  for (let start = 0; fragments.length - start >= FAN_IN;) {
    const largest = rows.slice(start).reduce((most, count) => Math.max(most, count), 0);
    const end = rows.findLastIndex((count) => count >= largest * TIER_SHARE) + 1;
    const tier = rows.slice(start, end);
    if (tier.length >= FAN_IN) {
      // One that would not even double is left, or a trickle of small ones would copy it again and again.
      const total = tier.reduce((sum, count) => sum + count, 0);
      due = fragments.slice(tier[0]! * 2 > total ? start + 1 : start, end);
    }
    start = end;
  }
  return due;
}
