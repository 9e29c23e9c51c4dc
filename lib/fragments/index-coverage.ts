import { addon, native } from '../binding/load.js';
import type { Fragment } from '../table/generated/messages.js';
import { toNumber } from '../table/messages.js';
import type { Snapshot } from '../table/snapshot.js';

/**
 * Gives a test of whether any index covers a fragment. An index without a fragment bitmap covers every
 * fragment.
 */
export function indexedIn(snapshot: Snapshot): (fragment: Fragment) => boolean {
  const covered = snapshot.indexList.map(({ fragmentBitmap }) =>
    fragmentBitmap?.length
      ? native(() =>
          addon().RowSet.decode(
            { label: snapshot.label, bytes: fragmentBitmap, isArrow: false, rows: 0 },
            2 ** 32,
          ),
        )
      : undefined,
  );
  return ({ id }) => covered.some((ids) => ids?.has(toNumber(id)) ?? true);
}
