import { invalidArgument } from '../errors.js';
import type { Predicate } from '../schema/predicate.js';
import type { WriterContext } from '../transaction/context.js';
import type { RowSelection } from '../transaction/operation.js';
import type { ChangeOptions } from '../transaction/options.js';
import { onRecentHead, runTransaction, snapshotFor } from '../transaction/transaction.js';
import { caller, method, phrase } from '../wording.js';
import { type WriteResult, writeResultOf } from './result.js';

/** Deletes the rows that match in the version that the delete lands on. */
export async function deleteWhere(
  context: WriterContext,
  where: Predicate,
  options: ChangeOptions,
): Promise<WriteResult> {
  if (where === undefined)
    throw invalidArgument(phrase`${caller('writer.delete')}expected a predicate.`, {
      remedy: phrase`to delete every row, pass ${method('and', 'and()')}`,
    });
  return deleteRows(context, { by: 'predicate', where }, options);
}

export async function deleteRows(
  context: WriterContext,
  rows: RowSelection,
  options: ChangeOptions,
): Promise<WriteResult> {
  const snapshot = rows.by === 'address' ? rows.snapshot : await snapshotFor(context, 'delete', options);
  const request = rows.by === 'address' ? options : onRecentHead(context, options);
  return writeResultOf(await runTransaction(context, snapshot, request, () => ({ kind: 'delete', rows })));
}
