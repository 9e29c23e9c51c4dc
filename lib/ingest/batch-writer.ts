import { newRank, yieldByRank } from '../async/seniority.js';
import { ItemClock, isYieldDue, yieldToEventLoop } from '../async/yielding.js';
import type { Batch, ImportJob } from '../binding/addon.js';
import { native } from '../binding/load.js';
import { type Buffers, copyRows, rowsWithin } from '../columns/arrow-buffers.js';
import { KEY_LISTS, type KeyListRules, keyListOf } from '../columns/key-lists.js';
import { type BatcherSettings, RowBatcher } from '../columns/row-batcher.js';
import { ValueRejection, pastLimit, withPathStep } from '../columns/value-rejection.js';
import { isStruct } from '../columns/values/kinds.js';
import { invalidArgument } from '../errors.js';
import { type Fault, FragmentWriter } from '../fragments/fragment-writer.js';
import { noKeyColumn } from '../schema/key.js';
import { MAX_ROW_BYTES, TOO_LARGE } from '../schema/limits.js';
import type { DataType, Field, Schema } from '../schema/types.js';
import type { FileBatch } from '../sources/files/reading.js';
import { option, phrase } from '../wording.js';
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

/** The bytes that the batches of all unfinished writes on this thread share, and the least that one gets. */
const SHARED_BATCH_BYTES = 32 << 20;
const MIN_BATCH_BYTES = 32 << 10;

/** A write yields by its rank only after this many rows, so that a small one never waits for large ones. */
const UNRANKED_ROWS = 256;

/** The number of writers whose row batcher has had more than twice `MIN_BATCH_BYTES`. */
let batchingWriters = 0;

/** What receives a write's batches: data files, or anything else that writes like a `FragmentWriter`. */
export type BatchSink = Pick<FragmentWriter, 'write' | 'bytesWritten'>;

/** Takes rows and columns in whatever amounts they come, and passes them on to files in batches. */
export class BatchWriter {
  /** Which rows get a list of their keys. Only an upsert's files store those. */
  keyLists: KeyListRules | undefined;
  /** Whether any row has needed a key list. */
  hasIncompleteRows = false;
  readonly #files: BatchSink;
  readonly #maxBatchBytes: number;
  readonly #clock = new ItemClock();
  readonly #rank = newRank();
  #batcher: RowBatcher | undefined;
  #isAmongBatching = false;
  #hints: ReadonlyMap<string, DataType>;

  constructor(
    readonly writeSchema: WriteSchema,
    readonly progress: WriteProgress,
    /** Aborted once the write has failed, or its caller has aborted it. */
    readonly stopped: AbortSignal,
    files: BatchSink,
    memoryLimit: number,
  ) {
    this.#files = files;
    this.#maxBatchBytes = Math.floor(memoryLimit / BATCHES_PER_LIMIT);
    this.#hints = writeSchema.hints;
    this.keyLists = writeSchema.merge?.keyLists;
    stopped.addEventListener('abort', () => this.#dropBatcher());
  }

  /** Whether {@link drain} must be awaited before more rows are added. */
  get needsDrain(): boolean {
    return this.#batcher?.isFull === true || isYieldDue();
  }

  /** What the batches of an import may have besides plain columns. */
  get fileLayout(): ImportJob['layout'] {
    const keyLists = this.keyLists && { column: KEY_LISTS.name, implied: this.keyLists.implied };
    return { allowsRuns: this.#files instanceof FragmentWriter, ...(keyLists && { keyLists }) };
  }

  /** Writes out the batch if it is full, and yields to the event loop if that is due. */
  async drain(): Promise<void> {
    if (this.#batcher?.isFull) await this.#sendRows();
    if (isYieldDue())
      await (this.progress.rowsRead > UNRANKED_ROWS ? yieldByRank(this.#rank) : yieldToEventLoop());
    this.stopped.throwIfAborted();
  }

  /**
   * The fast path: adds items from `start` on while they are rows that need no schema change and no error. It
   * stops when the batch is full or the event loop is due a turn, and gives the number that it added.
   */
  addWithGeneratedLoop(items: readonly unknown[], start: number): number {
    const added = this.#batcher?.addWithGeneratedLoop(items, start) ?? 0;
    this.progress.rowsRead += added;
    return added;
  }

  /**
   * The fast path for a single item. Gives false, and adds nothing, unless it is a row that needs no schema change
   * and no error, the batch has room, and the event loop is not due a turn.
   */
  addOne(item: unknown): boolean {
    if (this.#clock.isYieldDue() || !this.#batcher?.addOne(item)) return false;
    this.progress.rowsRead++;
    return true;
  }

  /**
   * The slow path: adds any row, or reports it as bad. Gives a promise only if there is something to wait
   * for.
   */
  addRow(row: unknown): Promise<void> | undefined {
    const { writeSchema } = this;
    const batcher = this.#batcher ?? this.#startBatcher();
    const outcome = this.#rejectNullKey(row) ?? batcher.add(row);
    if (outcome === false) return this.#sendRows().then(() => this.addRow(row));
    const number = this.progress.rowsRead++;
    if (outcome instanceof ValueRejection) return this.progress.reject(outcome.inRow(number), row);
    // The first row fixes the key's types. A flush makes new builders, which then refuse a null key
    // themselves.
    return writeSchema.key.length > 0 && writeSchema.columns.length === 0 ? this.flush() : undefined;
  }

  /** Gives these columns these types instead of inferred ones, until the next call. */
  async suggestTypes(fields: readonly Field[]): Promise<void> {
    if (fields.length === 0 && this.#hints === this.writeSchema.hints) return;
    await this.flush();
    const suggested = fields.map(({ name, type }) => [name, type] as const);
    this.#hints =
      fields.length === 0 ? this.writeSchema.hints : new Map([...suggested, ...this.writeSchema.hints]);
  }

  /** Writes out all rows so far, and updates the write's schema with the columns that they added. */
  async flush(): Promise<void> {
    await this.#sendRows();
    this.#dropBatcher();
  }

  /**
   * Declares the schema of the buffers or batches that follow. `SCHEMA_MISMATCH` if it does not fit the
   * write's.
   */
  async declareSchema(schema: Schema): Promise<void> {
    if (this.#batcher) await this.flush();
    this.writeSchema.evolve(schema);
  }

  async addBuffers(root: Buffers, rows: number, fields: readonly Field[]): Promise<void> {
    const bytes = Math.min(Math.max(COPY_BYTES, fields.length * COPY_BYTES_PER_COLUMN), this.#maxBatchBytes);
    for (let start = 0, count; start < rows; start += count) {
      count = rowsWithin(root, start, rows, bytes);
      if (count === 1 && root.byteSize(start, start + 1) > MAX_ROW_BYTES) {
        await this.progress.reject(
          pastLimit(undefined, TOO_LARGE).inRow(this.progress.rowsRead++),
          undefined,
        );
        continue;
      }
      const batch = copyRows(root, start, count);
      await this.addBatch(batch, fields).finally(() => batch.close());
    }
  }

  /** Writes a native batch whose columns are `fields`. `part` tells which file it came from, if any. */
  async addBatch(batch: Batch, fields: readonly Field[], part?: FileBatch): Promise<void> {
    const firstRow = this.progress.rowsRead;
    this.progress.rowsRead += batch.rows + (part?.rejects.length ?? 0);
    const { writeSchema, keyLists } = this;
    const keyList =
      keyLists &&
      keyListOf(
        fields.map(({ name }) => name),
        writeSchema.columns,
        keyLists,
      );
    const listed = keyList ? native(() => batch.withText(KEY_LISTS.name, keyList)) : undefined;
    if (listed || (keyLists && batch.hasColumn(KEY_LISTS.name))) this.#noteKeyLists();
    await this.#send({ batch: listed ?? batch, source: fields, firstRow, part }).finally(() =>
      listed?.close(),
    );
    await this.drain();
  }

  #startBatcher(): RowBatcher {
    this.stopped.throwIfAborted();
    const maxBatchBytes = (): number => this.#shareOfBatchBytes();
    const { writeSchema, keyLists } = this;
    const allowsRuns = this.#files instanceof FragmentWriter;
    // A row that is refused after batching is decoded again for its error, which needs its JSON as text.
    const json = allowsRuns && !writeSchema.rowCheck && !writeSchema.rules?.orderBy ? 'jsonb' : 'text';
    const settings = {
      maxBatchBytes,
      hints: this.#hints,
      allowsRuns,
      allowsPendingBlobs: true,
      json,
      keyLists,
    } as const;
    return (this.#batcher = batcherFor(writeSchema, this.#maxBatchBytes, settings));
  }

  #shareOfBatchBytes(): number {
    if (!this.#isAmongBatching && (this.#batcher?.bytes ?? 0) > 2 * MIN_BATCH_BYTES) {
      this.#isAmongBatching = true;
      batchingWriters++;
    }
    const share = this.#isAmongBatching ? SHARED_BATCH_BYTES / batchingWriters : Infinity;
    return Math.min(this.#maxBatchBytes, Math.max(share, MIN_BATCH_BYTES));
  }

  #noteKeyLists(): void {
    this.hasIncompleteRows = true;
    if (this.writeSchema.merge) this.writeSchema.hasKeyLists = true;
  }

  #dropBatcher(): void {
    if (this.#isAmongBatching) batchingWriters--;
    this.#isAmongBatching = false;
    this.#batcher = undefined;
  }

  #rejectNullKey(row: unknown): ValueRejection | undefined {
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
    const { columns, pendingBlobs } = batcher;
    this.writeSchema.columns = columns;
    if (batcher.hasKeyLists) this.#noteKeyLists();
    const batch = batcher.take();
    await this.#send({
      batch,
      source: columns,
      firstRow: this.progress.rowsRead - batch.rows,
      pendingBlobs,
    }).finally(() => batch.close());
  }

  /** Writes a batch and reports its bad rows. The caller must have added its rows to `progress.rowsRead`. */
  async #send(sent: SentBatch): Promise<void> {
    const { writeSchema, progress } = this;
    const { batch, part } = sent;
    this.stopped.throwIfAborted();
    if (batch.rows === 0 && !part) return;
    if (batch.rows > 0 && writeSchema.columns.length === 0)
      throw invalidArgument('The rows have no keys, so there are no columns to store.', {
        remedy: phrase`declare ${option('schema', { text: 'a schema' })}`,
      });
    const write = (): Promise<Fault[]> =>
      this.#files.write(
        batch,
        writeSchema.fields,
        progress.skipsBadRows,
        writeSchema.rowCheck?.refusedIn(batch, writeSchema.columns),
        sent.pendingBlobs,
      );
    const faults = batch.rows > 0 ? await write() : [];
    for (const { error, row } of badRows(faults, sent, writeSchema)) {
      await progress.reject(error, row);
      if (isYieldDue()) await yieldToEventLoop();
      this.stopped.throwIfAborted();
    }
    this.stopped.throwIfAborted();
    await progress.report(this.#files.bytesWritten);
  }
}

/** Makes a `RowBatcher` that converts rows to the columns of `writeSchema`. */
export function batcherFor(
  writeSchema: Pick<WriteSchema, 'columns' | 'newColumns' | 'sourceFileVersion' | 'hints'>,
  maxBatchBytes: number,
  overrides?: Partial<BatcherSettings>,
): RowBatcher {
  return new RowBatcher(writeSchema.columns, {
    newColumns: writeSchema.newColumns,
    allowsNullStructs: writeSchema.sourceFileVersion !== '2.0',
    hints: writeSchema.hints,
    hintsAreColumns: writeSchema.hints.size > 0,
    maxBatchBytes: () => maxBatchBytes,
    allowsRuns: false,
    json: 'text',
    ...overrides,
  });
}
