import { LanceError } from '../errors.js';
import { ifFound } from '../storage/object-store.js';
import { Transaction } from './generated/messages.js';
import { decode } from './messages.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';

export const TRANSACTIONS = '_transactions/';

const PARALLEL_READS = 8;

/** The transaction that made a version; `undefined` if its writer left none. */
export async function transactionOf(table: Table, snapshot: Snapshot): Promise<Transaction | undefined> {
  const { transactionFile } = snapshot.manifest;
  const bytes =
    snapshot.transaction ??
    (transactionFile ? await ifFound(table.store.get(TRANSACTIONS + transactionFile)) : undefined);
  return bytes && snapshot.decoding(() => decode(Transaction, bytes));
}

/**
 * Refuses to append rows that were meant for version `read` if the dataset has since been replaced.
 * Changes of the schema are judged by comparing fields, which also covers cleaned-up versions.
 */
export async function checkAppendable(table: Table, read: number, latest: Snapshot): Promise<void> {
  async function check(version: number): Promise<void> {
    const snapshot = version === latest.version ? latest : await ifFound(table.read(version, latest.naming));
    const transaction = snapshot && (await transactionOf(table, snapshot));
    if (!transaction) return;
    const { operation } = transaction;
    if (operation !== undefined && operation !== 'overwrite' && operation !== 'restore') return;
    const what =
      operation === undefined
        ? 'an operation that lancewright does not know'
        : `${operation === 'restore' ? 'a' : 'an'} ${operation}`;
    throw new LanceError(
      'CONFLICT',
      `Version ${version} of ${table.store.uri} was made during this write, by ${what}. Nothing was committed; write the rows again if they still belong there.`,
    );
  }

  for (let first = read + 1; first <= latest.version; first += PARALLEL_READS) {
    const count = Math.min(PARALLEL_READS, latest.version - first + 1);
    await Promise.all(Array.from({ length: count }, (_, index) => check(first + index)));
  }
}
