// The options that say what a write does to the rows that the dataset has.
import { invalidArgument } from '../errors.js';
import { type Rules, aName, anObject, oneOf } from '../options.js';
import type { Predicate, Where } from '../schema/predicate.js';
import type { Schema } from '../schema/types.js';
import { option, phrase } from '../wording.js';

/** How a write's rows join a dataset. */
export type WriteMode = 'append' | 'create' | 'overwrite' | 'upsert' | 'replace';

/** The options of an upsert. */
export interface UpsertOptions<Column extends string = string> {
  /**
   * What a row does to the stored row of its key. `'replace'` replaces it whole, so a key that the row lacks
   * becomes null. `'patch'` keeps the stored value for such a key. `'keep'` leaves the stored row as it is.
   *
   * By default it replaces, but never erases a column that the row does not speak of: with a declared `schema` the
   * dataset's other columns are kept, and without one such a row fails the write with `SCHEMA_MISMATCH`.
   */
  readonly onMatch?: 'replace' | 'patch' | 'keep' | undefined;
  /**
   * A column, such as a version or a log position. A row takes effect only if its value there is greater than the
   * stored row's, and the rows of one write apply in that order.
   */
  readonly orderBy?: Column | undefined;
  /**
   * Rows that match are deletes of their key, and need only the key and `orderBy`. A column that only this
   * predicate names, and that the dataset lacks, is not stored.
   */
  readonly deleteWhen?: Predicate | undefined;
}

/** The options that say which stored rows a write changes. */
export interface MergeOptions<Column extends string = string> extends UpsertOptions<Column> {
  /**
   * With `mode: 'replace'`, the stored rows to delete in place of those with a `key`. A source row that does not
   * match is a bad row.
   */
  readonly where?: Where<Column> | undefined;
}

/** An upsert's options, with what its writer's schema makes of them. */
export interface MergeRules extends Omit<UpsertOptions, 'onMatch'> {
  /**
   * The last two stand for no `onMatch`. If a row lacks a column, `'keepMissing'` keeps the stored value, and
   * `'refuseMissing'` fails unless that is null.
   */
  readonly onMatch: 'replace' | 'patch' | 'keep' | 'keepMissing' | 'refuseMissing';
  /** The columns of a declared schema, which every row speaks of unless it is a patch. */
  readonly declared?: readonly string[];
}

type Given = MergeOptions & { readonly mode?: WriteMode; readonly key?: string | readonly string[] };

export const upsertRules: Rules<UpsertOptions> = {
  onMatch: oneOf('replace', 'patch', 'keep'),
  orderBy: aName,
  deleteWhen: { ...anObject, expected: 'a predicate' },
};

export const mergeRules: Rules<MergeOptions> = { ...upsertRules, where: upsertRules.deleteWhen };

/** Throws `INVALID_ARGUMENT` for options that do not go with the mode, or with each other. */
export function checkMergeOptions({ mode, key, ...options }: Given): void {
  for (const name of ['onMatch', 'orderBy', 'deleteWhen', 'where'] as const) {
    const needed = name === 'where' ? 'replace' : 'upsert';
    if (options[name] !== undefined && mode !== needed)
      throw invalidArgument(phrase`${option(name)} is given without ${option('mode', { value: needed })}.`);
  }
  const names = key === undefined ? undefined : [key].flat();
  if (mode === 'replace' && (names === undefined) === (options.where === undefined)) {
    const choices = phrase`either ${option('key')} or ${option('where')}`;
    throw invalidArgument(
      phrase`${option('mode', { value: 'replace' })} needs ${choices}, to say which rows go.`,
    );
  }
  if (names?.length === 0 && mode !== 'overwrite')
    throw invalidArgument(
      phrase`${option('key')} is empty, which only an overwrite takes, to remove the primary key.`,
    );
  if (names?.includes(options.orderBy!))
    throw invalidArgument(
      phrase`${option('orderBy')} names a column of ${option('key')}, which is the same in all rows of a key.`,
    );
}

/** The rules of an upsert; `undefined` for any other mode. */
export function mergeRulesOf(
  { mode, onMatch, orderBy, deleteWhen }: Given,
  schema: Schema | undefined,
): MergeRules | undefined {
  if (mode !== 'upsert') return undefined;
  const declared = onMatch ? undefined : schema?.fields.map(({ name }) => name);
  return { onMatch: onMatch ?? (declared ? 'keepMissing' : 'refuseMissing'), orderBy, deleteWhen, declared };
}

/**
 * The options as text that is equal for equal options, so that what was written under some is never committed
 * under others. It is `'{}'` if there are none.
 */
export function mergeOptionsText({ onMatch, orderBy, deleteWhen, where }: MergeOptions): string {
  const spelt = (_: string, value: unknown): unknown =>
    typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)) ? `${value}n` : value;
  return JSON.stringify({ onMatch, orderBy, deleteWhen, where }, spelt);
}
