import { LanceError, show } from '../errors.js';
import { removeFiles } from '../fragments/file-set.js';
import { type Draft, commit, settled } from '../table/commit.js';
import { claimsOf } from '../table/ownership.js';
import { CHECKPOINT_PREFIX, type Snapshot } from '../table/snapshot.js';
import type { WriterContext } from './context.js';
import { Drafter, type Rows } from './drafter.js';
import type { CommitOptions } from './options.js';
import { mayWrite } from './preconditions.js';
import { type WriteResult, resultOf } from './result.js';

/** Entries of the table's metadata that a commit changes, each from the value that it must have. */
export type Marks = ReadonlyMap<string, { readonly from: string | undefined; readonly to: string }>;

/** Makes the version that holds `rows`, on top of whatever is the latest by then. */
export async function commitRows(
  context: WriterContext,
  rows: Rows,
  options: CommitOptions,
  marks: Marks = new Map(),
): Promise<WriteResult> {
  const { table } = context;
  const { checkpoint } = options;
  const drafter = new Drafter(context, rows, options);
  let duplicate = false;

  async function propose(latest: Snapshot | undefined): Promise<Draft | undefined> {
    await drafter.reset();
    duplicate = !mayWrite(latest, table.store.uri, options);
    if (duplicate) return undefined;
    const held = latest?.manifest.tableMetadata ?? {};
    const entries: Record<string, string> = checkpoint
      ? { [CHECKPOINT_PREFIX + checkpoint.name]: checkpoint.value }
      : {};
    for (const [key, { from, to }] of marks) {
      if (held[key] !== from)
        throw new LanceError('CONFLICT', `Another writer changed ${show(key)} of ${table.store.uri}.`);
      entries[key] = to;
    }
    const draft = await drafter.draft(latest, Object.keys(entries).length > 0);
    const tableMetadata = { ...held, ...claimsOf(rows.ownerMarks, latest, table), ...entries };
    return draft && { ...draft, changes: { ...draft.changes, tableMetadata } };
  }

  const committing = drafter.prepare().then(() => commit(table, propose, options));
  const version = await settled(committing, (hasLanded) => drafter.settle(hasLanded));
  await removeFiles(drafter.unused);
  return resultOf(version, { ...drafter.counts, duplicate });
}
