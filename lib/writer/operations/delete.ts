import { invalidArgument } from '../../errors.js';
import { Deletions } from '../../fragments/deletions.js';
import { compileFilter } from '../../fragments/filter.js';
import { Matches, findRows } from '../../fragments/find.js';
import { checkReadable } from '../../fragments/scan.js';
import type { Predicate } from '../../schema/predicate.js';
import { ifFound } from '../../storage/object-store.js';
import { settled } from '../../table/commit.js';
import { Landed } from '../../table/conflicts.js';
import { deleteRows } from '../../table/edits.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { WriterContext } from '../context.js';
import type { RowsIn } from '../drafter.js';
import type { ChangeOptions } from '../options.js';
import { type WriteResult, resultOf } from '../result.js';
import { begin, change } from './change.js';

const ACTION = 'delete from';

/** Each try looks at the fragments that are new to it, so the result is that of running last. */
export async function deleteWhere(
  context: WriterContext,
  where: Predicate,
  options: ChangeOptions,
): Promise<WriteResult> {
  const { table, places } = context;
  if (where === undefined)
    throw invalidArgument('writer.delete: expected a predicate. To delete every row, pass and().');
  const matches = new Matches(findRows);
  function matchesIn(snapshot: Snapshot): ReturnType<Matches['in']> {
    const filter = compileFilter(where, snapshot.schema.fields);
    checkReadable(snapshot.schema.fields.filter(({ name }) => filter.columns.has(name)));
    const fields = snapshot.fields.filter(({ name }) => filter.columns.has(name));
    return matches.in({
      places,
      scope: snapshot,
      fragments: snapshot.fragments,
      fields,
      filter,
      signal: options.signal,
    });
  }

  const first = await begin(table, ACTION, options);
  // Other commits need not wait for most of the work.
  await ifFound(matchesIn(first));
  return commitDeletion(context, first, matchesIn, options);
}

/** Deletes the rows that `find` gives for the version that a try builds on. The change began on `first`. */
export async function commitDeletion(
  context: WriterContext,
  first: Snapshot,
  find: RowsIn,
  options: ChangeOptions,
): Promise<WriteResult> {
  const { table } = context;
  const landed = new Landed(table, first.version);
  const deletions = new Deletions(context);
  let rowsDeleted = 0;
  const committing = change(table, ACTION, options, async (latest) => {
    deletions.beginDraft();
    await landed.check(latest);
    const { revisions, rows } = await deletions.add(latest, await find(latest, deletions));
    rowsDeleted = rows;
    return rows > 0 ? deleteRows(latest, revisions) : undefined;
  });
  const version = await settled(committing, (hasLanded) => deletions.settle(hasLanded));
  return resultOf(version, { rowsDeleted });
}
