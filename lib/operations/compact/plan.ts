// Chooses the fragments that a compaction writes again.
import { indexedIn } from '../../fragments/index-coverage.js';
import type { WriterSettings } from '../../ingest/options.js';
import { basePathOf } from '../../table/bases.js';
import type { Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import { ownerMarkFor } from '../../table/ownership.js';
import { type TargetBases, whyUnsafe, resolveTargetBases } from '../../table/target-bases.js';
import { type Snapshot, bytesOfFiles, liveRowsOf } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';

/** Fragments whose live rows become new files, in this order. */
export interface CompactionTask {
  readonly fragments: readonly Fragment[];
  readonly writeTargets: TargetBases;
  /** It is worth doing even if it gives no fewer fragments. */
  readonly isDue: boolean;
}

export interface PlanOptions {
  readonly targetBases?: readonly string[];
  readonly includeIndexed?: boolean;
  readonly minDeletedFraction?: number;
}

/** Each run of small neighbours, and each fragment that has deleted rows or lies outside the targets. */
export async function planCompaction(
  context: WriterContext,
  snapshot: Snapshot,
  options: PlanOptions,
): Promise<CompactionTask[]> {
  const { targetBases = [], includeIndexed, minDeletedFraction = 0 } = options;
  const target =
    targetBases.length > 0 ? await resolveTargetBases(context, snapshot, { targetBases }) : undefined;
  const isIndexed = indexedIn(snapshot);
  const isDue = (fragment: Fragment): boolean =>
    (target !== undefined && !liesIn(target, snapshot, fragment)) ||
    (Boolean(fragment.deletionFile) &&
      toNumber(fragment.deletionFile?.numDeletedRows) >=
        minDeletedFraction * toNumber(fragment.physicalRows));
  const isWanted = (fragment: Fragment): boolean => isDue(fragment) || isSmall(fragment, context.settings);
  const fragments = snapshot.fragments.filter((fragment) => includeIndexed || !isIndexed(fragment));

  const homes = new Map<number | undefined, TargetBases>([
    [undefined, { dataDirs: [context.resolver.dataDirOf()] }],
  ]);
  for (const id of target ? [] : fragments.filter(isWanted).map(baseIdOf))
    if (!homes.has(id)) homes.set(id, (await homeIn(context, snapshot, id)) ?? homes.get(undefined)!);

  // Only a large fragment of the same place ends a run, as the others keep no order with it anyway.
  // Around indexed fragments there is none to keep: they stay where they are while the rest moves.
  const keepsOrder = !fragments.some(isIndexed);
  const runs: { fragments: Fragment[]; writeTargets: TargetBases }[] = [];
  const open = new Map<TargetBases | undefined, Fragment[]>();
  for (const fragment of fragments) {
    const writeTargets = target ?? homes.get(baseIdOf(fragment));
    if (!isWanted(fragment)) {
      if (keepsOrder) open.delete(writeTargets);
      continue;
    }
    if (!open.has(writeTargets)) {
      open.set(writeTargets, []);
      runs.push({ fragments: open.get(writeTargets)!, writeTargets: writeTargets! });
    }
    open.get(writeTargets)!.push(fragment);
  }
  return runs
    .map((run) => ({ ...run, isDue: run.fragments.some(isDue) }))
    .filter((run) => run.isDue || run.fragments.length > 1);
}

/** Two such fit one file. */
export function isSmall(fragment: Fragment, { maxRows, maxBytes }: WriterSettings): boolean {
  return liveRowsOf(fragment) <= maxRows / 2 && bytesOfFiles(fragment) <= maxBytes / 2;
}

/** Whether all of a fragment's files are where `writeTargets` puts files. */
export function liesIn({ dataDirs }: TargetBases, { bases }: Snapshot, { files }: Fragment): boolean {
  return files.every(({ baseId }) => {
    const base = bases.find(({ id }) => (id ?? 0) === baseId);
    return dataDirs.some((dataDir) => dataDir.base?.path === (base && basePathOf(base)));
  });
}

function baseIdOf({ files }: Fragment): number | undefined {
  return files[0]!.baseId ?? undefined;
}

/** A base, unless it is not ours to write to, as the source of a clone is not. */
async function homeIn(
  context: WriterContext,
  snapshot: Snapshot,
  id: number | undefined,
): Promise<TargetBases | undefined> {
  const dataDir = context.resolver.dataDirWithId(snapshot, id);
  if (!dataDir.base?.name || (await whyUnsafe(context, dataDir))) return undefined;
  return { dataDirs: [dataDir], mark: ownerMarkFor(snapshot, context.table) };
}
