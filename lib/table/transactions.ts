import { ifFound } from '../storage/object-store.js';
import { Transaction } from './generated/messages.js';
import { decode, encode } from './messages.js';
import { probe } from './publish.js';
import type { Snapshot } from './snapshot.js';
import type { Table } from './table.js';

export const TRANSACTIONS = '_transactions/';
export const MESSAGE_PROPERTY = '__lance_commit_message';

export interface TransactionFile {
  readonly name: string;
  readonly bytes: Uint8Array;
  /** A manifest names it, or may. */
  isUsed: boolean;
}

/** The transaction files of one commit's tries. Older readers need one, though the manifest holds it too. */
export class TransactionFiles {
  readonly #table: Table;
  readonly #message: string | undefined;
  readonly #files: TransactionFile[] = [];
  #lastAppend: { operation: Uint8Array; file: TransactionFile } | undefined;

  constructor(table: Table, message: string | undefined) {
    this.#table = table;
    this.#message = message;
  }

  get hasAny(): boolean {
    return this.#files.length > 0;
  }

  /** An append that is the same as on the last try keeps its file, which makes the next try quicker. */
  async put(
    { transaction }: { transaction: Transaction.$Properties },
    read: Snapshot | undefined,
  ): Promise<TransactionFile> {
    const operation = transaction.append && encode(Transaction, transaction);
    const last = this.#lastAppend;
    if (operation && last && Buffer.compare(operation, last.operation) === 0) return last.file;

    const { store, environment } = this.#table;
    const [readVersion, uuid] = [read?.version ?? 0, environment.uuid()];
    const properties = this.#message === undefined ? undefined : { [MESSAGE_PROPERTY]: this.#message };
    const bytes = encode(Transaction, { ...transaction, readVersion, uuid, properties });
    const file = { name: `${readVersion}-${uuid}.txn`, bytes, isUsed: false };
    this.#files.push(file);
    await store.put(TRANSACTIONS + file.name, bytes);
    await probe(this.#table, TRANSACTIONS + file.name, bytes);
    this.#lastAppend = operation ? { operation, file } : undefined;
    return file;
  }

  async discardUnused(): Promise<void> {
    const keys = this.#files.filter(({ isUsed }) => !isUsed).map(({ name }) => TRANSACTIONS + name);
    if (keys.length > 0) await this.#table.store.delete(keys).catch(() => {});
  }
}

/** The transaction that made a version; `undefined` if its writer left none. */
export async function transactionOf(table: Table, snapshot: Snapshot): Promise<Transaction | undefined> {
  const { transactionFile } = snapshot.manifest;
  const bytes =
    snapshot.transaction ??
    (transactionFile ? await ifFound(table.store.get(TRANSACTIONS + transactionFile)) : undefined);
  return bytes && snapshot.decoding(() => decode(Transaction, bytes));
}
