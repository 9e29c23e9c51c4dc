// Gives the fragments of a manifest update their ids, row ids and deletion files.
import { inParallel } from '../async/semaphore.js';
import { isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import { Fragment, type Manifest } from '../table/generated/messages.js';
import { amend, encode, toNumber } from '../table/messages.js';
import type { Snapshot } from '../table/snapshot.js';
import type { DeletionFiles } from './deletion-files.js';
import type { FragmentChanges, FragmentUpdate, ManifestUpdate } from './manifest-update.js';
import { RowLineage, hasStableRowIds } from './row-lineage.js';

/** The fragments that an update changes or adds, each with its deletion file. */
export interface FragmentEdits {
  readonly changed: ReadonlyMap<Fragment, Fragment.$Properties | undefined>;
  /** The new fragments with their ids, before row ids are assigned. */
  readonly added: readonly Fragment.$Properties[];
  /** The new fragments as the manifest stores them: encoded, and with row ids where the table has those. */
  readonly numbered: readonly Uint8Array[];
  readonly counters: Pick<Manifest.$Properties, 'maxFragmentId' | 'nextRowId'>;
}

/** Gives new fragments their ids, which are never reused, and their rows' ids where the table has those. */
export async function fragmentEditsOf(
  latest: Snapshot | undefined,
  { replacements, ...update }: ManifestUpdate,
  deletions: DeletionFiles,
): Promise<FragmentEdits> {
  const readVersion = latest?.version ?? 0;
  const withDeletions = async (
    { fragment, deleted }: FragmentUpdate,
    id: number,
  ): Promise<Fragment.$Properties> => {
    if (isYieldDue() && deleted) await yieldToEventLoop();
    return amend(deleted ? await deletions.write(fragment, id, deleted, readVersion) : fragment, { id });
  };
  const replaced = replacements?.flatMap(({ before }) => before.map((one) => [one, undefined] as const));
  const changed: FragmentChanges = replaced ? new Map(replaced) : (update.changed ?? new Map());
  const lineage = hasStableRowIds(latest) ? new RowLineage(latest!) : undefined;
  const changes = await inParallel([...changed], deletions.concurrency, async ([before, after]) => {
    const fragment = after && (await withDeletions(after, toNumber(before.id)));
    return [before, fragment && lineage ? await lineage.apply(fragment, after, false) : fragment] as const;
  });
  const given = replacements?.flatMap(({ after }) => after) ?? update.added ?? [];
  const takenIds = update.reservedIds ?? given.filter(({ reservedId }) => reservedId === undefined).length;
  if (given.length + takenIds === 0)
    return { changed: new Map(changes), added: [], numbered: [], counters: {} };

  const firstId = latest?.nextFragmentId ?? 0;
  const added = await inParallel(given, deletions.concurrency, (one, index) =>
    withDeletions(one, one.reservedId ?? firstId + index),
  );
  const numbered = [];
  for (const [index, fragment] of added.entries())
    numbered.push(encodeFragment(lineage ? await lineage.apply(fragment, given[index]!, true) : fragment));
  const nextRowId = lineage?.nextRowId ?? toNumber(latest?.manifest.nextRowId);
  return {
    changed: new Map(changes),
    added,
    numbered,
    counters: { maxFragmentId: firstId + takenIds - 1, nextRowId },
  };
}

export function encodeFragment(fragment: Fragment.$Properties): Uint8Array {
  return encode(Fragment, fragment);
}
