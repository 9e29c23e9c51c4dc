import type { Batch } from '../binding/addon.js';
import { addon, native } from '../binding/load.js';
import { show } from '../errors.js';
import { MAX_ROW_BYTES, TOO_LARGE, countFields } from '../schema/limits.js';
import type { Field } from '../schema/types.js';
import type { Context } from './builders/builder.js';
import { createBuilder } from './builders/create.js';
import { START_OVER } from './builders/infer.js';
import { StructBuilder } from './builders/struct.js';
import { ValueRejection, pastLimit } from './value-rejection.js';
import { type RowLoop, generateRowLoop } from './row-loop.js';
import { isArrowRow, isStruct, kindOf } from './values/kinds.js';

export type BatcherSettings = Pick<
  Context,
  'newColumns' | 'allowsNullStructs' | 'hints' | 'hintsAreColumns'
> & {
  /** The most that a batch should hold. */
  readonly maxBatchBytes: number;
};

/** A batch of this size stays in the CPU's cache. Wide ones are larger, to spread each column's cost. */
const BATCH_BYTES = 1 << 20;
const BATCH_BYTES_PER_FIELD = 16 << 10;

/** How much is added between two moves of text into buffers. */
const SETTLE_BYTES = 32 << 10;
const SETTLE_BYTES_PER_FIELD = 512;

/** Rows that a schema must hold unchanged before a loop is generated for it. Doubles each time. */
const FIRST_QUIET_ROWS = 32;
const MAX_QUIET_ROWS = 8192;

/** Turns rows into batches, inferring the columns and types that the schema lacks. */
export class RowBatcher {
  readonly #context: Context;
  readonly #maxBatchBytes: number;
  #root!: StructBuilder;
  #columns: readonly Field[] | undefined;
  #loop: RowLoop | undefined;
  #quietRows = 0;
  #quietRowsNeeded = FIRST_QUIET_ROWS;
  #settledBytes = 0;
  #mustStartOver = false;

  constructor(columns: readonly Field[], { maxBatchBytes, ...settings }: BatcherSettings) {
    const context: Context = {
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

  /** The same array for as long as nothing is inferred. */
  get columns(): readonly Field[] {
    return (this.#columns ??= this.#root.type.fields);
  }

  get rows(): number {
    return this.#context.rows;
  }

  /** Whether `take` should be called before more rows are added. */
  get isFull(): boolean {
    // Rows without any key wait for a column: they take a byte each, and no file could hold them.
    return this.#mustStartOver || (this.bytes >= this.#targetBytes && this.#context.fields > 0);
  }

  /** Adds rows from `start` on for a moment, as long as they are ordinary. Says how many. */
  addOrdinary(rows: readonly unknown[], start: number): number {
    const context = this.#context;
    if (!this.#loop || this.bytes >= this.#targetBytes) return 0;
    const first = context.rows;
    const room = Math.min(this.#settleBytes, this.#targetBytes - this.bytes);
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
    this.#settleIfDue();
    return context.rows - first;
  }

  /**
   * Adds any row, or gives the reason why not and stays as it was.
   * False means that the row needs an empty batch: `take` this one and add it again.
   */
  add(row: unknown): boolean | ValueRejection {
    if (!isStruct(row)) {
      if (isArrowRow(row)) {
        return new ValueRejection(
          row,
          'this is a row of an Arrow table, which gives some values rounded',
          'Pass the table itself',
        );
      }
      return new ValueRejection(
        row,
        `${show(row)} is ${kindOf(row)}, but a row is an object with keys of its own`,
        'Convert it',
      );
    }
    const context = this.#context;
    const root = this.#root;
    const { rows: slot, bytes } = context;
    if (root.width > MAX_ROW_BYTES) return pastLimit(row, TOO_LARGE);
    const changes: Context['changes'] = (context.changes = []);
    context.limit = bytes + MAX_ROW_BYTES - root.width;
    try {
      if (root.children.length === 0) root.form();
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
    else if (++this.#quietRows === this.#quietRowsNeeded) this.#loop = generateRowLoop(root, context);
    this.#settleIfDue();
    return true;
  }

  /** Copies the rows so far to native memory, and starts an empty batch. */
  take(): Batch {
    const context = this.#context;
    this.#root.settle();
    const batch = native(() => addon().Batch.fromRows(this.#root.node(), context.rows));
    // Buffers that one huge row has blown up are not kept.
    if (this.#mustStartOver || this.bytes > this.#targetBytes * 4) this.#renewBuilders();
    else this.#root.clear(0, context.rows);
    context.rows = context.bytes = this.#settledBytes = 0;
    this.#mustStartOver = false;
    return batch;
  }

  /** About what the rows so far take. */
  get bytes(): number {
    return this.#context.bytes + this.#context.rows * this.#root.width;
  }

  get #targetBytes(): number {
    return Math.min(Math.max(BATCH_BYTES, this.#context.fields * BATCH_BYTES_PER_FIELD), this.#maxBatchBytes);
  }

  get #settleBytes(): number {
    return SETTLE_BYTES + this.#context.fields * SETTLE_BYTES_PER_FIELD;
  }

  #settleIfDue(): void {
    if (this.bytes - this.#settledBytes < this.#settleBytes / 2) return;
    this.#root.settle();
    this.#settledBytes = this.bytes;
  }

  #renewBuilders(): void {
    this.#root = new StructBuilder({ kind: 'struct', fields: this.columns }, this.#context, 0);
    this.#loop = undefined;
    this.#quietRows = 0;
  }

  #schemaChanged(): void {
    if (this.#loop) this.#quietRowsNeeded = Math.min(this.#quietRowsNeeded * 2, MAX_QUIET_ROWS);
    this.#columns = this.#loop = undefined;
    this.#quietRows = 0;
  }
}
