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
  readonly name: string;
  /** If this is the stored value already, nothing is written and the result has `duplicate`. */
  readonly value: string;
  /** The value that must be stored now, or null for none; else the write is a `CONFLICT`. */
  readonly after?: string | null;
}

/** How files become a version. */
export interface CommitOptions {
  /** Default `'append'`. All modes create a missing dataset. `'upsert'` replaces the rows that have the same key. */
  readonly mode?: 'append' | 'create' | 'overwrite' | 'upsert';
  /**
   * The columns that an upsert matches rows by; by default the dataset's primary key. A write that
   * creates or overwrites the dataset saves them as that.
   */
  readonly key?: string | readonly string[];
  /** Makes the write a `CONFLICT` if the latest version is another. 0 stands for no dataset. */
  readonly expectedVersion?: number;
  readonly checkpoint?: Checkpoint;
  /** Saved with the version. */
  readonly message?: string;
  /** Ignored once the commit is under way. */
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
