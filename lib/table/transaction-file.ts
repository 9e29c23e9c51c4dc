// Reads the transaction that made a version.
import { ifFound } from '../storage/object-store.js';
import { Transaction } from './generated/messages.js';
import { TRANSACTIONS } from './layout.js';
import { decode } from './messages.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';

export const MESSAGE_PROPERTY = '__lance_commit_message';

/** Lance's name for an operation; `'unknown'` for one that is newer than this package. */
export type OperationName = NonNullable<Transaction['operation']> | 'unknown';

/**
 * The transaction that made a version; `undefined` if its writer left none. A background merge of ours, which other
 * clients see as an update, is given as the rewrite that it is.
 */
export async function transactionOf(table: Table, snapshot: Snapshot): Promise<Transaction | undefined> {
  const { transactionFile } = snapshot.manifest;
  const bytes =
    snapshot.transaction ??
    (transactionFile ? await ifFound(table.store.get(TRANSACTIONS + transactionFile)) : undefined);
  const transaction = bytes && snapshot.decoding(() => decode(Transaction, bytes));
  if (!transaction?.backgroundRewrite) return transaction;
  const { update: _, backgroundRewrite: rewrite, ...rest } = transaction;
  return new Transaction({ ...rest, rewrite });
}

/** The operation that made a version; `undefined` if its writer left no transaction. */
export async function operationOf(table: Table, snapshot: Snapshot): Promise<OperationName | undefined> {
  const transaction = await transactionOf(table, snapshot);
  return transaction && (transaction.operation ?? 'unknown');
}
