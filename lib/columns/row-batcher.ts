import type { Batch } from '../binding/addon.js';
import { addon, native } from '../binding/load.js';
import { show } from '../errors.js';
import { MAX_ROW_BYTES, TOO_LARGE, countFields } from '../schema/limits.js';
import type { Field } from '../schema/types.js';
import type { BuilderContext } from './builders/builder.js';
import { createBuilder } from './builders/create.js';
import { START_OVER } from './builders/infer.js';
import { StructBuilder } from './builders/struct.js';
import { ValueRejection, pastLimit } from './value-rejection.js';
import { type RowLoop, generateRowLoop } from './row-loop.js';
import { isArrowRow, isStruct, kindOf } from './values/kinds.js';

export type BatcherSettings = Pick<
  BuilderContext,
  'newColumns' | 'allowsNullStructs' | 'hints' | 'hintsAreColumns'
> & {
  /** The most bytes that a batch should hold. */
  readonly maxBatchBytes: number;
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

/**
 * The rows that must pass without a schema change before a loop is generated. It doubles whenever a loop is
 * discarded.
 */
const FIRST_STABLE_ROWS = 32;
const MAX_STABLE_ROWS = 8192;

/** Turns rows into batches, inferring the columns and types that the schema lacks. */
export class RowBatcher {
  readonly #context: BuilderContext;
  readonly #maxBatchBytes: number;
  #root!: StructBuilder;
  #columns: readonly Field[] | undefined;
  #loop: RowLoop | undefined;
  #stableRows = 0;
  #stableRowsNeeded = FIRST_STABLE_ROWS;
  #flushedBytes = 0;
  #mustStartOver = false;

  constructor(columns: readonly Field[], { maxBatchBytes, ...settings }: BatcherSettings) {
    const context: BuilderContext = {
      rows: 0,
      bytes: 0,
      limit: 0,
      fields: countFields(columns),
      changes: undefined,
      batchBytes: Math.min(BATCH_BYTES, maxBatchBytes),
      create: (type, depth) => createBuilder(type, context, depth),
      ...settings,
    };
    this.#context = context;
    this.#maxBatchBytes = maxBatchBytes;
    this.#columns = columns;
    this.#renewBuilders();
  }

  /** The columns so far, with those that were inferred. It is the same array until the schema changes. */
  get columns(): readonly Field[] {
    return (this.#columns ??= this.#root.type.fields);
  }

  get rows(): number {
    return this.#context.rows;
  }

  /** Whether `take` should be called before more rows are added. */
  get isFull(): boolean {
    // A batch without columns is never full: its rows take a byte each, and no file could hold them.
    return this.#mustStartOver || (this.bytes >= this.#targetBytes && this.#context.fields > 0);
  }

  /**
   * Adds a short run of rows from `start` on with the generated loop, and gives their number. It stops before a
   * row that the loop cannot finish, and gives 0 if there is no loop or the batch is full. Pass the next row to
   * `add` then.
   */
  addOrdinary(rows: readonly unknown[], start: number): number {
    const context = this.#context;
    if (!this.#loop || this.bytes >= this.#targetBytes) return 0;
    const first = context.rows;
    const room = Math.min(this.#flushBytes, this.#targetBytes - this.bytes);
    const count = Math.min(rows.length - start, Math.ceil(room / this.#root.width));
    this.#root.reserve(first + count);
    context.limit = context.bytes + MAX_ROW_BYTES - this.#root.width;
    try {
      this.#loop(rows, start, start + count, context.bytes + room);
    } catch (thrown) {
      if (thrown !== START_OVER && !(thrown instanceof ValueRejection)) throw thrown;
    } finally {
      if (this.#root.present[context.rows] === 1) this.#root.clear(context.rows, context.rows + 1);
    }
    this.#flushTextIfDue();
    return context.rows - first;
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
    this.#flushTextIfDue();
    return true;
  }

  /** Copies the rows so far to native memory, and starts an empty batch. */
  take(): Batch {
    const context = this.#context;
    this.#root.flushText();
    const batch = native(() => addon().Batch.fromRows(this.#root.node(), context.rows));
    // Buffers that one huge row has blown up are not kept.
    if (this.#mustStartOver || this.bytes > this.#targetBytes * 4) this.#renewBuilders();
    else this.#root.clear(0, context.rows);
    context.rows = context.bytes = this.#flushedBytes = 0;
    this.#mustStartOver = false;
    return batch;
  }

  /** The approximate size of the rows in the batch. */
  get bytes(): number {
    return this.#context.bytes + this.#context.rows * this.#root.width;
  }

  get #targetBytes(): number {
    return Math.min(Math.max(BATCH_BYTES, this.#context.fields * BATCH_BYTES_PER_FIELD), this.#maxBatchBytes);
  }

  get #flushBytes(): number {
    return FLUSH_BYTES + this.#context.fields * FLUSH_BYTES_PER_FIELD;
  }

  #flushTextIfDue(): void {
    if (this.bytes - this.#flushedBytes < this.#flushBytes / 2) return;
    this.#root.flushText();
    this.#flushedBytes = this.bytes;
  }

  #renewBuilders(): void {
    this.#root = new StructBuilder({ kind: 'struct', fields: this.columns }, this.#context, 0);
    this.#loop = undefined;
    this.#stableRows = 0;
  }

  #schemaChanged(): void {
    if (this.#loop) this.#stableRowsNeeded = Math.min(this.#stableRowsNeeded * 2, MAX_STABLE_ROWS);
    this.#columns = this.#loop = undefined;
    this.#stableRows = 0;
  }
}
