// Fits copied fragments into a version that other writers may have changed since they were read.
//
// A row that has been deleted meanwhile is deleted in its copy. So is every row of a fragment that
// is gone or has changed, as its rows then live elsewhere or not at all.
import { inParallel } from '../../async/semaphore.js';
import { isYieldDue, yieldToEventLoop } from '../../async/yielding.js';
import type { RowSet } from '../../binding/addon.js';
import { rowRange } from '../../fragments/deletions.js';
import { type WrittenFile, countsOf, fragmentOf } from '../../fragments/fragment-writer.js';
import { coveredBy, indicesIn } from '../../indices/coverage.js';
import type { Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import { type Snapshot, dataFilesKeyOf } from '../../table/snapshot.js';
import type { DeletionFiles } from '../deletion-files.js';
import type { Replacement, RowOrigins } from '../manifest-update.js';
import type { Rewrite, RewriteGroup } from '../operation.js';
import { segmentChanges } from './indices.js';
import type { RebaseTools, Rebased } from './rebaser.js';

/** A rewrite group as it applies to the latest version. */
interface RebasedGroup {
  /** The latest version's fragments that the copy replaces. */
  readonly before: readonly Fragment[];
  readonly after: readonly {
    readonly file: WrittenFile;
    readonly deleted: RowSet;
    readonly origins: RowOrigins;
    readonly reservedId: number | undefined;
  }[];
  readonly rowsPurged: number;
}

/**
 * Rebases a compaction. Groups whose fragments other writers have replaced are left out; if all are, there is
 * no update.
 */
export async function rebaseRewrite(
  rewrite: Rewrite,
  latest: Snapshot,
  tools: RebaseTools,
): Promise<Rebased> {
  const { snapshot, groups, ownerMarks, includeIndexed, keptIndices, isBackground } = rewrite;
  const { deletions } = tools;
  const pinned = coveredBy(indicesIn(latest).filter(({ name }) => !keptIndices.includes(name)));
  const now = await fragmentsByData(latest);
  const successors = new Map(
    [...(snapshot === latest ? now : await fragmentsByData(snapshot))].map(([identity, fragment]) => {
      const found = now.get(identity);
      return [fragment, found && (includeIndexed || !pinned.has(found)) ? found : undefined];
    }),
  );
  const rebased: RebasedGroup[] = [];
  const hasSameShape = latest.hasFieldsOf(snapshot) && latest.fileVersion === snapshot.fileVersion;
  for (const group of hasSameShape ? groups.filter((one) => hasItsIds(one, latest)) : [])
    rebased.push(...(await rebaseGroup(group, successors, { snapshot, latest }, deletions)));
  if (rebased.length === 0) return {};

  // Readers order rows by fragment id, and new fragments get the highest ids. So that rows keep their order,
  // the fragments after a rewritten one get new ids too, which copies no data. Indices hold ids, so none
  // changes that an index covers, or that one of ours may be about to cover.
  const groupOf = new Map(
    rebased.flatMap((rebasedGroup) => rebasedGroup.before.map((fragment) => [fragment, rebasedGroup])),
  );
  const placed = new Set<RebasedGroup>();
  const replacements: Replacement[] = [];
  for (const fragment of latest.fragments) {
    if (isYieldDue()) await yieldToEventLoop();
    const rebasedGroup = groupOf.get(fragment);
    if (rebasedGroup && !placed.has(rebasedGroup)) {
      placed.add(rebasedGroup);
      const after = rebasedGroup.after.map(({ file, deleted, origins, reservedId }) => ({
        fragment: fragmentOf(file, latest.bases),
        deleted,
        origins,
        reservedId,
      }));
      replacements.push({ before: rebasedGroup.before, after });
    } else if (!rebasedGroup && placed.size > 0 && keptIndices.length === 0 && !pinned.has(fragment)) {
      // A deletion file is named for its fragment's id, so it is written again.
      const deleted = await deletions.read(latest, fragment);
      replacements.push({ before: [fragment], after: [{ fragment, deleted }] });
    }
  }
  const segments = await segmentChanges(rewrite.segments, latest, tools, new Set(groupOf.keys()));
  const stats = {
    segmentsAdded: segments.added.length,
    ...countsOf(rebased.flatMap(({ after }) => after.map(({ file }) => file))),
    fragmentsRemoved: groupOf.size,
    rowsPurged: rebased.reduce((sum, { rowsPurged }) => sum + rowsPurged, 0),
  };
  const recordedAs = isBackground ? 'backgroundRewrite' : 'rewrite';
  return {
    update: { recordedAs, replacements, ownerMarks, ...(stats.segmentsAdded > 0 && { segments }) },
    stats,
  };
}

/** Whether a group's reserved ids are still free. Another client's overwrite can make the ids start again. */
function hasItsIds({ firstId, files }: RewriteGroup, { fragments, nextFragmentId }: Snapshot): boolean {
  if (firstId === undefined) return true;
  const end = firstId + files.length;
  return end <= nextFragmentId && !fragments.some(({ id }) => toNumber(id) >= firstId && toNumber(id) < end);
}

/** Rebases one group. Gives nothing if most of the copied rows come from fragments that no longer exist. */
async function rebaseGroup(
  { fragments, files, firstId }: RewriteGroup,
  successors: ReadonlyMap<Fragment, Fragment | undefined>,
  { snapshot, latest }: { readonly snapshot: Snapshot; readonly latest: Snapshot },
  deletions: DeletionFiles,
): Promise<RebasedGroup[]> {
  const changes = await inParallel(fragments, deletions.concurrency, async (fragment) => {
    if (isYieldDue()) await yieldToEventLoop();
    const successor = successors.get(fragment);
    const [skipped, rows] = [await deletions.read(snapshot, fragment), toNumber(fragment.physicalRows)];
    const deleted = successor && (await deletions.read(latest, successor));
    // A restore can bring back rows that were not copied.
    const stays = deleted !== undefined && skipped.minus(deleted).size === 0;
    const gone = (stays ? deleted : rowRange(0, rows)).minus(skipped);
    return { successor: stays ? successor : undefined, skipped, gone, copied: rows - skipped.size };
  });
  const before = changes.flatMap(({ successor }) => successor ?? []);
  const balance = changes.reduce((sum, { successor, copied }) => sum + (successor ? copied : -copied), 0);
  if (before.length === 0 || balance < 0) return [];

  let end = 0;
  const sources = new Map(fragments.map((fragment) => [toNumber(fragment.id), fragment]));
  const after = files.map((file, index) => {
    const start = (end += file.rows) - file.rows;
    const addresses = (): Uint32Array => addressesOfCopies(fragments, changes, start, file.rows);
    return {
      file,
      deleted: rowRange(0, 0),
      start,
      reservedId: firstId === undefined ? undefined : firstId + index,
      origins: { fragments: sources, addresses, isUpdate: false },
    };
  });
  let first = 0;
  for (const { skipped, gone, copied } of changes) {
    for (const target of gone.size > 0 ? after : []) {
      const { file, start } = target;
      if (start < first + copied && first < start + file.rows)
        target.deleted = target.deleted.union(await gone.remap(skipped, first - start, file.rows));
    }
    first += copied;
  }
  const rowsPurged = changes.reduce((sum, { successor, skipped }) => sum + (successor ? skipped.size : 0), 0);
  return [{ before, after: after.filter(({ file, deleted }) => deleted.size < file.rows), rowsPurged }];
}

/** The old offset and fragment id of `count` copied rows, from number `start` among all copied rows on. */
function addressesOfCopies(
  fragments: readonly Fragment[],
  changes: readonly { readonly skipped: RowSet; readonly copied: number }[],
  start: number,
  count: number,
): Uint32Array {
  const pairs = new Uint32Array(count * 2);
  let first = -start;
  changes.forEach(({ skipped, copied }, index) => {
    const { id, physicalRows } = fragments[index]!;
    const isUsed = first < count && first + copied > 0;
    const rows = isUsed ? rowRange(0, toNumber(physicalRows)).minus(skipped).toArray() : [];
    for (
      let at = Math.max(0, -first), fragment = toNumber(id);
      at < rows.length && first + at < count;
      at++
    ) {
      pairs[(first + at) * 2] = rows[at]!;
      pairs[(first + at) * 2 + 1] = fragment;
    }
    first += copied;
  });
  return pairs;
}

/**
 * A version's fragments, keyed by their data files, since ids can change. A count tells apart fragments with
 * the same files.
 */
async function fragmentsByData({ fragments }: Snapshot): Promise<Map<string, Fragment>> {
  const [counts, byIdentity] = [new Map<string, number>(), new Map<string, Fragment>()];
  for (const fragment of fragments) {
    if (isYieldDue()) await yieldToEventLoop();
    const content = dataFilesKeyOf(fragment);
    counts.set(content, (counts.get(content) ?? 0) + 1);
    byIdentity.set(`${counts.get(content)} ${content}`, fragment);
  }
  return byIdentity;
}
