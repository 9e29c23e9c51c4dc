// What a transaction does to a table, as plain data. It says nothing of the version that it will land on.
import type { RowSet } from '../binding/addon.js';
import type { WrittenFile } from '../fragments/fragment-writer.js';
import type { MergeRules } from '../ingest/merge-options.js';
import type { Predicate } from '../schema/predicate.js';
import type { Field } from '../schema/types.js';
import type { Base } from '../table/bases.js';
import type { Fragment } from '../table/generated/messages.js';
import type { PendingSchema } from '../table/pending-schema.js';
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
  /**
   * An upsert merges its rows by key, following `rules`. A replace deletes the rows in `replaces`, or else all
   * that have one of its keys. An update deletes those in `replaces`, and needs the table to exist.
   */
  readonly kind: 'append' | 'create' | 'overwrite' | 'upsert' | 'replace' | 'update';
  /**
   * The files to add, in the order of their rows. There is at least one element, though it may have no files.
   */
  readonly writes: readonly PendingFiles[];
  readonly newBases: readonly Base[];
  /** The owner marks with which the names of the files in bases begin. */
  readonly ownerMarks: readonly string[];
  readonly rules?: MergeRules;
  readonly replaces?: RowSelection;
  /** For an overwrite without a key: whether the table keeps its primary key, or loses any. Default: neither. */
  readonly primaryKey?: 'keep' | 'remove';
  /** For an overwrite whose rows come from the table itself, the version that they were read from. */
  readonly read?: VersionRead;
}

/** Data files that no version names yet. */
export interface PendingFiles {
  readonly files: readonly WrittenFile[];
  /** The schema that the files were written for. Writes with the same schema share one object. */
  readonly schema: PendingSchema;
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
