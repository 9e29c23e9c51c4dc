// Recognises apache-arrow's tables, batches and readers by their shape, whichever copy made them.
import type { ArrowData } from '../columns/arrow-buffers.js';
import { isRecord } from '../options.js';
import { type ArrowSchema, isArrowSchema } from '../schema/from-arrow.js';

/** A `RecordBatch` from any copy of apache-arrow. */
export interface ArrowBatch {
  readonly schema: ArrowSchema;
  readonly numRows: number;
  readonly data: object;
}

/** A `Table` from any copy of apache-arrow. */
export interface ArrowTable {
  readonly schema: ArrowSchema;
  readonly numRows: number;
  readonly batches: readonly ArrowBatch[];
}

/** A `RecordBatchReader` from any copy of apache-arrow. */
export interface ArrowReader {
  readonly schema: ArrowSchema;
  isAsync(): boolean;
  open(): unknown;
}

export function isArrow(value: unknown): value is ArrowTable | ArrowBatch {
  // Plain rows can each have a shape of their own, and V8 is slow to find a name missing from a new shape.
  if (!isRecord(value) || Object.getPrototypeOf(value) === Object.prototype) return false;
  return typeof value.getChildAt === 'function' && isArrowSchema(value.schema);
}

export function isArrowReader(value: unknown): value is ArrowReader {
  return (
    isRecord(value) && typeof value.isAsync === 'function' && typeof value.readRecordBatch === 'function'
  );
}

/** The struct array of each batch. */
export function dataOf(arrow: ArrowTable | ArrowBatch): ArrowData[] {
  return ('batches' in arrow ? arrow.batches : [arrow]).map(({ data }) => data as ArrowData);
}
