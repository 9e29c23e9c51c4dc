// How the columns in which a merge writes its source differ from those that the dataset gets.
import type { KeyListRules } from '../columns/key-lists.js';
import { columnsNamedBy } from '../fragments/filter.js';
import { type Predicate, and, isNull, not, or } from '../schema/predicate.js';
import { type Field, withNullable } from '../schema/types.js';
import type { MergeRules } from './merge-options.js';
import { RowCheck } from './row-check.js';

/**
 * The source of an upsert is first written to files of its own. Those may have columns that only `deleteWhen`
 * reads, and nulls in required columns, since a delete or a patch need not have every value.
 */
export class MergeColumns {
  /** The columns that `deleteWhen` reads, and that are not stored. */
  readonly transient: ReadonlySet<string>;
  /** The required columns that are nullable in the source's files. */
  readonly relaxed = new Set<string>();
  /** `undefined` if it does not matter which keys a row has. */
  readonly keyLists: KeyListRules | undefined;
  readonly #rules: MergeRules;
  #check: { relaxed: number; check: RowCheck } | undefined;

  /** `known` are the columns of the dataset, or else those of the declared schema. */
  constructor(rules: MergeRules, known: readonly Field[], key: readonly string[]) {
    const { onMatch, orderBy, deleteWhen, declared = [] } = rules;
    const stored = new Set([...known.map(({ name }) => name), ...key, orderBy]);
    this.#rules = rules;
    this.transient = new Set([...columnsNamedBy(deleteWhen)].filter((name) => !stored.has(name)));
    // Without a list, a row seems to have every column, even one that only later rows add. That matters only if
    // those rows can apply before it.
    const isForAll = onMatch === 'patch' || (onMatch === 'refuseMissing' && orderBy !== undefined);
    if (onMatch !== 'replace' && onMatch !== 'keep')
      this.keyLists = { isForAll, implied: declared, ignored: this.transient };
  }

  /** `columns` with those made nullable that a source row may lack. Gives the same array if there are none. */
  relax(columns: readonly Field[], alwaysRequired: readonly string[]): readonly Field[] {
    const isRelaxed = ({ name, type }: Field): boolean =>
      !type.nullable &&
      !alwaysRequired.includes(name) &&
      (this.#rules.deleteWhen !== undefined || this.keepsStored(name));
    if (!columns.some(isRelaxed)) return columns;
    for (const { name } of columns.filter(isRelaxed)) if (!this.transient.has(name)) this.relaxed.add(name);
    return columns.map((column) =>
      isRelaxed(column) ? { ...column, type: withNullable(column.type, true) } : column,
    );
  }

  /** Whether a row that lacks this column leaves the stored value as it is. */
  keepsStored(name: string): boolean {
    const { onMatch, declared } = this.#rules;
    return onMatch === 'patch' || (onMatch === 'keepMissing' && declared?.includes(name) === false);
  }

  /** The relaxed columns that every row but a delete must have. */
  get neededUnlessDeleting(): string[] {
    return [...this.relaxed].filter((name) => !this.keepsStored(name));
  }

  /** Refuses the rows that are no deletes, but lack a value that they need. `undefined` without `deleteWhen`. */
  get check(): RowCheck | undefined {
    const { deleteWhen } = this.#rules;
    if (!deleteWhen || this.#check?.relaxed === this.relaxed.size) return this.#check?.check;
    const isWhole: Predicate = and(...this.neededUnlessDeleting.map((name) => not(isNull(name))));
    const check = new RowCheck(or(deleteWhen, isWhole), 'deleteWhen', this.transient);
    return (this.#check = { relaxed: this.relaxed.size, check }).check;
  }
}
