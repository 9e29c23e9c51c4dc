// What SQL needs of a catalog's storage. directory.ts and rest.ts implement it.
import { LanceError, show } from '../../errors.js';
import type { OpenTable } from '../../table/index.js';

/** The path of a namespace from the root. For a table or a view, its name follows as the last element. */
export type Id = readonly string[];

/** A table whose location is known. No version need exist there. */
export interface LocatedTable {
  readonly open: OpenTable;
  /**
   * Throws if the namespace manages the table's versions itself, so that we must not commit to its storage.
   */
  readonly checkWritable: () => void;
}

/** A tree of Lance namespaces and their tables. */
export interface Namespaces {
  /** The catalog's location, for messages. */
  readonly uri: string;
  /** Where the table is or would be. Undefined if the namespace has no location for that id. */
  locate(table: Id, signal: AbortSignal): Promise<LocatedTable | undefined>;
  /** The names of a namespace's tables, or undefined if there is no such namespace. */
  tablesIn(namespace: Id, signal: AbortSignal): Promise<string[] | undefined>;
  /** The names of the namespaces directly below this one. */
  childrenOf(namespace: Id, signal: AbortSignal): Promise<string[]>;
  /** Creates a table, whose first version `write` commits. If that fails, no table appears. */
  createTable<T>(table: Id, write: (open: OpenTable) => Promise<T>, signal: AbortSignal): Promise<T>;
  dropTable(table: Id, signal: AbortSignal): Promise<void>;
  /** Creates a namespace. Gives false if it exists already. */
  createNamespace(namespace: Id, signal: AbortSignal): Promise<boolean>;
  /** Drops a namespace, and refuses one that is not empty. Gives false if it does not exist. */
  dropNamespace(namespace: Id, signal: AbortSignal): Promise<boolean>;
}

/** The table in the root that holds the views. SQL cannot name it. */
export const VIEWS = '_lancewright_views';

export function labelOf(id: Id): string {
  return id.join('.');
}

export function alreadyExists(what: string, id: Id): LanceError {
  return new LanceError('ALREADY_EXISTS', `There is a ${what} ${show(labelOf(id))} already.`);
}

export function noSchema(namespace: Id): LanceError {
  return new LanceError('NOT_FOUND', `There is no schema ${show(labelOf(namespace))}.`, {
    remedy: 'make it with CREATE SCHEMA',
  });
}

export function notEmpty(namespace: Id): LanceError {
  return new LanceError('CONFLICT', `The schema ${show(labelOf(namespace))} is not empty.`, {
    remedy: 'drop what it holds first',
  });
}
