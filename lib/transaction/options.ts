// The options that say how a change becomes a version.
import { type MergeOptions, type WriteMode, mergeRules } from '../ingest/merge-options.js';
import {
  type Rules,
  aName,
  aSignal,
  aString,
  aWholeNumber,
  anObject,
  areDistinctStrings,
  checkRequired,
  oneOf,
} from '../options.js';

/** A value saved in the same commit as the rows, for loading each part of a source exactly once. */
export interface Checkpoint {
  /** The checkpoint's name, such as that of a queue's partition. A dataset holds one value for each name. */
  readonly name: string;
  /**
   * The value to save. If it is the stored value already, nothing is written and the result has `duplicate`.
   */
  readonly value: string;
  /**
   * The value that must be stored now, or null for none; else the write is a `CONFLICT`. By default any value
   * may be.
   */
  readonly after?: string | null | undefined;
}

/** The options that say how written rows are committed. */
export interface CommitOptions<Column extends string = string> extends MergeOptions<Column> {
  /**
   * How the rows join the dataset. `'create'` fails with `ALREADY_EXISTS` if there is one, `'overwrite'`
   * replaces all rows and the schema, `'upsert'` updates the row of each key or inserts it, and `'replace'`
   * deletes all rows with one of the source's keys, or those in `where`, and adds the source's. Every mode
   * creates a missing dataset. Default `'append'`.
   */
  readonly mode?: WriteMode | undefined;
  /**
   * The columns by which `'upsert'` and `'replace'` match rows. An upsert's default is the dataset's primary key.
   * A write that creates or overwrites the dataset saves them as its primary key, unless its mode is `'replace'`.
   * An overwrite keeps the primary key if it has those columns; `[]` removes it.
   */
  readonly key?: Column | readonly Column[] | undefined;
  /** Fails the commit with `CONFLICT` unless this is the latest version. 0 stands for no dataset. */
  readonly expectedVersion?: number | undefined;
  /** A value to save in the same commit, which makes it safe to repeat the write. */
  readonly checkpoint?: Checkpoint | undefined;
  /** A commit message, which is saved with the version and shown by `versions()`. */
  readonly message?: string | undefined;
  /**
   * Aborts the operation, which then rejects with the signal's reason. It is ignored once the commit is under
   * way.
   */
  readonly signal?: AbortSignal | undefined;
}

/** The options of an operation that changes a dataset without a source. */
export type ChangeOptions = Pick<CommitOptions, 'expectedVersion' | 'checkpoint' | 'message' | 'signal'>;

export const changeRules: Rules<ChangeOptions> = {
  expectedVersion: aWholeNumber(0),
  checkpoint: {
    ...anObject,
    accepts: (given) => anObject.accepts(given) && !!checkCheckpoint(given as Checkpoint),
  },
  message: aString,
  signal: aSignal,
};

export const commitRules: Rules<CommitOptions> = {
  ...changeRules,
  ...mergeRules,
  mode: oneOf('append', 'create', 'overwrite', 'upsert', 'replace'),
  key: {
    expected: "a column's name, or an array of distinct ones",
    accepts: (key) => aString.accepts(key) || areDistinctStrings(key),
  },
};

const checkpointRules: Rules<Checkpoint> = {
  name: aName,
  value: aString,
  after: { expected: 'a string or null', accepts: (after) => after === null || aString.accepts(after) },
};

export function checkCheckpoint(given: Checkpoint): Checkpoint {
  return checkRequired('checkpoint', given, checkpointRules, ['name', 'value']);
}
