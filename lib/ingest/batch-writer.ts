import { isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import type { Batch } from '../binding/addon.js';
import { type Buffers, copyRows, rowsWithin } from '../columns/arrow-buffers.js';
import { ValueRejection, pastLimit, withPathStep } from '../columns/value-rejection.js';
import { RowBatcher } from '../columns/row-batcher.js';
import { isStruct } from '../columns/values/kinds.js';
import { invalidArgument } from '../errors.js';
import type { FragmentWriter } from '../fragments/fragment-writer.js';
import { noKeyColumn } from '../schema/key.js';
import { MAX_ROW_BYTES, TOO_LARGE } from '../schema/limits.js';
import type { DataType, Field, Schema } from '../schema/types.js';
import type { FilePart } from '../sources/files/reading.js';
import { type SentBatch, badRows } from './bad-rows.js';
import { nullKey } from './key.js';
import type { WriteProgress } from './write-progress.js';
import type { WriteSchema } from './write-schema.js';

/** Columnar input is copied in pieces a little larger than a page, so that a wide column's page is one piece. */
const COPY_BYTES = 5 << 20;

/** The pieces of a wide table are larger, to spread each column's cost. */
const COPY_BYTES_PER_COLUMN = 16 << 10;

/** A batch is in memory several times over while it is copied, converted and queued. */
const BATCHES_PER_LIMIT = 16;

/** Where batches go. */
export type BatchSink = Pick<FragmentWriter, 'write' | 'bytesWritten'>;

/** Takes rows and columns in whatever amounts they come, and passes them on to files in batches. */
export class BatchWriter {
  readonly #files: BatchSink;
  readonly #maxBatchBytes: number;
  #batcher: RowBatcher | undefined;
  #hints: ReadonlyMap<string, DataType>;

  constructor(
    readonly writeSchema: WriteSchema,
    readonly progress: WriteProgress,
    /** Aborted once the write has failed, from within or without. */
    readonly stopped: AbortSignal,
    files: BatchSink,
    memoryLimit: number,
  ) {
    this.#files = files;
    this.#maxBatchBytes = Math.floor(memoryLimit / BATCHES_PER_LIMIT);
    this.#hints = writeSchema.hints;
  }

  /** Whether {@link rest} must be awaited before more rows are added. */
  get needsRest(): boolean {
    return this.#batcher?.isFull === true || isYieldDue();
  }

  /** Sends on a full batch, and lets the event loop run. */
  async rest(): Promise<void> {
    if (this.#batcher?.isFull) await this.#sendRows();
    if (isYieldDue()) await yieldToEventLoop();
    this.stopped.throwIfAborted();
  }

  /** Adds items from `start` on for a moment, as long as they are ordinary rows. Says how many. */
  addOrdinary(items: readonly unknown[], start: number): number {
    const added = this.#batcher?.addOrdinary(items, start) ?? 0;
    this.progress.seen += added;
    const { unseen } = this.writeSchema;
    for (let index = start; unseen.size > 0 && index < start + added; index++)
      this.#noteColumns(items[index] as object);
    return added;
  }

  /** Adds or refuses any row. Gives a promise only if there is something to wait for. */
  addRow(row: unknown): Promise<void> | undefined {
    const { writeSchema } = this;
    this.#batcher ??= batcherFor(writeSchema, this.#maxBatchBytes, this.#hints);
    const outcome = this.#withoutKey(row) ?? this.#batcher.add(row);
    if (outcome === false) return this.#sendRows().then(() => this.addRow(row));
    const number = this.progress.seen++;
    if (outcome instanceof ValueRejection) return this.progress.reject(outcome.inRow(number), row);
    this.#noteColumns(row as object);
    // Builders that are made once the key's types are known require its values by themselves.
    return writeSchema.key.length > 0 && writeSchema.columns.length === 0 ? this.flush() : undefined;
  }

  /** Until the next call, these columns get these types where they would have been inferred. */
  async suggestTypes(fields: readonly Field[]): Promise<void> {
    if (fields.length === 0 && this.#hints === this.writeSchema.hints) return;
    await this.flush();
    const suggested = fields.map(({ name, type }) => [name, type] as const);
    this.#hints =
      fields.length === 0 ? this.writeSchema.hints : new Map([...suggested, ...this.writeSchema.hints]);
  }

  /** Sends on all rows so far, and brings the writeSchema's columns up to date. */
  async flush(): Promise<void> {
    await this.#sendRows();
    this.#batcher = undefined;
  }

  /** Announces the schema of the buffers or batches that follow. */
  async admit(schema: Schema): Promise<void> {
    if (this.#batcher) await this.flush();
    this.writeSchema.evolve(schema);
  }

  async addBuffers(root: Buffers, rows: number, fields: readonly Field[]): Promise<void> {
    const bytes = Math.min(Math.max(COPY_BYTES, fields.length * COPY_BYTES_PER_COLUMN), this.#maxBatchBytes);
    for (let start = 0, count; start < rows; start += count) {
      count = rowsWithin(root, start, rows, bytes);
      if (count === 1 && root.weigh(start, start + 1) > MAX_ROW_BYTES) {
        await this.progress.reject(pastLimit(undefined, TOO_LARGE).inRow(this.progress.seen++), undefined);
        continue;
      }
      const batch = copyRows(root, start, count);
      await this.addBatch(batch, fields).finally(() => batch.close());
    }
  }

  /** `part` tells where the rows came from, if that was a file. */
  async addBatch(batch: Batch, fields: readonly Field[], part?: FilePart): Promise<void> {
    if (!part && batch.rows > 0) this.writeSchema.checkComplete();
    const firstRow = this.progress.seen;
    this.progress.seen += batch.rows + (part?.rejects.length ?? 0);
    await this.#send({ batch, source: fields, firstRow, part });
    await this.rest();
  }

  #noteColumns(row: object): void {
    const { unseen } = this.writeSchema;
    for (const name of unseen) if (Object.hasOwn(row, name)) unseen.delete(name);
  }

  #withoutKey(row: unknown): ValueRejection | undefined {
    const { key, columns } = this.writeSchema;
    if (key.length === 0 || !isStruct(row)) return undefined;
    for (const name of key) {
      const isThere = Object.hasOwn(row, name);
      if (!isThere && columns.length === 0 && !this.progress.skipsBadRows)
        throw noKeyColumn(name, Object.keys(row));
      const value = isThere ? row[name] : undefined;
      if (value === null || value === undefined) return withPathStep(nullKey(value), name) as ValueRejection;
    }
    return undefined;
  }

  async #sendRows(): Promise<void> {
    const batcher = this.#batcher;
    if (!batcher) return;
    const { columns } = batcher;
    this.writeSchema.columns = columns;
    const batch = batcher.take();
    await this.#send({ batch, source: columns, firstRow: this.progress.seen - batch.rows }).finally(() =>
      batch.close(),
    );
  }

  /** The rows have been counted as seen. */
  async #send(sent: SentBatch): Promise<void> {
    const { writeSchema, progress } = this;
    const { batch, part } = sent;
    this.stopped.throwIfAborted();
    if (batch.rows === 0 && !part) return;
    if (batch.rows > 0 && writeSchema.columns.length === 0)
      throw invalidArgument('The rows have no keys, so there are no columns to store. Declare a schema.');
    const faults =
      batch.rows > 0 ? await this.#files.write(batch, writeSchema.fields, progress.skipsBadRows) : [];
    for (const { error, row } of badRows(faults, sent, writeSchema)) {
      await progress.reject(error, row);
      if (isYieldDue()) await yieldToEventLoop();
      this.stopped.throwIfAborted();
    }
    this.stopped.throwIfAborted();
    await progress.report(this.#files.bytesWritten);
  }
}

/** Turns rows into batches of a writeSchema's columns. */
export function batcherFor(
  writeSchema: Pick<WriteSchema, 'columns' | 'newColumns' | 'fileVersion' | 'hints'>,
  maxBatchBytes: number,
  hints = writeSchema.hints,
): RowBatcher {
  return new RowBatcher(writeSchema.columns, {
    newColumns: writeSchema.newColumns,
    allowsNullStructs: writeSchema.fileVersion !== '2.0',
    hints,
    hintsAreColumns: writeSchema.hints.size > 0,
    maxBatchBytes,
  });
}
