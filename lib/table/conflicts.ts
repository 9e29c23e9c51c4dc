import { LanceError, show } from '../errors.js';
import { ifFound } from '../storage/object-store.js';
import { inParallel } from '../storage/slots.js';
import { type StoredField, allOf } from './fields.js';
import type { Snapshot } from './snapshot.js';
import { PARALLEL_READS, type Table } from './table.js';
import { transactionOf } from './transactions.js';

/**
 * Watches what lands while a change is prepared. Most of that is judged by comparing versions, which
 * also covers those that were cleaned up. This finds what a comparison cannot show.
 */
export class Landed {
  readonly #table: Table;
  readonly #places: ReadonlyMap<number, string>;
  readonly #dropped = new Set<number>();
  #checked: number;

  /** The change was made for `version`, and relies on these fields, nested ones included. */
  constructor(table: Table, version: number, fields: readonly StoredField[] = []) {
    this.#table = table;
    this.#checked = version;
    this.#places = new Map(fields.map((field) => [field.id, placeOf(field)]));
  }

  /** `CONFLICT` if the dataset has since been replaced, or a field's id has gone to another. */
  async check(latest: Snapshot): Promise<void> {
    const first = this.#checked + 1;
    if (latest.version < this.#checked) throw conflict(this.#table, 'was removed and made anew');
    if (latest.version < first) return;
    const versions = Array.from({ length: latest.version - this.#checked }, (_, index) => first + index);
    let hasGap = false;
    await inParallel(versions, PARALLEL_READS, async (version) => {
      const snapshot =
        version === latest.version ? latest : await ifFound(this.#table.read(version, latest.naming));
      if (snapshot) await this.#checkOne(snapshot);
      else hasGap = true;
    });
    // Without every version, a rename cannot be told from another field that took over the id.
    const isMoved = (field: StoredField): boolean =>
      (this.#places.get(field.id) ?? placeOf(field)) !== placeOf(field);
    for (const { id } of hasGap ? allOf(latest.fields).filter(isMoved) : []) this.#dropped.add(id);
    const reused = allOf(latest.fields).find(({ id }) => this.#dropped.has(id));
    if (reused) throw conflict(this.#table, `lost a column and got ${show(reused.name)} in its place`);
    this.#checked = latest.version;
  }

  async #checkOne(snapshot: Snapshot): Promise<void> {
    const ids = new Set(allOf(snapshot.fields).map(({ id }) => id));
    for (const id of this.#places.keys()) if (!ids.has(id)) this.#dropped.add(id);

    const transaction = await transactionOf(this.#table, snapshot);
    if (!transaction) return;
    const { operation } = transaction;
    if (operation !== undefined && operation !== 'overwrite' && operation !== 'restore') return;
    const what = {
      overwrite: 'an overwrite',
      restore: 'a restore',
      unknown: 'an operation that lancewright does not know',
    };
    throw new LanceError(
      'CONFLICT',
      `Version ${snapshot.version} of ${this.#table.store.uri} was made during this write, by ${what[operation ?? 'unknown']}. Nothing was committed; repeat the write if it still belongs there.`,
    );
  }
}

function placeOf({ name, message }: StoredField): string {
  return `${message.parentId}:${name}`;
}

export function conflict(table: Table, change: string): LanceError {
  return new LanceError(
    'CONFLICT',
    `${table.store.uri} ${change} during this write. Nothing was committed; repeat the write.`,
  );
}
