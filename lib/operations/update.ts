// Gives rows that are known by their addresses new values for some columns. It writes those columns again, or moves the
// rows whole, whichever writes less.
import type { Batch } from '../binding/addon.js';
import { storedBytes } from '../fragments/find.js';
import { type WrittenFile, fragmentOf } from '../fragments/fragment-writer.js';
import { ONE_FILE, savedInPlace, withOnlyRows } from '../fragments/replace-columns.js';
import { scanFragments } from '../fragments/scan.js';
import { zipped } from '../fragments/splice.js';
import { BatchWriter } from '../ingest/batch-writer.js';
import { WriteProgress } from '../ingest/write-progress.js';
import { WriteSchema } from '../ingest/write-schema.js';
import type { Field, Schema } from '../schema/types.js';
import { type BatchConsumer, NativeSource } from '../sources/source.js';
import { type StoredField, columnsOf, primaryKeyOf } from '../table/fields.js';
import { toNumber } from '../table/messages.js';
import type { Snapshot } from '../table/snapshot.js';
import { resolveTargetBases } from '../table/target-bases.js';
import type { WriterContext } from '../transaction/context.js';
import type { AddressedRows, FilledRows } from '../transaction/operation.js';
import { successOf } from '../transaction/outcome.js';
import { checkPreconditions } from '../transaction/preconditions.js';
import { hasStableRowIds } from '../transaction/row-lineage.js';
import { RowMoves } from '../transaction/row-moves.js';
import { Transaction } from '../transaction/transaction.js';
import { withIndicesCurrent } from './indices/update.js';
import { type WriteResult, resultOf, writeResultOf } from './result.js';
import { PendingWrite } from './write/pending-write.js';

export interface Update {
  readonly snapshot: Snapshot;
  /** The columns that get new values, in the types in which `batches` has them. */
  readonly fields: readonly Field[];
  /** The new values, in the order of their rows' addresses. */
  readonly batches: AsyncIterable<Batch>;
  /** Gives the rows, once `batches` has ended. */
  readonly rows: () => AddressedRows;
  readonly signal: AbortSignal;
}

export async function updateRows(context: WriterContext, update: Update): Promise<WriteResult> {
  const { snapshot, signal } = update;
  checkPreconditions(context.table, snapshot, 'update');
  const columns = snapshot.fields.filter(({ name }) => update.fields.some((field) => field.name === name));
  const target = await resolveTargetBases(context, snapshot, {});
  const transaction = new Transaction(context, snapshot);
  try {
    const writer = transaction.files.newWriter(snapshot.fileVersion, target, ONE_FILE);
    const schema = new WriteSchema(
      undefined,
      { ...context.settings, schema: { fields: columnsOf(columns) } },
      {},
    );
    const sink = { bytesWritten: 0, write: (batch: Batch) => writer.write(batch, columns, false) };
    const batches = new BatchWriter(
      schema,
      new WriteProgress({}),
      signal,
      sink,
      context.settings.memoryLimit,
    );
    await batches.declareSchema({ fields: update.fields });
    for await (const batch of update.batches) await batches.addBatch(batch, update.fields);
    const [file] = await writer.finish();
    if (!file) return resultOf(snapshot.version);

    const required = update.rows();
    const values = valuesIn(file, required);
    const access = { resolver: context.resolver, basePaths: snapshot, signal };
    // A new key must be checked against the others, which only rows that move are.
    const enforcesKey = primaryKeyOf(snapshot.fields).some((field) => columns.includes(field));
    const sizes = enforcesKey
      ? []
      : await storedBytes(
          { ...access, fragments: values.map(({ fragment }) => fragment), fields: columns },
          snapshot.fields,
        );
    if (
      values.reduce(
        (sum, { fragment, rows }, index) => sum + savedInPlace(fragment, rows.size, sizes[index]),
        0,
      ) > 0
    ) {
      const fill = {
        kind: 'fill',
        snapshot,
        inputs: [],
        outputs: columns,
        where: undefined,
        values,
        target,
        required,
      } as const;
      const result = writeResultOf(
        successOf(
          await transaction.commit({ ...fill, moves: new RowMoves(context.table, snapshot) }, { signal }),
        ),
      );
      return await withIndicesCurrent(context, { ...result, rowsDeleted: result.rowsUpdated }, { signal });
    }

    const read = (
      fragments: Parameters<typeof scanFragments>[0]['fragments'],
      fields: readonly StoredField[],
    ): AsyncGenerator<Batch> => scanFragments({ ...access, fragments, fields, outputs: fields.length });
    const others = snapshot.fields.filter((field) => !columns.includes(field));
    const whole = zipped(
      read(
        values.map(({ fragment, rows }) => withOnlyRows(fragment, rows)),
        others,
      ),
      read([fragmentOf(file, snapshot.bases)], columns),
    );
    const write = new PendingWrite(
      { ...context, enforcesKey },
      { signal },
      { latest: snapshot, writeTargets: target },
    );
    await write.add({ kind: 'native', source: new BatchSource(snapshot.schema, whole) });
    return await write.commit({
      ...required,
      origins: hasStableRowIds(snapshot) ? originsOf(values, file.rows) : undefined,
    });
  } finally {
    await transaction.abort();
  }
}

function valuesIn(file: WrittenFile, { snapshot, rows: byId }: AddressedRows): FilledRows[] {
  let end = 0;
  return snapshot.fragments
    .toSorted((a, b) => toNumber(a.id) - toNumber(b.id))
    .flatMap((fragment) => {
      const rows = byId.get(toNumber(fragment.id));
      return rows ? [{ fragment, rows, file, firstRow: (end += rows.size) - rows.size }] : [];
    });
}

function originsOf(values: readonly FilledRows[], count: number): Uint32Array {
  const pairs = new Uint32Array(count * 2);
  for (const { fragment, rows, firstRow } of values) {
    const id = toNumber(fragment.id);
    rows.toArray().forEach((row, index) => pairs.set([row, id], (firstRow + index) * 2));
  }
  return pairs;
}

class BatchSource extends NativeSource {
  readonly knownRows = undefined;

  constructor(
    readonly schema: Schema,
    readonly batches: AsyncIterable<Batch>,
  ) {
    super();
  }

  readNative(_: AbortSignal, take: BatchConsumer): Promise<void> {
    return take(this.schema, this.batches);
  }
}
