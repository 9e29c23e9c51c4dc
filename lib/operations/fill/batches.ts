// Reads the inputs of a fill in batches, and calls the user's function on several at once.
import { isYieldDue, yieldToEventLoop } from '../../async/yielding.js';
import type { RowSet } from '../../binding/addon.js';
import { type DecodeOptions, rowDecoderOf } from '../../columns/decode.js';
import { withOnlyRows } from '../../fragments/replace-columns.js';
import { type ScanPlan, scanFragments } from '../../fragments/scan.js';
import { columnsOf } from '../../table/fields.js';
import type { Fragment } from '../../table/generated/messages.js';

/** Some live rows of one fragment. */
export interface Selected {
  readonly fragment: Fragment;
  readonly rows: RowSet;
}

export type Row = Record<string, unknown>;

export interface BatchLimits extends DecodeOptions {
  readonly batchSize: number;
  /** A batch ends early once its rows take this many bytes. */
  readonly maxBytes: number;
}

/** The rows that are decoded without yielding. */
const DECODED_ROWS = 1024;

/** Gives the selected rows in order. A batch may have rows of several fragments. */
export async function* inputBatches(
  plan: Omit<ScanPlan, 'fragments' | 'outputs'>,
  selection: readonly Selected[],
  limits: BatchLimits,
): AsyncGenerator<Row[]> {
  const columns = columnsOf(plan.fields);
  const fragments = selection.map(({ fragment, rows }) => withOnlyRows(fragment, rows));
  let [rows, bytes] = [[] as Row[], 0];
  for await (const batch of scanFragments({ ...plan, fragments, outputs: columns.length })) {
    const rowBytes = batch.bytes / batch.rows;
    for (let start = 0, count; start < batch.rows; start += count) {
      if (isYieldDue()) await yieldToEventLoop();
      count = Math.min(limits.batchSize - rows.length, batch.rows - start, DECODED_ROWS);
      const decoded = rowDecoderOf(batch.exportPacked(start, count), columns, limits).slice(0, count);
      for (const row of decoded) rows.push(row as Row);
      bytes += count * rowBytes;
      if (rows.length < limits.batchSize && bytes < limits.maxBytes) continue;
      yield rows;
      [rows, bytes] = [[], 0];
    }
  }
  if (rows.length > 0) yield rows;
}

/** Gives the results of `run` in order. At most `concurrency` items have been started and not yet consumed. */
export async function* mapAhead<Item, Result>(
  items: AsyncIterable<Item>,
  concurrency: number,
  run: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  const running: Promise<Result>[] = [];
  for await (const item of items) {
    running.push(run(item));
    // A failure is reported when its turn comes.
    running.at(-1)!.catch(() => {});
    if (running.length === concurrency) yield await running.shift()!;
  }
  while (running.length > 0) yield await running.shift()!;
}
