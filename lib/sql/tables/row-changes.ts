// DELETE, UPDATE and MERGE. The engine finds the rows, and gives their row addresses in the last column of each
// batch.
import { type Batch, type RowSet, addon, fromNative, native } from '../../binding/index.js';
import { invalidArgument } from '../../errors.js';
import { compileFilter, queryOfColumns } from '../../fragments/index.js';
import { writerSettings } from '../../ingest/index.js';
import { type ReadPlan, type WriteResult, deleteRows, updateRows } from '../../operations/index.js';
import { Scan } from '../../reader/index.js';
import { type Field, type Predicate, eq, isNull, not } from '../../schema/index.js';
import { classifySource } from '../../sources/index.js';
import {
  type AddressedRows,
  NEW_ROW,
  checkPreconditions,
  contextOf,
  hasStableRowIds,
} from '../../transaction/index.js';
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

/** `rows` has the new values of some columns, in the order of the addresses. */
export function updateRowsOf(table: DatasetTable, rows: ReadPlan, signal: AbortSignal): Promise<WriteResult> {
  const found = new FoundRows(table);
  async function* batches(): AsyncGenerator<Batch> {
    for await (const batch of rows.batches(signal)) {
      found.addOnce(batch);
      yield batch;
    }
  }
  const update = {
    snapshot: table.snapshot,
    fields: rows.schema.fields.slice(0, -1),
    batches: batches(),
    signal,
  };
  return updateRows(contextOf(table.open, writerSettings({})), { ...update, rows: () => found.selection });
}

/** `rows` has the table's columns, then whether the row is to be deleted, and then its address unless it is new. */
export async function mergeRowsOf(
  table: DatasetTable,
  rows: ReadPlan,
  signal: AbortSignal,
): Promise<WriteResult> {
  checkPreconditions(table.open.table, table.snapshot, 'update');
  const [fields, [deletes, address]] = [
    rows.schema.fields.slice(0, -2),
    rows.schema.fields.slice(-2) as [Field, Field],
  ];
  const isStored = eq([deletes.name], false);
  const matched = selector([address], [], not(isNull([address.name])));
  const written = selector(fields, [deletes], isStored);
  const moved = hasStableRowIds(table.snapshot) ? selector([address], [deletes], isStored) : undefined;
  const [found, origins] = [new FoundRows(table), [] as Uint32Array[]];
  async function* batches(stopped: AbortSignal | undefined): AsyncGenerator<Batch> {
    for await (const batch of rows.batches(stopped)) {
      for await (const addresses of matched(batch)) found.addOnce(addresses);
      for await (const addresses of moved?.(batch) ?? []) origins.push(originsIn(addresses));
      yield* written(batch);
    }
  }
  const write = await table.beginWrite({ enforcesKey: true }, signal);
  await write.add(classifySource(new Scan({ ...rows, schema: { fields }, batches })));
  const all = moved && new Uint32Array(await new Blob(origins as Uint32Array<ArrayBuffer>[]).arrayBuffer());
  return write.commit({ ...found.selection, origins: all });
}

/** Makes a function that gives the columns `outputs` of a batch's rows that meet `where`, unless there are none. */
function selector(
  outputs: readonly Field[],
  others: readonly Field[],
  where: Predicate,
): (batch: Batch) => AsyncGenerator<Batch> {
  const columns = [...outputs, ...others];
  const query = queryOfColumns(columns, outputs.length, compileFilter(where, columns));
  return async function* (batch) {
    const selected = await query.apply(batch).catch((error: unknown) => Promise.reject(fromNative(error)));
    try {
      if (selected.rows > 0) yield selected;
    } finally {
      selected.close();
    }
  };
}

/** A batch of addresses as pairs of an offset and a fragment's id, which is how their halves lie in memory. */
function originsIn(addresses: Batch): Uint32Array {
  const { values, validity, length } = addresses.export(0, addresses.rows).children[0]!;
  const [pairs, isValid] = [new Uint32Array(values!, 0, length * 2), validity && new Uint8Array(validity)];
  return pairs.map((half, at) => (!isValid || isValid[at >> 4]! & (1 << ((at >> 1) & 7)) ? half : NEW_ROW));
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

  /** Adds addresses that must all be new. */
  addOnce(batch: Batch): void {
    if (this.add(batch) < batch.rows)
      throw invalidArgument(
        'A row of the table matches several rows of the source, so it would get several new values.',
        { remedy: 'make the match unique' },
      );
  }

  get selection(): AddressedRows {
    return { by: 'address', snapshot: this.#table.snapshot, rows: this.#rows };
  }
}
