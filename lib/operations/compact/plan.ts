// Chooses the fragments that a compaction writes again.
import { blobBytesOf } from '../../fragments/blobs/sizes.js';
import { coveredBy, indicesIn, userIndicesIn } from '../../indices/coverage.js';
import { type MaintainedIndex, maintainedAmong } from '../../indices/definition.js';
import type { WriterSettings } from '../../ingest/options.js';
import { basePathOf } from '../../table/bases.js';
import { fieldIdsOf } from '../../table/fields.js';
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
  /**
   * Whether the task purges rows or columns, or moves files, and so is worth committing even if it gives no fewer
   * fragments.
   */
  readonly isDue: boolean;
}

export interface PlanOptions {
  readonly targetBases?: readonly string[];
  readonly includeIndexed?: boolean;
  readonly minDeletedFraction?: number;
}

/** How a compaction treats a version's indices. */
export interface IndexPlan {
  /** The indices in which it keeps the rows that it moves. */
  readonly kept: readonly MaintainedIndex[];
  /** The fragments that other indices cover, and would lose. */
  readonly pinned: ReadonlySet<Fragment>;
}

export async function planIndices(
  context: WriterContext,
  snapshot: Snapshot,
  signal: AbortSignal | undefined,
): Promise<IndexPlan> {
  const kept = context.settings.updateIndices
    ? await maintainedAmong(context, snapshot, userIndicesIn(snapshot), signal)
    : [];
  const others = indicesIn(snapshot).filter(({ name }) => !kept.some((index) => index.name === name));
  return { kept, pinned: coveredBy(others) };
}

/**
 * Plans tasks for the runs of adjacent fragments that are small, have deleted rows or dropped or replaced columns, or
 * lie outside the target bases.
 */
export async function planCompaction(
  context: WriterContext,
  snapshot: Snapshot,
  { kept, pinned }: IndexPlan,
  options: PlanOptions,
): Promise<CompactionTask[]> {
  const { targetBases = [], includeIndexed, minDeletedFraction = 0 } = options;
  const target =
    targetBases.length > 0 ? await resolveTargetBases(context, snapshot, { targetBases }) : undefined;
  const live = fieldIdsOf(snapshot.fields);
  const isDue = (fragment: Fragment): boolean =>
    fragment.files.some(({ fields }) => fields?.some((id) => !live.has(id))) ||
    (target !== undefined && !liesIn(target, snapshot, fragment)) ||
    (Boolean(fragment.deletionFile) &&
      toNumber(fragment.deletionFile?.numDeletedRows) >=
        minDeletedFraction * toNumber(fragment.physicalRows));
  const fragments = snapshot.fragments.filter((fragment) => includeIndexed || !pinned.has(fragment));
  const small = new Set(fragments.filter((fragment) => isSmall(fragment, context.settings)));
  for (const fragment of await largeByBlobs(context, snapshot, [...small])) small.delete(fragment);
  const isWanted = (fragment: Fragment): boolean => isDue(fragment) || small.has(fragment);

  const targetsByBase = new Map<number | undefined, TargetBases>([
    [undefined, { dataDirs: [context.resolver.dataDirOf()] }],
  ]);
  for (const id of target ? [] : fragments.filter(isWanted).map(baseIdOf))
    if (!targetsByBase.has(id))
      targetsByBase.set(id, (await writableBase(context, snapshot, id)) ?? targetsByBase.get(undefined)!);

  // A run is ended only by a large fragment with the same target, since row order is not kept across bases.
  // With indices there is no order to keep: the fragments that are not rewritten stay where they are.
  const keepsOrder = kept.length === 0 && !fragments.some((fragment) => pinned.has(fragment));
  const runs: { fragments: Fragment[]; writeTargets: TargetBases }[] = [];
  const open = new Map<TargetBases | undefined, Fragment[]>();
  for (const fragment of fragments) {
    const writeTargets = target ?? targetsByBase.get(baseIdOf(fragment));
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

/** Whether a fragment is at most half the size of a file, so that two such fragments can be merged. */
export function isSmall(fragment: Fragment, { maxRows, maxBytes }: WriterSettings): boolean {
  return liveRowsOf(fragment) <= maxRows / 2 && bytesOfFiles(fragment) <= maxBytes / 2;
}

/** Those of `fragments` whose blob files make them too large to be worth copying for a merge. */
export async function largeByBlobs(
  { resolver, settings }: WriterContext,
  snapshot: Snapshot,
  fragments: readonly Fragment[],
): Promise<Fragment[]> {
  const bytes = await blobBytesOf({ resolver, basePaths: snapshot, fragments, fields: snapshot.fields });
  return fragments.filter(
    (fragment, index) => bytesOfFiles(fragment) + bytes[index]! > settings.maxBytes / 2,
  );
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

/**
 * The base with this id as a write's target; `undefined` if it must not be written to, as a clone's source
 * must not.
 */
async function writableBase(
  context: WriterContext,
  snapshot: Snapshot,
  id: number | undefined,
): Promise<TargetBases | undefined> {
  const dataDir = context.resolver.dataDirWithId(snapshot, id);
  if (!dataDir.base?.name || (await whyUnsafe(context, dataDir, () => true))) return undefined;
  return { dataDirs: [dataDir], mark: await ownerMarkFor(snapshot, context.table) };
}
