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
  /** All its deleted rows, if they need a new deletion file. Some rows must remain. */
  readonly deleted?: RowSet;
}

/** For some fragments of the latest version, what takes the place of each under the same id, if anything does. */
export type FragmentChanges = ReadonlyMap<Fragment, FragmentUpdate | undefined>;

/** Fragments that go, and the new ones with the same live rows. */
export interface Replacement {
  readonly before: readonly Fragment[];
  readonly after: readonly FragmentUpdate[];
}

/** Whatever is left out stays as it is. */
export interface ManifestUpdate {
  /** The Lance operation that other clients' conflict checks will see. */
  readonly recordedAs:
    | 'append'
    | 'overwrite'
    | 'delete'
    | 'update'
    | 'rewrite'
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
  /** They get new ids, in this order. For an overwrite they are all that the table then has. */
  readonly added?: readonly FragmentUpdate[];
  /** For a rewrite, in place of `changed` and `added`. */
  readonly replacements?: readonly Replacement[];
  /** Indices go with the fields that are no longer among these. */
  readonly fields?: readonly StoredField[];
  /** For a merge or a project: other clients' appends that began under the old schema must start over. */
  readonly stopsStaleAppends?: boolean;
  /** For an overwrite. */
  readonly table?: {
    readonly metadata?: Readonly<Record<string, string>>;
    readonly fileVersion: FileVersion;
  };
  readonly bases?: readonly BasePath.$Properties[];
  /** The marks of new files in bases, which the table's metadata then claims. */
  readonly ownerMarks?: readonly string[];
  readonly fencedWriteIds?: Fence['writeIds'];
}
