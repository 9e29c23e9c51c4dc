// What a transaction does to a table, as plain data. It says nothing of the version that it will land on.
import type { RowSet } from '../binding/addon.js';
import type { WrittenFile } from '../fragments/fragment-writer.js';
import type { Predicate } from '../schema/predicate.js';
import type { Field } from '../schema/types.js';
import type { Base } from '../table/bases.js';
import type { FileVersion } from '../table/features.js';
import type { StoredField } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import type { VersionRead } from '../table/read-set.js';
import type { Snapshot } from '../table/snapshot.js';

export type Operation =
  | AddRows
  | { readonly kind: 'delete'; readonly rows: RowSelection }
  | Rewrite
  | { readonly kind: 'alterSchema'; readonly change: SchemaChange }
  | { readonly kind: 'addBases'; readonly bases: readonly Base[] }
  /** Bases that were removed before `expiry`, in epoch milliseconds, leave the manifest altogether. */
  | { readonly kind: 'removeUnusedBases'; readonly expiry: number }
  | { readonly kind: 'restore'; readonly source: Snapshot }
  /** Makes the first version of a table that has the files of `source`, whose root is `path`. */
  | { readonly kind: 'clone'; readonly source: Snapshot; readonly path: string }
  /** A delete of no rows whose transaction names every fragment that has a deletion file. */
  | { readonly kind: 'restateDeletions' }
  | Fence;

/** Adds finished data files. Each kind creates the table if it is missing. */
export interface AddRows {
  /** An upsert replaces the rows that have the same key, and an update those in `replaces`. */
  readonly kind: 'append' | 'create' | 'overwrite' | 'upsert' | 'update';
  /**
   * The files to add, in the order of their rows. There is at least one element, though it may have no files.
   */
  readonly writes: readonly PendingFiles[];
  readonly newBases: readonly Base[];
  /** The owner marks with which the names of the files in bases begin. */
  readonly ownerMarks: readonly string[];
  readonly replaces?: RowSelection;
  /** Whether to refuse rows that repeat a value of the primary key, as SQL does. */
  readonly enforcesKey?: boolean;
  /** For an overwrite whose rows come from the table itself, the version that they were read from. */
  readonly read?: VersionRead;
}

/** Data files that no version names yet. */
export interface PendingFiles {
  readonly files: readonly WrittenFile[];
  /** The schema that the files were written for. Writes with the same schema share one object. */
  readonly schema: PendingSchema;
}

/** The schema that some files were written for. */
export interface PendingSchema {
  readonly fields: readonly StoredField[];
  readonly metadata: Readonly<Record<string, string>> | undefined;
  readonly fileVersion: FileVersion;
  /** The version whose schema the rows are added to; `undefined` if they create or overwrite the table. */
  readonly base: Pick<Snapshot, 'version' | 'fields'> | undefined;
  /** The names of the key's columns among `fields`. */
  readonly key: readonly string[];
}

export type RowSelection =
  /** The rows that match in whichever version the transaction lands on. */
  | { readonly by: 'predicate'; readonly where: Predicate }
  /** These very rows of `snapshot`, by the ids of their fragments. They must not have changed since. */
  | { readonly by: 'address'; readonly snapshot: Snapshot; readonly rows: ReadonlyMap<number, RowSet> };

/** Replaces fragments of `snapshot` by copies of their live rows. */
export interface Rewrite {
  readonly kind: 'rewrite';
  readonly snapshot: Snapshot;
  readonly groups: readonly RewriteGroup[];
  readonly ownerMarks: readonly string[];
  /** Whether it may replace fragments that an index covers. */
  readonly includeIndexed: boolean;
}

export interface RewriteGroup {
  readonly fragments: readonly Fragment[];
  /** New files that hold the live rows of `fragments`, in order. */
  readonly files: readonly WrittenFile[];
}

/** A change of top-level columns. */
export type SchemaChange =
  | { readonly add: readonly Field[] }
  | { readonly drop: readonly string[] }
  | { readonly rename: string; readonly to: string };

/** Stops some writes from ever committing, so that a cleanup may delete their files. It changes no row. */
export interface Fence {
  readonly kind: 'fence';
  readonly writeIds: readonly string[];
  /**
   * The writes that earlier fences, up to `version`, stopped have no files left, apart from those in
   * `except`.
   */
  readonly finished: { readonly version: number; readonly except: ReadonlySet<string> };
}
