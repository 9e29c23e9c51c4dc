import { LanceError, show } from '../../errors.js';
import type { OpenTable } from '../../table/open.js';

/** The levels of a namespace, and for a table its name after them. */
export type Id = readonly string[];

export interface Located {
  readonly open: OpenTable;
  /** Throws if commits must not go straight to its storage. */
  readonly checkWritable: () => void;
}

/** A tree of Lance namespaces and their tables. */
export interface Namespaces {
  /** Names it in messages. */
  readonly uri: string;
  /** Where a table would be. There may be no version there. */
  locate(table: Id, signal: AbortSignal): Promise<Located | undefined>;
  /** None if there is no such namespace. */
  tablesIn(namespace: Id, signal: AbortSignal): Promise<string[] | undefined>;
  childrenOf(namespace: Id, signal: AbortSignal): Promise<string[]>;
  /** `write` makes the first version. The table appears with that, or not at all. */
  createTable<T>(table: Id, write: (open: OpenTable) => Promise<T>, signal: AbortSignal): Promise<T>;
  dropTable(table: Id, signal: AbortSignal): Promise<void>;
  /** False if it exists. */
  createNamespace(namespace: Id, signal: AbortSignal): Promise<boolean>;
  /** False if it does not. One that holds anything is refused. */
  dropNamespace(namespace: Id, signal: AbortSignal): Promise<boolean>;
}

/** The table in the root that holds the views. SQL cannot name it. */
export const VIEWS = '_lancewright_views';

export function labelOf(id: Id): string {
  return id.join('.');
}

export function taken(what: string, id: Id): LanceError {
  return new LanceError('ALREADY_EXISTS', `There is a ${what} ${show(labelOf(id))} already.`);
}

export function noSchema(namespace: Id): LanceError {
  return new LanceError(
    'NOT_FOUND',
    `There is no schema ${show(labelOf(namespace))}. Make it with CREATE SCHEMA.`,
  );
}

export function notEmpty(namespace: Id): LanceError {
  return new LanceError(
    'CONFLICT',
    `The schema ${show(labelOf(namespace))} is not empty. Drop what it holds first.`,
  );
}
