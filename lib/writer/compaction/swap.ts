// Fits copied fragments into a version that other writers may have changed since they were read.
//
// A row that has been deleted meanwhile is deleted in its copy. So is every row of a fragment that
// is gone or has changed, as its rows then live elsewhere or not at all.
import type { RowSet } from '../../binding/addon.js';
import { isTurnDue, turn } from '../../columns/pace.js';
import { type Deletions, PARALLEL_FILES, rowRange } from '../../fragments/deletions.js';
import { type WrittenFile, fragmentOf } from '../../fragments/file-set.js';
import { inParallel } from '../../storage/slots.js';
import type { Replacement } from '../../table/edits.js';
import type { Fragment } from '../../table/generated/messages.js';
import { amend, toNumber } from '../../table/messages.js';
import type { NewFragment } from '../../table/operations.js';
import { type Snapshot, contentOf } from '../../table/snapshot.js';
import { indexedIn } from './plan.js';

/** Files that hold the live rows of some fragments. */
export interface Copied {
  readonly fragments: readonly Fragment[];
  readonly files: readonly WrittenFile[];
}

export interface Swap {
  readonly replacements: readonly Replacement[];
  /** The files that come into use, and the fragments that go. */
  readonly files: readonly WrittenFile[];
  readonly removed: readonly Fragment[];
  readonly rowsPurged: number;
  /** Some copy was of no use any more. */
  readonly isOvertaken: boolean;
}

interface Work {
  /** The version that was copied from. */
  readonly snapshot: Snapshot;
  readonly copies: readonly Copied[];
  readonly deletions: Deletions;
  readonly includeIndexed: boolean | undefined;
}

interface Fit {
  /** The latest version's fragments that the copy replaces. */
  readonly before: readonly Fragment[];
  readonly after: readonly { readonly file: WrittenFile; readonly deleted: RowSet }[];
  readonly rowsPurged: number;
}

export async function swapIn(latest: Snapshot, work: Work): Promise<Swap> {
  const { snapshot, copies, deletions, includeIndexed } = work;
  const isIndexed = indexedIn(latest);
  const now = await identified(latest);
  const successors = new Map(
    [...(snapshot === latest ? now : await identified(snapshot))].map(([identity, fragment]) => {
      const found = now.get(identity);
      return [fragment, found && (includeIndexed || !isIndexed(found)) ? found : undefined];
    }),
  );
  const fits: Fit[] = [];
  const hasSameShape = latest.hasFieldsOf(snapshot) && latest.fileVersion === snapshot.fileVersion;
  for (const copied of hasSameShape ? copies : [])
    fits.push(...(await fit(copied, successors, latest, work)));

  // Readers go by fragment ids, and new fragments get the highest. So that rows keep their order,
  // the fragments after them get new ids too, which costs no data. An index would lose its own.
  const fitOf = new Map(fits.flatMap((one) => one.before.map((fragment) => [fragment, one])));
  const placed = new Set<Fit>();
  const replacements: Replacement[] = [];
  let nextId = latest.nextFragmentId;
  const numbered = async (fragment: NewFragment, deleted: RowSet): Promise<NewFragment> => {
    const id = nextId++;
    return amend(await deletions.set(fragment, id, deleted, latest.version), { id });
  };
  for (const fragment of latest.fragments) {
    if (isTurnDue()) await turn();
    const one = fitOf.get(fragment);
    if (one && !placed.has(one)) {
      placed.add(one);
      const after = [];
      for (const { file, deleted } of one.after)
        after.push(await numbered(fragmentOf(file, latest.bases), deleted));
      replacements.push({ before: one.before, after });
    } else if (!one && placed.size > 0 && !isIndexed(fragment)) {
      replacements.push({
        before: [fragment],
        after: [await numbered(fragment, await deletions.of(latest, fragment))],
      });
    }
  }
  return {
    replacements,
    files: fits.flatMap(({ after }) => after.map(({ file }) => file)),
    removed: [...fitOf.keys()],
    rowsPurged: fits.reduce((sum, { rowsPurged }) => sum + rowsPurged, 0),
    isOvertaken: fits.length < copies.length,
  };
}

/** None if most of the copy's rows are of fragments that are gone. */
async function fit(
  { fragments, files }: Copied,
  successors: ReadonlyMap<Fragment, Fragment | undefined>,
  latest: Snapshot,
  { snapshot, deletions }: Work,
): Promise<Fit[]> {
  const changes = await inParallel(fragments, PARALLEL_FILES, async (fragment) => {
    if (isTurnDue()) await turn();
    const successor = successors.get(fragment);
    const [skipped, rows] = [await deletions.of(snapshot, fragment), toNumber(fragment.physicalRows)];
    const deleted = successor && (await deletions.of(latest, successor));
    // A restore can bring back rows that were not copied.
    const stays = deleted !== undefined && skipped.minus(deleted).size === 0;
    const gone = (stays ? deleted : rowRange(0, rows)).minus(skipped);
    return { successor: stays ? successor : undefined, skipped, gone, copied: rows - skipped.size };
  });
  const before = changes.flatMap(({ successor }) => successor ?? []);
  const balance = changes.reduce((sum, { successor, copied }) => sum + (successor ? copied : -copied), 0);
  if (before.length === 0 || balance < 0) return [];

  let end = 0;
  const after = files.map((file) => ({
    file,
    deleted: rowRange(0, 0),
    start: (end += file.rows) - file.rows,
  }));
  let first = 0;
  for (const { skipped, gone, copied } of changes) {
    for (const target of gone.size > 0 ? after : []) {
      const { file, start } = target;
      if (start < first + copied && first < start + file.rows)
        target.deleted = target.deleted.union(await gone.moved(skipped, first - start, file.rows));
    }
    first += copied;
  }
  const rowsPurged = changes.reduce((sum, { successor, skipped }) => sum + (successor ? skipped.size : 0), 0);
  return [{ before, after: after.filter(({ file, deleted }) => deleted.size < file.rows), rowsPurged }];
}

/** Fragments by their data, which outlasts their ids. A table may list the same data twice. */
async function identified({ fragments }: Snapshot): Promise<Map<string, Fragment>> {
  const [counts, byIdentity] = [new Map<string, number>(), new Map<string, Fragment>()];
  for (const fragment of fragments) {
    if (isTurnDue()) await turn();
    const content = contentOf(fragment);
    counts.set(content, (counts.get(content) ?? 0) + 1);
    byIdentity.set(`${counts.get(content)} ${content}`, fragment);
  }
  return byIdentity;
}
