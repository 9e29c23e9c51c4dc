// DELETE and UPDATE. The engine finds the rows, and gives their row addresses in the last column of each
// batch.
import { type Batch, type RowSet, addon, native } from '../../binding/index.js';
import { invalidArgument } from '../../errors.js';
import { writerSettings } from '../../ingest/index.js';
import { type ReadPlan, type WriteResult, deleteRows } from '../../operations/index.js';
import { Scan } from '../../reader/index.js';
import { classifySource } from '../../sources/index.js';
import { primaryKeyOf } from '../../table/index.js';
import { type RowSelection, checkPreconditions, contextOf } from '../../transaction/index.js';
import type { DatasetTable } from './dataset.js';

export async function deleteRowsOf(
  table: DatasetTable,
  rows: ReadPlan,
  signal: AbortSignal,
): Promise<WriteResult> {
  const found = new FoundRows(table);
  for await (const batch of rows.batches(signal)) found.add(batch);
  return deleteRows(contextOf(table.open, writerSettings({})), found.selection, { signal });
}

/** Replaces rows by `rows`, in which the columns `assigned` have new values. */
export async function updateRowsOf(
  table: DatasetTable,
  assigned: readonly string[],
  rows: ReadPlan,
  signal: AbortSignal,
): Promise<WriteResult> {
  checkPreconditions(table.open.table, table.snapshot, 'update');
  const found = new FoundRows(table);
  async function* batches(stopped: AbortSignal | undefined): AsyncGenerator<Batch> {
    for await (const batch of rows.batches(stopped)) {
      if (found.add(batch) < batch.rows)
        throw invalidArgument(
          'UPDATE: a row matches several rows of FROM, so it would get several new values.',
          { remedy: 'make the match unique' },
        );
      yield batch;
    }
  }
  const enforcesKey = primaryKeyOf(table.snapshot.fields).some(({ name }) => assigned.includes(name));
  const write = await table.beginWrite({ overwrite: false, enforcesKey }, signal);
  await write.add(
    classifySource(new Scan({ ...rows, schema: { fields: rows.schema.fields.slice(0, -1) }, batches })),
  );
  return write.commit(found.selection);
}

/** The addresses of the rows that a statement deletes or replaces. */
class FoundRows {
  readonly #table: DatasetTable;
  /** The offsets of the rows in each fragment, by fragment id. */
  readonly #rows = new Map<number, RowSet>();

  constructor(table: DatasetTable) {
    this.#table = table;
  }

  /** Adds the addresses in a batch, and gives the number of those that had not been added before. */
  add(batch: Batch): number {
    let added = 0;
    for (const [id, rows] of native(() => addon().RowSet.fromRowAddresses(batch))) {
      const before = this.#rows.get(id);
      const after = before?.union(rows) ?? rows;
      added += after.size - (before?.size ?? 0);
      this.#rows.set(id, after);
    }
    return added;
  }

  get selection(): RowSelection {
    return { by: 'address', snapshot: this.#table.snapshot, rows: this.#rows };
  }
}
