// Finds the rows that a delete or an update selects, in whichever version it lands on.
import { inParallel } from '../../async/semaphore.js';
import type { RowSet } from '../../binding/addon.js';
import { MatchCache, findRows, searchFor } from '../../fragments/find.js';
import type { Predicate } from '../../schema/predicate.js';
import { ifFound } from '../../storage/object-store.js';
import type { Fragment } from '../../table/generated/messages.js';
import { toNumber } from '../../table/messages.js';
import { type Snapshot, dataFilesKeyOf } from '../../table/snapshot.js';
import { StaleRead } from '../conflicts.js';
import type { RowSelection } from '../operation.js';
import type { RebaseTools, Rebaser } from './rebaser.js';

/** Gives the selected rows of a version, by fragment. They may include rows that are deleted already. */
export type RowFinder = (latest: Snapshot) => Promise<ReadonlyMap<Fragment, RowSet>>;

export function deleteRebaser(rows: RowSelection, tools: RebaseTools): Rebaser {
  const find = rowFinder(rows, tools);
  return {
    async prepare() {
      const { lastSeen } = tools.context.table;
      if (lastSeen && rows.by === 'predicate') await ifFound(find(lastSeen));
    },
    async rebase(latest) {
      const { changed, rowsDeleted } = await tools.deletions.changesFor(latest!, await find(latest!));
      return rowsDeleted > 0 ? { update: { recordedAs: 'delete', changed }, stats: { rowsDeleted } } : {};
    },
  };
}

export function rowFinder(selection: RowSelection, tools: RebaseTools): RowFinder {
  return selection.by === 'predicate' ? byPredicate(selection.where, tools) : byAddress(selection, tools);
}

/** Finds the rows that match a predicate. Each call searches only the fragments that earlier calls have not. */
function byPredicate(where: Predicate, { context: { resolver }, deletions, signal }: RebaseTools): RowFinder {
  const matches = new MatchCache(findRows);
  return async (latest) =>
    matches.matchesIn({
      resolver,
      basePaths: latest,
      fragments: latest.fragments,
      ...searchFor(latest, where),
      signal,
      onFound: (fragment, rows) => deletions.writeAhead(latest, fragment, rows),
    });
}

/**
 * Finds the selected rows again. Throws `StaleRead` if any of them has been deleted, or its fragment's files
 * changed.
 */
function byAddress(
  { snapshot, rows: selected }: RowSelection & { by: 'address' },
  { context: { table }, deletions }: RebaseTools,
): RowFinder {
  const touched = snapshot.fragments.filter(({ id }) => selected.has(toNumber(id)));
  return async (latest) => {
    const now = new Map(latest.fragments.map((fragment) => [toNumber(fragment.id), fragment]));
    const found = await inParallel(touched, deletions.concurrency, async (before) => {
      const [fragment, rows] = [now.get(toNumber(before.id)), selected.get(toNumber(before.id))!];
      const isSame = fragment && dataFilesKeyOf(fragment) === dataFilesKeyOf(before);
      if (isSame && rows.minus(await deletions.read(latest, fragment)).size === rows.size)
        return [fragment, rows] as const;
      throw new StaleRead(
        'CONFLICT',
        `Other commits keep changing the same rows of ${table.store.uri}. Nothing was committed.`,
        { remedy: 'repeat the statement' },
      );
    });
    return new Map(found);
  };
}
