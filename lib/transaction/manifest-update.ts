// What one attempt changes in the latest version: an operation after rebasing, and before ids are given out.
import type { RowSet } from '../binding/addon.js';
import type { Fence } from '../table/commit-record.js';
import type { FileVersion } from '../table/features.js';
import type { StoredField } from '../table/fields.js';
import type {
  BasePath,
  Fragment,
  IndexMetadata,
  Manifest,
  Transaction,
} from '../table/generated/messages.js';

export interface FragmentUpdate {
  readonly fragment: Fragment.$Properties;
  /** All of the fragment's deleted rows, if it needs a new deletion file. At least one row must stay live. */
  readonly deleted?: RowSet;
  /** The fields that have new values in this fragment, parents included. Their indices stop covering it. */
  readonly replacedFields?: readonly number[];
  /** The rows that have new values. With stable row ids, they count as updated in this version. */
  readonly updatedRows?: RowSet;
  /** For a new fragment, where its rows come from. Without it, they are all new. */
  readonly origins?: RowOrigins;
  /** For a new fragment, an id that was reserved for it. Either all of an update's have one, or none. */
  readonly reservedId?: number;
}

/** Where the rows of a new fragment were stored before. With stable row ids, they keep their ids. */
export interface RowOrigins {
  /** The fragments that the rows come from, by id. */
  readonly fragments: ReadonlyMap<number, Fragment>;
  /** Gives two numbers for each physical row: its old offset, and its old fragment's id or {@link NEW_ROW}. */
  readonly addresses: () => Uint32Array;
  /** Whether the rows have new values, and have not only been copied. */
  readonly isUpdate: boolean;
}

/** In place of a fragment's id, marks a row that was not stored before. */
export const NEW_ROW = 2 ** 32 - 1;

/**
 * Maps fragments of the latest version to their new state under the same id, or to `undefined` if they are
 * removed.
 */
export type FragmentChanges = ReadonlyMap<Fragment, FragmentUpdate | undefined>;

/** Fragments that a rewrite removes, and the new ones that hold the same live rows. */
export interface Replacement {
  readonly before: readonly Fragment[];
  readonly after: readonly FragmentUpdate[];
}

/** Entries to add to the index section, and entries of the latest version to remove from it. */
export interface SegmentChanges {
  readonly added: readonly IndexMetadata.$Properties[];
  readonly removed: readonly IndexMetadata.$Properties[];
}

/** The changes that make the next manifest. Whatever is left out stays as it is in the latest version. */
export interface ManifestUpdate {
  /** The Lance operation that other clients' conflict checks will see. */
  readonly recordedAs:
    | 'append'
    | 'overwrite'
    | 'delete'
    | 'update'
    | 'rewrite'
    /** A rewrite that other clients see as an update which moves rows. */
    | 'backgroundRewrite'
    | 'reserveFragments'
    | 'createIndex'
    | 'merge'
    | 'project'
    | 'updateBases'
    | 'updateConfig'
    | Pick<Transaction.$Properties, 'restore' | 'clone'>;
  /** The version to begin from instead of the latest. For a clone, its number is that of the new version. */
  readonly start?: {
    readonly manifest: Manifest.$Properties;
    readonly indices: readonly IndexMetadata.$Properties[];
  };
  readonly changed?: FragmentChanges;
  /**
   * New fragments, which get their ids in this order. For an overwrite they are all that the table then has.
   */
  readonly added?: readonly FragmentUpdate[];
  /** For a rewrite, in place of `changed` and `added`. */
  readonly replacements?: readonly Replacement[];
  /** The number of fragment ids to take without adding a fragment. */
  readonly reservedIds?: number;
  readonly segments?: SegmentChanges;
  /** The new schema. An index on a field that it lacks is dropped. */
  readonly fields?: readonly StoredField[];
  /** For a merge or a project: other clients' appends that began under the old schema must start over. */
  readonly stopsStaleAppends?: boolean;
  /** For an overwrite: the schema's metadata and the file version. */
  readonly table?: {
    readonly metadata?: Readonly<Record<string, string>>;
    readonly fileVersion: FileVersion;
  };
  readonly bases?: readonly BasePath.$Properties[];
  /** Entries of the table's metadata to set, or with `undefined` to remove. */
  readonly metadata?: Readonly<Record<string, string | undefined>>;
  /** The owner marks of new files in bases, to be listed in the table's metadata. */
  readonly ownerMarks?: readonly string[];
  /** The commit record notes that this version names every fragment with a deletion file. */
  readonly restatesDeletions?: boolean;
  /** For a fence: the writes that must never commit. */
  readonly fencedWriteIds?: Fence['writeIds'];
}
