// Finds the rows that a delete or an update selects, in whichever version it lands on.
import { inParallel } from '../../async/semaphore.js';
import type { RowSet } from '../../binding/addon.js';
import { PARALLEL_FILES } from '../../fragments/deletions.js';
import { compileFilter } from '../../fragments/filter.js';
import { MatchCache, findRows } from '../../fragments/find.js';
import { checkReadable } from '../../fragments/scan.js';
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

/** Each call searches only the fragments that are new to it. */
function byPredicate(where: Predicate, { context: { resolver }, signal }: RebaseTools): RowFinder {
  const matches = new MatchCache(findRows);
  return async (latest) => {
    const filter = compileFilter(where, latest.schema.fields);
    checkReadable(latest.schema.fields.filter(({ name }) => filter.columns.has(name)));
    const fields = latest.fields.filter(({ name }) => filter.columns.has(name));
    return matches.in({ resolver, scope: latest, fragments: latest.fragments, fields, filter, signal });
  };
}

function byAddress(
  { snapshot, rows: selected }: RowSelection & { by: 'address' },
  { context: { table }, deletions }: RebaseTools,
): RowFinder {
  const touched = snapshot.fragments.filter(({ id }) => selected.has(toNumber(id)));
  return async (latest) => {
    const now = new Map(latest.fragments.map((fragment) => [toNumber(fragment.id), fragment]));
    const found = await inParallel(touched, PARALLEL_FILES, async (before) => {
      const [fragment, rows] = [now.get(toNumber(before.id)), selected.get(toNumber(before.id))!];
      const isSame = fragment && dataFilesKeyOf(fragment) === dataFilesKeyOf(before);
      if (isSame && rows.minus(await deletions.read(latest, fragment)).size === rows.size)
        return [fragment, rows] as const;
      throw new StaleRead(
        'CONFLICT',
        `Other commits keep changing the same rows of ${table.store.uri}. Nothing was committed; repeat the statement.`,
      );
    });
    return new Map(found);
  };
}
