// Recognises apache-arrow's tables, batches and readers by their shape, whichever copy made them.
import type { ArrowData } from '../columns/arrow-buffers.js';
import { isRecord } from '../options.js';
import { type ArrowSchema, isArrowSchema } from '../schema/from-arrow.js';

/** A `RecordBatch` from any copy of apache-arrow. */
export interface ArrowBatch {
  /** The batch's columns. */
  readonly schema: ArrowSchema;
  /** The number of rows in the batch. */
  readonly numRows: number;
  /** The batch's buffers, as apache-arrow's `Data` of a struct. */
  readonly data: object;
}

/** A `Table` from any copy of apache-arrow. */
export interface ArrowTable {
  /** The table's columns. */
  readonly schema: ArrowSchema;
  /** The number of rows in all batches of the table. */
  readonly numRows: number;
  /** The table's record batches, in order. */
  readonly batches: readonly ArrowBatch[];
}

/** A `RecordBatchReader` from any copy of apache-arrow. */
export interface ArrowReader {
  /** The columns of the reader's batches, known once the reader is open. */
  readonly schema: ArrowSchema;
  /** Whether the reader gives its batches asynchronously. */
  isAsync(): boolean;
  /** Reads the start of the input, which holds the schema. */
  open(): unknown;
}

export function isArrow(value: unknown): value is ArrowTable | ArrowBatch {
  // Rule out plain objects first: rows can each have a shape of their own, and V8 is slow to find that a new shape
  // lacks a property.
  if (!isRecord(value) || Object.getPrototypeOf(value) === Object.prototype) return false;
  return typeof value.getChildAt === 'function' && isArrowSchema(value.schema);
}

export function isArrowReader(value: unknown): value is ArrowReader {
  return (
    isRecord(value) && typeof value.isAsync === 'function' && typeof value.readRecordBatch === 'function'
  );
}

/** The buffers of each record batch of a table, or of a single batch, as struct arrays. */
export function dataOf(arrow: ArrowTable | ArrowBatch): ArrowData[] {
  return ('batches' in arrow ? arrow.batches : [arrow]).map(({ data }) => data as ArrowData);
}
