import type { Batch, Query } from '../binding/addon.js';
import { native } from '../binding/load.js';
import { compileFilter } from '../fragments/filter.js';
import { queryOfColumns } from '../fragments/scan.js';
import type { Predicate } from '../schema/predicate.js';
import { type Field, NULL_TYPE } from '../schema/types.js';

/** Tests the rows of a source against a predicate, before they are written. */
export class RowCheck {
  readonly #predicate: Predicate;
  readonly #optionName: string;
  readonly #optional: readonly string[];
  #compiled: { columns: readonly Field[]; query: Query } | undefined;

  /** The columns in `optional` count as null until the source has shown them. */
  constructor(predicate: Predicate, optionName: string, optional: Iterable<string> = []) {
    this.#predicate = predicate;
    this.#optionName = optionName;
    this.#optional = [...optional];
  }

  /** Throws `INVALID_ARGUMENT` unless the predicate fits `columns`. */
  queryFor(columns: readonly Field[]): Query {
    if (this.#compiled?.columns === columns) return this.#compiled.query;
    const unseen = this.#optional.filter((name) => !columns.some((column) => column.name === name));
    const all = [...columns, ...unseen.map((name) => ({ name, type: NULL_TYPE }))];
    const filter = compileFilter(this.#predicate, all, this.#optionName);
    const query = queryOfColumns(
      all.filter(({ name }) => filter.columns.has(name)),
      0,
      filter,
    );
    return (this.#compiled = { columns, query }).query;
  }

  /** The rows of `batch`, converted to `columns`, for which the predicate is not true. */
  refusedIn(batch: Batch, columns: readonly Field[]): number[] {
    const query = this.queryFor(columns);
    return native(() => query.refused(batch));
  }
}
