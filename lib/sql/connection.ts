import type { DecodeOptions } from '../columns/index.js';
import { LanceError } from '../errors.js';
import type { StorageOptions } from '../storage/index.js';
import type { Catalog } from './catalog/catalog.js';
import type { View } from './catalog/views.js';
import type { FileRoots } from './file-roots.js';
import type { SqlFunction } from './functions.js';
import type { Relation } from './tables/relation.js';

/** What all statements of one database share. */
export interface Connection {
  readonly catalog: Catalog;
  /**
   * The tables that only this connection has: registered sources and sinks, external tables and temporary
   * views. They lie in the root schema, and hide the catalog's tables of the same name.
   */
  readonly temporaryTables: Map<string, TemporaryTable>;
  /** The registered functions, by their names in lower case. */
  readonly functions: Map<string, SqlFunction>;
  readonly storage: StorageOptions;
  readonly decoding: DecodeOptions;
  readonly limits: object;
  readonly readOnly: boolean;
  readonly fileRoots: FileRoots;
}

/**
 * A table or a view that only one connection has. `open` is called once for each statement that names the
 * table.
 */
export type TemporaryTable =
  | { readonly open: (signal: AbortSignal) => Relation | Promise<Relation> }
  | { readonly view: View };

export function checkWritable({ readOnly }: Connection, verb: string): void {
  if (readOnly)
    throw new LanceError('INVALID_ARGUMENT', `The connection is read-only, so it refuses ${verb}.`);
}
