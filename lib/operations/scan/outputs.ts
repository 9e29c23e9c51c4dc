// The forms in which a scan gives its rows.
import type { RecordBatch, Table } from 'apache-arrow';
import { isYieldDue, yieldToEventLoop } from '../../async/yielding.js';
import type { Batch, ExportedArray } from '../../binding/addon.js';
import { decodeColumn, rowDecoderOf } from '../../columns/decode.js';
import {
  type Tensor,
  checkTensorColumns,
  concatNumbers,
  concatTensors,
  toTensor,
} from '../../columns/tensors.js';
import { toArrowSchema, toRecordBatch, toTable } from '../../columns/to-arrow.js';
import { isTypedArray } from '../../columns/values/kinds.js';
import { countFields } from '../../schema/limits.js';
import type { ReadPlan } from './plan.js';

/** The JavaScript values that are made without yielding: about a millisecond's work. */
const VALUES_PER_STEP = 16_384;

/** The rows that are copied out of a batch at once, which spreads the cost that each column has. */
const SLICE_ROWS = 8192;

/**
 * The Arrow arrays that are handed over without yielding: about two milliseconds' work. They are counted and
 * not timed, because a clock would also count garbage collection.
 */
const ARRAYS_PER_TURN = 256;

/** Copies of the plan's rows, in slices of `wanted()` rows. A slice is shorter where a native batch ends. */
async function* slices(
  plan: ReadPlan,
  wanted: () => number,
  method: 'export' | 'exportPacked' = 'export',
): AsyncGenerator<ExportedArray> {
  for await (const batch of plan.batches(plan.signal)) {
    for (let start = 0, count; start < batch.rows; start += count) {
      count = Math.min(wanted(), batch.rows - start);
      if (isYieldDue()) await yieldToEventLoop();
      plan.signal?.throwIfAborted();
      yield batch[method](start, count);
    }
  }
}

export async function* rowArrays(plan: ReadPlan): AsyncGenerator<unknown[]> {
  const step = rowsPerStep(plan);
  for await (const slice of slices(plan, () => Math.max(step, SLICE_ROWS), 'exportPacked')) {
    const decoder = rowDecoderOf(slice, plan.schema.fields, plan);
    for (let start = 0; start < slice.length; start += step) {
      if (isYieldDue()) await yieldToEventLoop();
      plan.signal?.throwIfAborted();
      yield decoder.slice(start, Math.min(start + step, slice.length));
    }
  }
}

export async function* recordBatches(plan: ReadPlan): AsyncGenerator<RecordBatch> {
  const schema = toArrowSchema(plan.schema);
  for await (const slice of slices(plan, () => Infinity)) yield toRecordBatch(slice, schema);
}

/**
 * Reads all rows into an Arrow table. The buffers go to JavaScript together at the end, because V8 starts a
 * full garbage collection for every 64 MB of buffers that it is given, and those would compete with decoding.
 */
export async function readTable(plan: ReadPlan): Promise<Table> {
  const schema = toArrowSchema(plan.schema);
  const [held, batches] = [[] as Batch[], [] as RecordBatch[]];
  try {
    for await (const batch of plan.batches(plan.signal)) held.push(batch.take());
    const batchesPerTurn = Math.ceil(ARRAYS_PER_TURN / (countFields(plan.schema.fields) + 1));
    for (const batch of held) {
      if (batches.push(toRecordBatch(batch.exportAndClose(), schema)) % batchesPerTurn === 0)
        await yieldToEventLoop();
    }
  } finally {
    for (const batch of held) batch.close();
  }
  return toTable(batches, batches[0]?.schema ?? schema);
}

/**
 * Iterates over the items of `arrays`. It is written by hand, because an async generator costs three times as
 * much for each item.
 */
export function flattened<T>(
  arrays: AsyncGenerator<T[]>,
  signal: AbortSignal | undefined,
): AsyncIterableIterator<T> {
  let items: T[] = [];
  let index = 0;
  let refill: Promise<boolean> | undefined;

  async function readNext(): Promise<boolean> {
    const loaded = await arrays.next().finally(() => (refill = undefined));
    // The last items are dropped after an abort, which `arrays` may have ended without noticing.
    if (loaded.done && index < items.length) signal?.throwIfAborted();
    [items, index] = [loaded.done ? [] : loaded.value, 0];
    return !loaded.done;
  }

  const iterator: AsyncIterableIterator<T> = {
    [Symbol.asyncIterator]: () => iterator,
    next() {
      if (index < items.length && !signal?.aborted)
        return Promise.resolve({ done: false, value: items[index++]! });
      refill ??= readNext();
      return refill.then((hasMore) => (hasMore ? iterator.next() : { done: true, value: undefined }));
    },
    async return() {
      items = [];
      await arrays.return(undefined);
      return { done: true, value: undefined };
    },
  };
  return iterator;
}

export async function* tensors(plan: ReadPlan, batchSize: number): AsyncGenerator<Record<string, Tensor>> {
  const { fields } = plan.schema;
  checkTensorColumns(fields);
  let parts: Tensor[][] = [];
  let rows = 0;
  const joined = (): Record<string, Tensor> =>
    Object.fromEntries(
      fields.map(({ name }, index) => [name, concatTensors(parts.map((part) => part[index]!))]),
    );

  for await (const slice of slices(plan, () => batchSize - rows)) {
    parts.push(fields.map((field, index) => toTensor(slice.children[index]!, field, plan)));
    rows += slice.length;
    if (rows < batchSize) continue;
    yield joined();
    [parts, rows] = [[], 0];
  }
  if (rows > 0) yield joined();
}

export async function readColumns(plan: ReadPlan): Promise<Record<string, ArrayLike<unknown>>> {
  const { fields } = plan.schema;
  const decode = (slice: ExportedArray | undefined, index: number): ArrayLike<unknown> =>
    decodeColumn(slice?.children[index] ?? NO_ROWS, fields[index]!.type, plan, [fields[index]!.name]);
  const parts: ArrayLike<unknown>[][] = fields.map(() => []);
  for await (const slice of slices(plan, () => SLICE_ROWS)) {
    for (const [index, column] of parts.entries()) {
      column.push(decode(slice, index));
      if (isYieldDue()) await yieldToEventLoop();
    }
  }

  const entries = [];
  for (const [index, column] of parts.entries()) {
    const { name, type } = fields[index]!;
    const isNested = 'item' in type || 'fields' in type || 'key' in type;
    entries.push([
      name,
      column.length === 0 ? (isNested ? [] : decode(undefined, index)) : await concatColumn(column),
    ] as const);
  }
  return Object.fromEntries(entries);
}

const NO_ROWS: ExportedArray = { length: 0, nullCount: 0, values: new ArrayBuffer(0), children: [] };

async function concatColumn(parts: readonly ArrayLike<unknown>[]): Promise<ArrayLike<unknown>> {
  if (parts.every(isTypedArray)) return concatNumbers(parts as never);
  const all: unknown[] = [];
  for (const part of parts) {
    for (let index = 0; index < part.length; index++) all.push(part[index]);
    if (isYieldDue()) await yieldToEventLoop();
  }
  return all;
}

function rowsPerStep({ schema }: ReadPlan): number {
  return Math.ceil(VALUES_PER_STEP / (countFields(schema.fields) + 1));
}
