import { removeFiles } from '../fragments/file-set.js';
import { type Draft, commit, settled } from '../table/commit.js';
import { claimsOf } from '../table/ownership.js';
import { CHECKPOINT_PREFIX, type Snapshot } from '../table/snapshot.js';
import type { WriterContext } from './context.js';
import { Drafter, type Rows } from './drafter.js';
import type { CommitOptions } from './options.js';
import { mayWrite } from './preconditions.js';
import { type WriteResult, resultOf } from './result.js';

/**
 * Looks at the version that a try builds on. It gives entries for the table's metadata, or says that
 * the rows are there already, or throws.
 */
export type Guard = (latest: Snapshot | undefined) => Promise<Readonly<Record<string, string>> | 'duplicate'>;

/** Makes the version that holds `rows`, on top of whatever is the latest by then. */
export async function commitRows(
  context: WriterContext,
  rows: Rows,
  options: CommitOptions,
  guard?: Guard,
): Promise<WriteResult> {
  const { table } = context;
  const { checkpoint } = options;
  const drafter = new Drafter(context, rows, options);
  let duplicate = false;

  async function propose(latest: Snapshot | undefined): Promise<Draft | undefined> {
    await drafter.reset();
    const guarded = (await guard?.(latest)) ?? {};
    duplicate = guarded === 'duplicate' || !mayWrite(latest, table.store.uri, options);
    if (guarded === 'duplicate' || duplicate) return undefined;
    const held = latest?.manifest.tableMetadata ?? {};
    const entries = {
      ...guarded,
      ...(checkpoint && { [CHECKPOINT_PREFIX + checkpoint.name]: checkpoint.value }),
    };
    const draft = await drafter.draft(latest, Object.keys(entries).length > 0);
    const tableMetadata = { ...held, ...claimsOf(rows.ownerMarks, latest, table), ...entries };
    return draft && { ...draft, changes: { ...draft.changes, tableMetadata } };
  }

  const committing = drafter.prepare().then(() => commit(table, propose, options));
  const version = await settled(committing, (hasLanded) => drafter.settle(hasLanded));
  await removeFiles(drafter.unused);
  return resultOf(version, { ...drafter.counts, duplicate });
}
