// Fits new index segments into a version that other writers may have changed since they were built.
//
// The segments of an index must not overlap. So a new one replaces those that it overlaps or that are stale, provided that it covers all
// their fragments, and is otherwise left out. That is always safe, because queries scan what no segment covers.
import { inParallel } from '../../async/semaphore.js';
import { LanceError, show } from '../../errors.js';
import { columnFilesKeyOf } from '../../fragments/replace-columns.js';
import { type FieldChain, chainTo } from '../../indices/column.js';
import { type Segment, bitmapOf, indexNamed, userIndicesIn } from '../../indices/coverage.js';
import { areAlike, maintainedAmong } from '../../indices/definition.js';
import { hidesOldValues } from '../../indices/stale.js';
import { suggest } from '../../options.js';
import { whyNoSegments } from '../../table/features.js';
import { allFieldsOf } from '../../table/fields.js';
import type { Fragment, IndexMetadata } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import type { Snapshot } from '../../table/snapshot.js';
import { StaleRead } from '../conflicts.js';
import type { SegmentChanges } from '../manifest-update.js';
import type { DropIndex, NewSegment } from '../operation.js';
import type { RebaseTools, Rebased } from './rebaser.js';

/** A segment that no longer applies is left out, but for one that creates its index that is a `StaleRead`. */
export async function rebaseSegments(
  segments: readonly NewSegment[],
  latest: Snapshot,
  tools: RebaseTools,
): Promise<Rebased> {
  const changes = await segmentChanges(segments, latest, tools);
  const lost = segments.find(
    ({ name, follows }) => typeof follows === 'string' && !changes.added.some((added) => added.name === name),
  );
  if (lost) {
    const problem = `Another writer changed the column of index ${show(lost.name)}, or took that name, while it was built`;
    throw new StaleRead('CONFLICT', `${problem}. Nothing was committed.`, { remedy: 'try again' });
  }
  const stats = { segmentsAdded: changes.added.length };
  return stats.segmentsAdded > 0 ? { update: { recordedAs: 'createIndex', segments: changes }, stats } : {};
}

/** How these segments change the indices of `latest`. `leaving` has the fragments that the same commit removes. */
export async function segmentChanges(
  segments: readonly NewSegment[],
  latest: Snapshot,
  tools: RebaseTools,
  leaving: ReadonlySet<Fragment> = new Set(),
): Promise<SegmentChanges> {
  const [added, removed]: [IndexMetadata.$Properties[], IndexMetadata.$Properties[]] = [[], []];
  for (const segment of segments) {
    const stale = await staleBeside(segment, latest, tools);
    if (!stale) continue;
    const ids = await stillCovered(segment, latest, tools);
    const staying = ({ fragments }: Segment): Fragment[] => fragments.filter((one) => !leaving.has(one));
    let replaced = indexNamed(latest, segment.name)?.segments ?? [];
    if (segment.definition === segment.follows) {
      replaced = replaced.filter(
        (old) =>
          stale.includes(old) || staying(old).length === 0 || [...old.fragmentIds].some((id) => ids.has(id)),
      );
      const isStale = ids.size < segment.fragments.length && !hidesOldValues(segment.definition.kind);
      if (isStale || !replaced.flatMap(staying).every(({ id }) => ids.has(toNumber(id)))) continue;
    }
    added.push(entryOf(segment, ids, tools.context.table.environment.now()));
    removed.push(...replaced.map(({ message }) => message));
  }
  return { added, removed };
}

export function rebaseDropIndex(
  { name, ifExists }: DropIndex,
  latest: Snapshot,
  { context }: RebaseTools,
): Rebased {
  const removed = indexNamed(latest, name)?.segments.map(({ message }) => message);
  if (removed) return { update: { recordedAs: 'createIndex', segments: { added: [], removed } } };
  if (ifExists) return {};
  const known = userIndicesIn(latest).map((index) => index.name);
  throw new LanceError(
    'NOT_FOUND',
    `${context.table.store.uri} has no index ${show(name)}. ${suggest(name, known)}`,
  );
}

/**
 * Names segments in a CreateIndex that have landed in another kind of commit, where other clients' conflict checks do not
 * see them. A segment is removed instead if such a client has replaced its index in between.
 */
export function rebaseRestatedSegments(ids: readonly string[], latest: Snapshot): Rebased {
  const [added, removed]: [IndexMetadata.$Properties[], IndexMetadata.$Properties[]] = [[], []];
  for (const { segments } of userIndicesIn(latest)) {
    const own = segments.find(({ id }) => ids.includes(id))?.message;
    if (!own) continue;
    const detailsOf = ({ indexDetails }: IndexMetadata.$Properties): string =>
      `${indexDetails?.typeUrl} ${Buffer.from(indexDetails?.value ?? []).toString('hex')}`;
    const later = segments.slice(segments.findIndex(({ message }) => message === own) + 1);
    removed.push(own);
    if (later.every(({ message }) => detailsOf(message) === detailsOf(own))) added.push(own);
  }
  return removed.length > 0 ? { update: { recordedAs: 'createIndex', segments: { added, removed } } } : {};
}

/** The stale segments of the index; `undefined` if the segment's field has changed, or its index is not as it expects. */
async function staleBeside(
  { name, chain, follows }: NewSegment,
  latest: Snapshot,
  { context, signal }: RebaseTools,
): Promise<readonly Segment[] | undefined> {
  const now = chainTo(latest.fields, chain.at(-1)!.id);
  if (!now || shapeOf(now) !== shapeOf(chain) || whyNoSegments(latest)) return undefined;
  const index = indexNamed(latest, name);
  if (typeof follows === 'string') return follows === 'any' || !index ? [] : undefined;
  const [stored] = await maintainedAmong(context, latest, index ? [index] : [], signal);
  return stored && stored.chain.at(-1) === now.at(-1) && areAlike(stored.definition, follows)
    ? stored.stale
    : undefined;
}

/** Names are part of it, because another client may give a dropped column's id to a new one. */
function shapeOf(chain: FieldChain): string {
  const fields = [...chain, ...allFieldsOf(chain.at(-1)!.children)];
  return JSON.stringify(fields.map(({ id, name, logicalType }) => [id, name, logicalType]));
}

/**
 * The ids for the segment's fragment bitmap. A fragment is left out if its values have been replaced, or a restore has
 * brought back rows that the segment lacks. One that is gone stays, which tells readers to drop its rows.
 */
async function stillCovered(
  { snapshot, chain, fragments }: NewSegment,
  latest: Snapshot,
  { deletions }: RebaseTools,
): Promise<Set<number>> {
  const valuesKeyOf = (fragment: Fragment.$Properties): string => columnFilesKeyOf(fragment, [chain.at(-1)!]);
  const byId = new Map(latest.fragments.map((fragment) => [toNumber(fragment.id), fragment]));
  const areCovered = await inParallel(fragments, deletions.concurrency, async (then) => {
    const now = byId.get(toNumber(then.id));
    if (!now) return toNumber(then.id) < latest.nextFragmentId;
    if (valuesKeyOf(now) !== valuesKeyOf(then) || toNumber(now.physicalRows) !== toNumber(then.physicalRows))
      return false;
    if (!then.deletionFile || isSameDeletionFile(then, now)) return true;
    const skipped = await deletions.read(snapshot, then as Fragment);
    return skipped.minus(await deletions.read(latest, now)).size === 0;
  });
  return new Set(fragments.filter((_, at) => areCovered[at]).map(({ id }) => toNumber(id)));
}

function isSameDeletionFile(a: Fragment.$Properties, b: Fragment.$Properties): boolean {
  const keyOf = ({ deletionFile }: Fragment.$Properties): string =>
    `${deletionFile?.readVersion?.toString()} ${deletionFile?.id?.toString()}`;
  return !a.deletionFile?.inline && keyOf(a) === keyOf(b);
}

function entryOf(
  { id, name, chain, snapshot, definition, files }: NewSegment,
  fragmentIds: ReadonlySet<number>,
  createdAt: number,
): IndexMetadata.$Properties {
  return {
    uuid: { uuid: Buffer.from(id.replaceAll('-', ''), 'hex') },
    fields: [chain.at(-1)!.id],
    name,
    datasetVersion: snapshot.version,
    fragmentBitmap: bitmapOf(fragmentIds),
    indexDetails: definition.indexDetails,
    indexVersion: definition.indexVersion,
    createdAt: Math.floor(createdAt),
    files: files.map(({ path, size }) => ({ path, sizeBytes: size })),
  };
}
