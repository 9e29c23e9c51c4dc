// Keeps indices current: adds the rows that are outside them, and merges their segments.
import { hasCode } from '../../errors.js';
import { type StoredIndex, userIndicesIn } from '../../indices/coverage.js';
import { type MaintainedIndex, maintainedAmong, warnOfIndex } from '../../indices/definition.js';
import { mostRowsUnindexed } from '../../indices/info.js';
import { AFTER_WRITE, IN_FULL, type UpdatePolicy, dueFragments } from '../../indices/tiers.js';
import { needsTraining } from '../../indices/training.js';
import type { Fragment } from '../../table/generated/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import { inIndexQueue } from '../../transaction/commit-queue.js';
import type { WriterContext } from '../../transaction/context.js';
import type { ChangeOptions } from '../../transaction/options.js';
import type { Success } from '../../transaction/outcome.js';
import { isDuplicate } from '../../transaction/preconditions.js';
import { runTransaction, snapshotFor } from '../../transaction/transaction.js';
import { type WriteResult, resultOf } from '../result.js';
import { type SegmentPlan, buildSegments } from './build.js';
import type { UpdateIndicesOptions } from './options.js';

/** How often an update starts again because other writers have replaced the fragments that it indexed. */
const MAX_ROUNDS = 5;

/** The fragments of the next segment, for each of these indices that is due one. It makes no request. */
function dueSegments<Index extends StoredIndex>(
  indices: readonly Index[],
  policy: UpdatePolicy,
): Map<Index, readonly Fragment[]> {
  const due = indices.map((index) => [index, dueFragments(index, policy)] as const);
  return new Map(due.flatMap(([index, fragments]) => (fragments ? [[index, fragments]] : [])));
}

/**
 * Builds the due segments, and commits them as one version. With `mayTrain`, a vector index
 * that needs it is trained and built whole. Gives `undefined` if there was nothing to do.
 */
export async function addSegments(
  context: WriterContext,
  snapshot: Snapshot,
  due: ReadonlyMap<MaintainedIndex, readonly Fragment[]>,
  options: UpdateIndicesOptions & { readonly mayTrain?: boolean },
): Promise<Success | undefined> {
  const { resolver } = context;
  const { signal, mayTrain = true } = options;
  const plans: SegmentPlan[] = [];
  for (const [index, own] of due) {
    const { name, chain, definition } = index;
    const hasRows = snapshot.fragments.length > 0;
    const trains = mayTrain && hasRows && (await needsTraining(index, { resolver, snapshot, signal }));
    if (definition.kind === 'vector' && !definition.model && !trains) continue;
    const fragments = trains ? snapshot.fragments : own;
    plans.push({ name, chain, definition, follows: definition, fragments, trains });
  }
  if (plans.length === 0 && !options.checkpoint) return undefined;
  return runTransaction(context, snapshot, options, async (files) => ({
    kind: 'addSegments',
    segments: await buildSegments(context, snapshot, plans, files, options),
  }));
}

/** Leaves no row that was there at the start outside an index that we maintain. */
export async function updateIndices(
  context: WriterContext,
  options: UpdateIndicesOptions,
): Promise<WriteResult> {
  const first = await snapshotFor(context, 'addSegments', options);
  if (isDuplicate(context.table, first, options.checkpoint))
    return resultOf(first.version, { duplicate: true });
  const version = await updateBy(context, IN_FULL, options);
  return withRowsUnindexed(context, resultOf(version ?? first.version));
}

/**
 * Updates the indices after a call's own commits, unless the writer has turned that off. It never fails, because the
 * call's rows have landed. Gives the call's result with the last version that it has made.
 */
export async function withIndicesCurrent<Result extends WriteResult>(
  context: WriterContext,
  result: Result,
  { signal, expectedVersion }: ChangeOptions,
  policy = AFTER_WRITE,
): Promise<Result> {
  const { lastSeen, store } = context.table;
  if (!lastSeen?.indices) return result;
  let { version } = result;
  try {
    // A caller that goes from version to version must not be given one that follows another writer's.
    const options = { signal, expectedVersion: expectedVersion === undefined ? undefined : version };
    if (context.settings.updateIndices && (await dueIn(context, lastSeen, policy, signal)).size > 0)
      version = (await updateBy(context, policy, options)) ?? version;
    return withRowsUnindexed(context, { ...result, version });
  } catch (error) {
    if (!signal?.aborted && !(expectedVersion !== undefined && hasCode(error, 'CONFLICT'))) {
      const problem = `Version ${version} of ${store.uri} is committed, but its indices could not be updated`;
      warnOfIndex(`${problem}, so queries scan the new rows until a later write or update does.`, error);
    }
    return hasCode(error, 'CORRUPT') ? result : withRowsUnindexed(context, result);
  }
}

export function withRowsUnindexed<Result extends WriteResult>(
  { table }: WriterContext,
  result: Result,
): Result {
  const rowsUnindexed = mostRowsUnindexed(table.lastSeen);
  return rowsUnindexed === undefined ? result : { ...result, rowsUnindexed };
}

/** The due segments of the indices that we maintain. Only the definitions of those that are due are read. */
export async function dueIn(
  context: WriterContext,
  snapshot: Snapshot,
  policy: UpdatePolicy,
  signal: AbortSignal | undefined,
): Promise<Map<MaintainedIndex, readonly Fragment[]>> {
  const due = [...dueSegments(userIndicesIn(snapshot), policy).keys()];
  return dueSegments(await maintainedAmong(context, snapshot, due, signal), policy);
}

/** Commits what `policy` finds due, until other writers leave that standing. Gives the last version that it made. */
function updateBy(
  context: WriterContext,
  policy: UpdatePolicy,
  given: UpdateIndicesOptions,
): Promise<number | undefined> {
  const { table } = context;
  return inIndexQueue(table, async () => {
    let [options, version]: [UpdateIndicesOptions, number | undefined] = [given, undefined];
    for (let round = 1; ; round++) {
      // The update that this one has waited for may have been that of another handle.
      const snapshot = await table.existing(given.signal);
      try {
        const success = await addSegments(
          context,
          snapshot,
          await dueIn(context, snapshot, policy, given.signal),
          options,
        );
        if (success?.status === 'committed')
          [options, version] = [{ ...given, checkpoint: undefined }, success.version];
        // What other writers have undone meanwhile is left to the next write, unless all was asked for.
        const isUndisturbed = !success || success.parent?.version === snapshot.version;
        if (isUndisturbed || policy.minRows > 0 || round === MAX_ROUNDS) return version;
      } catch (error) {
        // A compaction may have replaced the fragments, and a cleanup removed their files.
        if (round === MAX_ROUNDS || !(await table.isOutdatedBy(error, snapshot))) throw error;
      }
    }
  });
}
