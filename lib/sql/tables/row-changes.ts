// DELETE and UPDATE. The engine finds the rows, and gives their addresses in a last column.
import type { Batch, RowSet } from '../../binding/addon.js';
import { addon, native } from '../../binding/load.js';
import { LanceError, invalidArgument } from '../../errors.js';
import { PARALLEL_FILES } from '../../fragments/deletions.js';
import type { ReadPlan } from '../../reader/plan.js';
import { Scan } from '../../reader/scan.js';
import { classify } from '../../sources/source.js';
import { inParallel } from '../../storage/slots.js';
import { checkRowsMayMove } from '../../table/features.js';
import { toNumber } from '../../table/messages.js';
import { contentOf } from '../../table/snapshot.js';
import { contextOf } from '../../writer/context.js';
import type { RowsIn } from '../../writer/drafter.js';
import { commitDeletion } from '../../writer/operations/delete.js';
import { writerSettings } from '../../writer/options.js';
import type { WriteResult } from '../../writer/result.js';
import type { DatasetTable } from './dataset.js';

/** Another commit has changed or moved rows that a statement set out to change. Running it again is safe. */
export class RowsChanged extends LanceError {}

export async function deleteRowsOf(
  table: DatasetTable,
  rows: ReadPlan,
  signal: AbortSignal,
): Promise<WriteResult> {
  const found = new FoundRows(table);
  for await (const batch of rows.batches(signal)) found.add(batch);
  return commitDeletion(contextOf(table.open, writerSettings({})), table.snapshot, found.in, { signal });
}

export async function updateRowsOf(
  table: DatasetTable,
  rows: ReadPlan,
  signal: AbortSignal,
): Promise<WriteResult> {
  checkRowsMayMove(table.snapshot, table.open.table.store.uri, 'update');
  const found = new FoundRows(table);
  async function* batches(stopped: AbortSignal | undefined): AsyncGenerator<Batch> {
    for await (const batch of rows.batches(stopped)) {
      if (found.add(batch) < batch.rows)
        throw invalidArgument(
          'UPDATE: a row matches several rows of FROM, so it would get several new values. Make the match unique.',
        );
      yield batch;
    }
  }
  const load = await table.load(false, signal);
  await load.add(
    classify(new Scan({ ...rows, schema: { fields: rows.schema.fields.slice(0, -1) }, batches })),
  );
  return load.commit(found.in);
}

class FoundRows {
  readonly #table: DatasetTable;
  /** By the ids of their fragments. */
  readonly #rows = new Map<number, RowSet>();

  constructor(table: DatasetTable) {
    this.#table = table;
  }

  /** Says how many are new. */
  add(batch: Batch): number {
    let added = 0;
    for (const [id, rows] of native(() => addon().RowSet.addressedIn(batch))) {
      const before = this.#rows.get(id);
      const after = before?.union(rows) ?? rows;
      added += after.size - (before?.size ?? 0);
      this.#rows.set(id, after);
    }
    return added;
  }

  /** The same rows in a later version, which must still have them all, as they were. */
  readonly in: RowsIn = async (latest, deletions) => {
    const now = new Map(latest.fragments.map((fragment) => [toNumber(fragment.id), fragment]));
    const touched = this.#table.snapshot.fragments.filter(({ id }) => this.#rows.has(toNumber(id)));
    const found = await inParallel(touched, PARALLEL_FILES, async (before) => {
      const [fragment, rows] = [now.get(toNumber(before.id)), this.#rows.get(toNumber(before.id))!];
      const isSame = fragment && contentOf(fragment) === contentOf(before);
      if (isSame && rows.minus(await deletions.of(latest, fragment)).size === rows.size)
        return [fragment, rows] as const;
      throw new RowsChanged(
        'CONFLICT',
        `Other commits keep changing the same rows of ${this.#table.label}. Nothing was committed; repeat the statement.`,
      );
    });
    return new Map(found);
  };
}
