import type { Batch, RowsNode } from '../binding/addon.js';
import { addon, native } from '../binding/load.js';
import { show } from '../errors.js';
import { MAX_ROW_BYTES, TOO_LARGE, countFields } from '../schema/limits.js';
import type { Field } from '../schema/types.js';
import type { BlobSource } from './blobs/inputs.js';
import { type BuilderContext, Layout } from './builders/builder.js';
import { createBuilder } from './builders/create.js';
import { START_OVER } from './builders/infer.js';
import { StructBuilder } from './builders/struct.js';
import { KeyListBuilder, type KeyListRules } from './key-lists.js';
import { ValueRejection, pastLimit } from './value-rejection.js';
import { type RowLoop, generateRowLoop } from './row-loop.js';
import { isArrowRow, isStruct, kindOf } from './values/kinds.js';

export type BatcherSettings = Pick<
  BuilderContext,
  'newColumns' | 'allowsNullStructs' | 'json' | 'hints' | 'hintsAreColumns'
> & {
  /** Gives the most bytes that a batch should hold at the moment. */
  readonly maxBatchBytes: () => number;
  /** Whether mostly null fields may be run-end encoded, which only a data file's writer takes. */
  readonly allowsRuns: boolean;
  /** Whether a blob may be read when its batch is written. If not, only bytes are taken. */
  readonly allowsPendingBlobs?: boolean;
  /** If given, batches may have one more column, which says what keys each row had. */
  readonly keyLists?: KeyListRules;
};

/**
 * The target size of a batch, which stays in the CPU's cache. A wide schema gets more, to spread each column's
 * cost.
 */
const BATCH_BYTES = 1 << 20;
const BATCH_BYTES_PER_FIELD = 16 << 10;

/** The bytes that are added between two calls of `flushText`, which encodes gathered strings into buffers. */
const FLUSH_BYTES = 32 << 10;
const FLUSH_BYTES_PER_FIELD = 512;

/** The most rows that the loop adds at one go, which takes about a millisecond if they are sparse. */
const MAX_RUN_ROWS = 2048;

/**
 * The rows that must pass without a schema change before a loop is generated. It doubles whenever a loop is
 * discarded.
 */
const FIRST_STABLE_ROWS = 32;
const MAX_STABLE_ROWS = 8192;

/** Turns rows into batches, inferring the columns and types that the schema lacks. */
export class RowBatcher {
  readonly #context: BuilderContext;
  readonly #maxBatchBytes: () => number;
  /** `undefined` unless runs are allowed. */
  readonly #layout: Layout | undefined;
  /** A reused array, through which a single row goes into the loop. */
  readonly #one: unknown[] = [undefined];
  readonly #keyLists: KeyListBuilder | undefined;
  #root!: StructBuilder;
  #columns: readonly Field[] | undefined;
  #loop: RowLoop | undefined;
  #stableRows = 0;
  #stableRowsNeeded = FIRST_STABLE_ROWS;
  #flushedBytes = 0;
  #mustStartOver = false;
  #hasLayoutChanged = false;
  /** `addOne` may use the loop until the batch has this many rows or variable-width bytes. */
  #runEnd = 0;
  #runBytes = 0;

  constructor(
    columns: readonly Field[],
    { maxBatchBytes, allowsRuns, allowsPendingBlobs, keyLists, ...settings }: BatcherSettings,
  ) {
    const context: BuilderContext = {
      rows: 0,
      bytes: 0,
      limit: 0,
      fields: countFields(columns),
      changes: undefined,
      pendingBlobs: allowsPendingBlobs ? [] : undefined,
      endsBatch: false,
      batchBytes: Math.min(BATCH_BYTES, maxBatchBytes()),
      create: (type, depth, layout) => createBuilder(type, context, depth, layout),
      ...settings,
    };
    this.#context = context;
    this.#maxBatchBytes = maxBatchBytes;
    this.#layout = allowsRuns ? new Layout(() => (this.#hasLayoutChanged = true)) : undefined;
    this.#keyLists = keyLists && new KeyListBuilder(keyLists, context);
    this.#columns = columns;
    this.#renewBuilders();
  }

  /** The columns so far, with those that were inferred. It is the same array until the schema changes. */
  get columns(): readonly Field[] {
    return (this.#columns ??= this.#root.type.fields);
  }

  /** Whether the next batch will have a column of key lists after `columns`. */
  get hasKeyLists(): boolean {
    return this.#keyLists?.isUsed === true;
  }

  /** The blobs to which the rows so far refer. `take` starts a new array. */
  get pendingBlobs(): readonly BlobSource[] | undefined {
    return this.#context.pendingBlobs;
  }

  get rows(): number {
    return this.#context.rows;
  }

  /** Whether `take` should be called before more rows are added. */
  get isFull(): boolean {
    const { endsBatch, fields } = this.#context;
    // A batch without columns is never full: its rows take a byte each, and no file could hold them.
    return this.#mustStartOver || endsBatch || (this.bytes >= this.#targetBytes && fields > 0);
  }

  /**
   * Adds a short run of rows from `start` on with the generated loop, and gives their number. It stops before a
   * row that the loop cannot finish, and gives 0 if there is no loop or the batch is full. Pass the next row to
   * `add` then.
   */
  addWithGeneratedLoop(rows: readonly unknown[], start: number): number {
    const first = this.#context.rows;
    if (!this.#beginRun(rows.length - start)) return 0;
    this.#runLoop(rows, start, start + this.#runEnd - first);
    this.#flushTextIfDue();
    return this.#context.rows - first;
  }

  /**
   * Adds one row with the generated loop, at hardly more cost than a row of an array. Gives false if there is no
   * loop, the batch is full or the loop cannot finish the row. Pass the row to `add` then.
   */
  addOne(row: unknown): boolean {
    const context = this.#context;
    const { rows } = context;
    if (rows >= this.#runEnd || context.bytes >= this.#runBytes) {
      this.#flushTextIfDue();
      // Room for twice the rows so far keeps the buffers of a small batch small.
      if (!this.#beginRun(rows + 1)) return false;
    }
    this.#one[0] = row;
    this.#runLoop(this.#one, 0, 1);
    this.#one[0] = undefined;
    return context.rows > rows;
  }

  /**
   * Adds any row, and gives true. A row that cannot be stored gives its rejection, and leaves the batch unchanged.
   * False means that the row needs an empty batch: call `take`, and add the row again.
   */
  add(row: unknown): boolean | ValueRejection {
    if (!isStruct(row)) {
      if (isArrowRow(row)) {
        return new ValueRejection(
          row,
          'this is a row of an Arrow table, which gives some values rounded',
          'pass the table itself',
        );
      }
      return new ValueRejection(
        row,
        `${show(row)} is ${kindOf(row)}, but a row is an object with keys of its own`,
        'convert it',
      );
    }
    const context = this.#context;
    const root = this.#root;
    const { rows: slot, bytes } = context;
    if (root.width > MAX_ROW_BYTES) return pastLimit(row, TOO_LARGE);
    this.#runEnd = 0;
    const changes: BuilderContext['changes'] = (context.changes = []);
    context.limit = bytes + MAX_ROW_BYTES - root.width;
    try {
      if (root.children.length === 0) root.inferFields();
      root.reserve(slot + 1);
      root.present[slot] = 1;
      root.set(slot, row);
    } catch (thrown) {
      root.clear(slot, slot + 1);
      context.bytes = bytes;
      for (const change of changes.toReversed()) change.undo?.();
      if (thrown instanceof ValueRejection) return thrown;
      if (thrown !== START_OVER) throw thrown;
      this.#mustStartOver = true;
      return false;
    } finally {
      context.changes = undefined;
    }

    context.rows++;
    for (const change of changes) change.keep?.();
    if (changes.length > 0) this.#schemaChanged();
    else if (++this.#stableRows === this.#stableRowsNeeded) this.#loop = generateRowLoop(root, context);
    if (this.#keyLists) context.bytes += this.#keyLists.note(slot, row, this.columns);
    this.#flushTextIfDue();
    return true;
  }

  /** Copies the rows so far to native memory, and starts an empty batch. */
  take(): Batch {
    const context = this.#context;
    this.#root.flushText();
    const copy = (more: RowsNode[]): Batch =>
      native(() => addon().Batch.fromRows(this.#root.node(more), context.rows));
    const batch = this.#keyLists?.take(context.rows, copy) ?? copy([]);
    this.#root.planLayout(context.rows);
    // Buffers that one huge row has blown up are not kept.
    if (this.#mustStartOver || this.#hasLayoutChanged || this.bytes > this.#targetBytes * 4)
      this.#renewBuilders();
    else this.#root.clear(0, context.rows);
    context.rows = context.bytes = this.#flushedBytes = this.#runEnd = 0;
    this.#mustStartOver = this.#hasLayoutChanged = context.endsBatch = false;
    context.pendingBlobs &&= [];
    return batch;
  }

  /** The approximate size of the rows in the batch. */
  get bytes(): number {
    return this.#context.bytes + this.#context.rows * this.#root.width;
  }

  get #targetBytes(): number {
    const wanted = Math.max(BATCH_BYTES, this.#context.fields * BATCH_BYTES_PER_FIELD);
    return Math.min(wanted, this.#maxBatchBytes());
  }

  get #flushBytes(): number {
    return FLUSH_BYTES + this.#context.fields * FLUSH_BYTES_PER_FIELD;
  }

  /** Makes room for a run of at most `most` rows. Gives false if there is no loop, or the batch is full. */
  #beginRun(most: number): boolean {
    const context = this.#context;
    const room = Math.min(this.#flushBytes, this.#targetBytes - this.bytes);
    if (!this.#loop || room <= 0) return false;
    this.#runEnd = context.rows + Math.min(most, Math.ceil(room / this.#root.width), MAX_RUN_ROWS);
    this.#runBytes = context.bytes + room;
    this.#root.reserve(this.#runEnd);
    context.limit = context.bytes + MAX_ROW_BYTES - this.#root.width;
    return true;
  }

  #runLoop(rows: readonly unknown[], start: number, end: number): void {
    const context = this.#context;
    const first = context.rows;
    const expected = first + end - start;
    try {
      this.#loop!(rows, start, end, this.#runBytes);
    } catch (thrown) {
      if (thrown !== START_OVER && !(thrown instanceof ValueRejection)) throw thrown;
    } finally {
      if (context.rows < expected && this.#root.present[context.rows] === 1)
        this.#root.clear(context.rows, context.rows + 1);
    }
    for (let slot = first; this.#keyLists && slot < context.rows; slot++)
      context.bytes += this.#keyLists.note(
        slot,
        rows[start + slot - first] as Record<string, unknown>,
        this.columns,
      );
  }

  #flushTextIfDue(): void {
    if (this.bytes - this.#flushedBytes < this.#flushBytes / 2) return;
    this.#root.flushText();
    this.#flushedBytes = this.bytes;
  }

  #renewBuilders(): void {
    this.#root = new StructBuilder({ kind: 'struct', fields: this.columns }, this.#context, 0, this.#layout);
    this.#loop = undefined;
    this.#stableRows = 0;
  }

  #schemaChanged(): void {
    if (this.#loop) this.#stableRowsNeeded = Math.min(this.#stableRowsNeeded * 2, MAX_STABLE_ROWS);
    this.#columns = this.#loop = undefined;
    this.#stableRows = 0;
  }
}
