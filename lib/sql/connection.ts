import type { DecodeOptions } from '../columns/decode.js';
import { LanceError } from '../errors.js';
import type { StorageOptions } from '../storage/options.js';
import type { Catalog } from './catalog/catalog.js';
import type { View } from './catalog/views.js';
import type { SqlFunction } from './functions.js';
import type { Relation } from './tables/relation.js';

/** What all statements of one database share. */
export interface Connection {
  readonly catalog: Catalog;
  /** What only this connection has. Its names lie in the root, and hide those of the catalog. */
  readonly own: Map<string, OwnTable>;
  /** By their names in lower case. */
  readonly functions: Map<string, SqlFunction>;
  readonly storage: StorageOptions;
  readonly decoding: DecodeOptions;
  readonly limits: object;
  readonly readOnly: boolean;
}

/** A table is opened once for each statement that names it. */
export type OwnTable =
  | { readonly open: (signal: AbortSignal) => Relation | Promise<Relation> }
  | { readonly view: View };

export function checkWritable({ readOnly }: Connection, verb: string): void {
  if (readOnly)
    throw new LanceError('INVALID_ARGUMENT', `The connection is read-only, so it refuses ${verb}.`);
}
