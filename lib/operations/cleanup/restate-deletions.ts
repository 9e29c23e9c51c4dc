// Keeps a cleanup from letting another client's old handle bring deleted rows back.
//
// Lance 14 and earlier check a commit only against the transactions that still exist. If the one that deleted
// a fragment's rows has been cleaned up, a delete or an update through an older handle replaces that fragment's
// deletion file. So some version that stays must name every such fragment in a delete of its own.
import { commitRecordOf } from '../../table/commit-record.js';
import { toNumber } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';
import { commitChange } from '../../transaction/transaction.js';

const MESSAGE = 'Cleanup: restates earlier deletions, for clients that hold an older version';

/** Commits a delete of no rows, unless the versions from `firstKept` on account for each deletion file of `latest`. */
export async function restateDeletions(
  context: WriterContext,
  latest: Snapshot,
  firstKept: number,
  signal: AbortSignal | undefined,
): Promise<void> {
  if ((commitRecordOf(latest).restated ?? 0) >= firstKept) return;
  // A deletion file is first used by the version after the one that it read.
  const isUnaccounted = latest.fragments.some(
    ({ deletionFile }) => deletionFile && toNumber(deletionFile.readVersion) + 1 < firstKept,
  );
  if (isUnaccounted) await commitChange(context, { kind: 'restateDeletions' }, { signal, message: MESSAGE });
}
