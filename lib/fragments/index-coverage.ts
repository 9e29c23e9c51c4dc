import { addon, native } from '../binding/load.js';
import type { Fragment } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import type { Snapshot } from '../table/snapshot.js';

/** Tells the fragments that an index covers. One that does not say covers all. */
export function indexedIn(snapshot: Snapshot): (fragment: Fragment) => boolean {
  const covered = snapshot.indexList.map(({ fragmentBitmap: bytes }) =>
    bytes?.length
      ? native(() =>
          addon().RowSet.decode({ label: snapshot.label, bytes, isArrow: false, rows: 0 }, 2 ** 32),
        )
      : undefined,
  );
  return ({ id }) => covered.some((ids) => ids?.has(toNumber(id)) ?? true);
}
