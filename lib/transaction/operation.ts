// What a transaction does to a table, as plain data. It says nothing of the version that it will land on.
import type { RowSet } from '../binding/addon.js';
import type { WrittenFile } from '../fragments/fragment-writer.js';
import type { FieldChain } from '../indices/column.js';
import type { Definition } from '../indices/definition.js';
import type { SegmentFile } from '../indices/segment-writer.js';
import type { MergeRules } from '../ingest/merge-options.js';
import type { Predicate } from '../schema/predicate.js';
import type { DataType, Field } from '../schema/types.js';
import type { Base, BaseRemoval } from '../table/bases.js';
import type { StoredField } from '../table/fields.js';
import type { Fragment } from '../table/generated/messages.js';
import type { PendingSchema } from '../table/pending-schema.js';
import type { VersionRead } from '../table/read-set.js';
import type { Snapshot } from '../table/snapshot.js';
import type { TargetBases } from '../table/target-bases.js';
import type { RowMoves } from './row-moves.js';

export type Operation =
  | AddRows
  | { readonly kind: 'delete'; readonly rows: RowSelection }
  | Rewrite
  | { readonly kind: 'alterSchema'; readonly change: SchemaChange }
  | Fill
  /** Takes fragment ids, so that index segments can be built for fragments before they are committed. */
  | { readonly kind: 'reserveFragments'; readonly count: number }
  | { readonly kind: 'addSegments'; readonly segments: readonly NewSegment[] }
  /** Records segments, by their ids, as a change of their indices, after they have landed with a rewrite. */
  | { readonly kind: 'restateSegments'; readonly ids: readonly string[] }
  | DropIndex
  /** Sets entries of the table's metadata, or with null removes them. */
  | { readonly kind: 'setMetadata'; readonly entries: Readonly<Record<string, string | null>> }
  | { readonly kind: 'addBases'; readonly bases: readonly Base[] }
  /** Bases that were removed before `expiry`, in epoch milliseconds, leave the manifest altogether. */
  | { readonly kind: 'removeUnusedBases'; readonly removal: BaseRemoval }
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

export type RowSelection =
  /** The rows that match in whichever version the transaction lands on. */
  { readonly by: 'predicate'; readonly where: Predicate } | AddressedRows;

/** These very rows of `snapshot`, by the ids of their fragments. They must not have changed since. */
export interface AddressedRows {
  readonly by: 'address';
  readonly snapshot: Snapshot;
  readonly rows: ReadonlyMap<number, RowSet>;
  /** For an update of a table with stable row ids: the `RowOrigins.addresses` of all the rows that it adds. */
  readonly origins?: Uint32Array;
}

/** Replaces fragments of `snapshot` by copies of their live rows. */
export interface Rewrite {
  readonly kind: 'rewrite';
  readonly snapshot: Snapshot;
  readonly groups: readonly RewriteGroup[];
  readonly ownerMarks: readonly string[];
  /** Whether it may replace fragments that an index covers which is not among `keptIndices`. */
  readonly includeIndexed: boolean;
  /** The names of the indices that we maintain. If there are any, each group has reserved ids. */
  readonly keptIndices: readonly string[];
  /** Segments of those indices that cover the copies. */
  readonly segments: readonly NewSegment[];
  /** Whether it runs beside a busy writer, so often that it must not make other clients' index builds fail. */
  readonly isBackground: boolean;
}

export interface RewriteGroup {
  readonly fragments: readonly Fragment[];
  /** New files that hold the live rows of `fragments`, in order. */
  readonly files: readonly WrittenFile[];
  /** The reserved id of the first file's fragment. The others follow it. */
  readonly firstId?: number;
}

/** A finished index segment that no version names yet. */
export interface NewSegment {
  readonly id: string;
  /** The name of its index. */
  readonly name: string;
  /** The version from which it was built. */
  readonly snapshot: Snapshot;
  readonly chain: FieldChain;
  /** The fragments whose live rows it holds. */
  readonly fragments: readonly Fragment.$Properties[];
  readonly definition: Definition;
  /**
   * What the index must be for the segment to apply: of this definition, absent, or anything. Unless it is the segment's own
   * `definition`, the segment replaces the whole index.
   */
  readonly follows: Definition | 'none' | 'any';
  readonly files: readonly SegmentFile[];
}

export interface DropIndex {
  readonly kind: 'dropIndex';
  readonly name: string;
  readonly ifExists: boolean;
}

/** A column's name, or the names that lead to a nested field. In a single name, dots separate those. */
export type FieldPath = string | readonly string[];

/** A change of columns or of their nested fields. */
export type SchemaChange =
  | { readonly add: readonly Field[]; readonly ifMissing?: boolean }
  | { readonly drop: readonly FieldPath[] }
  | { readonly alter: FieldPath; readonly to: ColumnChange; readonly methodName: string };

/** What `alterColumn` changes. Whatever is left out stays as it is. */
export interface ColumnChange {
  /** The type to cast the values to. A value that the cast would change fails the call. */
  readonly type?: DataType | undefined;
  /** Whether the column may hold nulls. With false, a null in it fails the call. */
  readonly nullable?: boolean | undefined;
  /** The new name. */
  readonly name?: string | undefined;
}

/** Stores computed values in rows that exist. It skips a row that is gone, is no longer wanted, or has other inputs. */
export interface Fill {
  readonly kind: 'fill';
  /** The version from which the inputs were read. */
  readonly snapshot: Snapshot;
  readonly outputs: readonly StoredField[];
  readonly inputs: readonly StoredField[];
  /** What a row must still meet to take its values. */
  readonly where: Predicate | undefined;
  readonly values: readonly FilledRows[];
  readonly target: TargetBases;
  /** For an update, all the rows of `values`. If any has changed, nothing is stored and the commit is a `StaleRead`. */
  readonly required?: AddressedRows;
  /** Finds the rows again that compactions have moved since `snapshot`. */
  readonly moves: RowMoves;
}

/** Values for some rows of a fragment. They are consecutive rows of `file`, from `firstRow` on. */
export interface FilledRows {
  readonly fragment: Fragment;
  readonly rows: RowSet;
  readonly file: WrittenFile;
  readonly firstRow: number;
}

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
