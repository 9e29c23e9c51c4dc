// The options that say how a change becomes a version.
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
  readonly after?: string | null;
}

/** The options that say how written rows are committed. */
export interface CommitOptions {
  /**
   * How the rows join the dataset. `'create'` fails with `ALREADY_EXISTS` if there is one, `'overwrite'`
   * replaces all rows and the schema, and `'upsert'` replaces the rows that have the same key. Every mode
   * creates a missing dataset. Default `'append'`.
   */
  readonly mode?: 'append' | 'create' | 'overwrite' | 'upsert';
  /**
   * The columns that an upsert matches rows by. Default: the dataset's primary key. A write that creates or
   * overwrites the dataset saves them as its primary key.
   */
  readonly key?: string | readonly string[];
  /** Fails the commit with `CONFLICT` unless this is the latest version. 0 stands for no dataset. */
  readonly expectedVersion?: number;
  /** A value to save in the same commit, which makes it safe to repeat the write. */
  readonly checkpoint?: Checkpoint;
  /** A commit message, which is saved with the version and shown by `versions()`. */
  readonly message?: string;
  /**
   * Aborts the operation, which then rejects with the signal's reason. It is ignored once the commit is under
   * way.
   */
  readonly signal?: AbortSignal;
}

/** The options of an operation that changes a dataset without a source. */
export type ChangeOptions = Pick<CommitOptions, 'expectedVersion' | 'message' | 'signal'>;

export const changeRules: Rules<ChangeOptions> = {
  expectedVersion: aWholeNumber(0),
  message: aString,
  signal: aSignal,
};

export const commitRules: Rules<CommitOptions> = {
  ...changeRules,
  mode: oneOf('append', 'create', 'overwrite', 'upsert'),
  key: {
    expected: "a column's name, or an array of distinct ones",
    accepts: (key) => aString.accepts(key) || (areDistinctStrings(key) && key.length > 0),
  },
  checkpoint: anObject,
};

const checkpointRules: Rules<Checkpoint> = {
  name: aName,
  value: aString,
  after: { expected: 'a string or null', accepts: (after) => after === null || aString.accepts(after) },
};

export function checkCheckpoint(given: Checkpoint): Checkpoint {
  return checkRequired('checkpoint', given, checkpointRules, ['name', 'value']);
}
