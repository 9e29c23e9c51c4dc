// In a column, a key that a row lacks looks like a null. An upsert must tell them apart, so its batches have one
// more column: for each row a *key list*, which is a JSON array of the keys that the row had.
import type { RowsNode } from '../binding/addon.js';
import type { Field } from '../schema/types.js';
import type { BuilderContext } from './builders/builder.js';
import { TextBuilder } from './builders/variable.js';
import { KeyOrder } from './key-order.js';

const { hasOwnProperty } = Object.prototype;

/** The column of key lists. It never joins a dataset's schema. A null stands for all columns of the write. */
export const KEY_LISTS: Field = { name: '_lancewright_keys', type: { kind: 'string', nullable: true } };

/** Which rows get a key list. */
export interface KeyListRules {
  /** Whether even a row that has every column gets one. */
  readonly isForAll: boolean;
  /** The columns that count as present in every row. */
  readonly implied: readonly string[];
  /** The columns whose absence does not matter. */
  readonly ignored: ReadonlySet<string>;
}

/** The key list for rows that have `keys`; `null` if they need none. */
export function keyListOf(
  keys: readonly string[],
  columns: readonly Pick<Field, 'name'>[],
  rules: KeyListRules,
): string | null {
  const present = new Set([...keys, ...rules.implied]);
  const isComplete = (): boolean => columns.every(({ name }) => present.has(name) || rules.ignored.has(name));
  return !rules.isForAll && isComplete()
    ? null
    : JSON.stringify([...present].filter((key) => key.isWellFormed()));
}

/** Gathers the key lists of a batch's rows. */
export class KeyListBuilder {
  /** Whether any row so far, in any batch, has needed a key list. */
  isUsed = false;
  readonly #rules: KeyListRules;
  readonly #lists: TextBuilder;
  #noKeys = new KeyOrder<string | null>();
  #columns: readonly Field[] = [];

  constructor(rules: KeyListRules, context: BuilderContext) {
    this.#rules = rules;
    this.#lists = new TextBuilder(KEY_LISTS.type, context);
  }

  /** Notes the keys of the row that has been added in `slot`. Gives the length of its key list. */
  note(slot: number, row: Readonly<Record<string, unknown>>, columns: readonly Field[]): number {
    if (columns !== this.#columns) [this.#columns, this.#noKeys] = [columns, new KeyOrder()];
    let order = (this.#noKeys = this.#noKeys.pruned());
    for (const key in row)
      if (hasOwnProperty.call(row, key) && row[key] !== undefined) order = order.followedBy(key);
    if (order.cached === undefined) order.cached = keyListOf(order.keys, columns, this.#rules);
    if (order.cached === null) return 0;
    const lists = this.#lists;
    lists.reserve(slot + 1);
    lists.present[slot] = 1;
    lists.text += order.cached;
    this.isUsed = true;
    return (lists.lengths[slot] = order.cached.length);
  }

  /** Calls `copy` with the buffers of the first `rows` slots, if they are in use, and then clears them. */
  take<T>(rows: number, copy: (columns: RowsNode[]) => T): T {
    this.#lists.reserve(rows);
    this.#lists.flushText();
    const copied = copy(this.isUsed ? [Object.assign(this.#lists.node(), { name: KEY_LISTS.name })] : []);
    this.#lists.clear(0, rows);
    return copied;
  }
}
