import type { Writable } from 'node:stream';
import type { RecordBatch, Table } from 'apache-arrow';
import type { Batch } from '../binding/addon.js';
import { isTurnDue, turn } from '../columns/pace.js';
import { type Tensor, checkTensorColumns } from '../columns/tensors.js';
import { toArrowSchema, toRecordBatch, toTable } from '../columns/to-arrow.js';
import { aWholeNumber, checkOptions } from '../options.js';
import type { Schema } from '../schema/types.js';
import type { FileParts } from '../sources/files/reading.js';
import { NativeSource } from '../sources/source.js';
import type { Location } from '../storage/location.js';
import type { ExportOptions } from './export-options.js';
import { columns, flattened, rowArrays, slices, tensors } from './outputs.js';
import type { ReadPlan } from './plan.js';
import { type ExportResult, toFile } from './to-file.js';

const DEFAULT_TENSOR_ROWS = 1024;

/**
 * Rows of one version or of a part, in the order they are stored. Nothing is read until a method is called, and
 * each call reads anew. A scan is also a source: writing one never makes JavaScript values.
 */
export class Scan<Row = Record<string, unknown>> extends NativeSource {
  readonly #plan: ReadPlan;

  /** @internal */
  constructor(plan: ReadPlan) {
    super();
    this.#plan = plan;
  }

  /** The columns that the scan gives. */
  get schema(): Schema {
    return JSON.parse(JSON.stringify(this.#plan.schema)) as Schema;
  }

  /**
   * Streams plain objects.
   *
   * @example
   * for await (const row of dataset.scan().rows()) console.log(row);
   */
  rows(): AsyncIterable<Row> {
    const plan = this.#plan;
    return { [Symbol.asyncIterator]: () => flattened(rowArrays(plan), plan.signal) as AsyncIterator<Row> };
  }

  /** Streams apache-arrow record batches of a few megabytes each. */
  batches(): AsyncIterable<RecordBatch> {
    const plan = this.#plan;
    return {
      async *[Symbol.asyncIterator]() {
        const schema = toArrowSchema(plan.schema);
        for await (const slice of slices(plan, () => Infinity)) yield toRecordBatch(slice, schema);
      },
    };
  }

  /**
   * Streams columns of numbers, booleans and vectors as typed arrays with their shapes. Each batch
   * but the last has exactly `batchSize` rows, by default 1,024. A null is an error.
   */
  tensors(options?: { readonly batchSize?: number }): AsyncIterable<Record<string, Tensor>> {
    const { batchSize = DEFAULT_TENSOR_ROWS } = checkOptions('tensors', options, {
      batchSize: aWholeNumber(1),
    });
    checkTensorColumns(this.#plan.schema.fields);
    return { [Symbol.asyncIterator]: () => tensors(this.#plan, batchSize) };
  }

  /** All rows as plain objects. */
  async toArray(): Promise<Row[]> {
    const all: Row[] = [];
    for await (const rows of rowArrays(this.#plan)) for (const row of rows) all.push(row as Row);
    return all;
  }

  /** All rows as an apache-arrow table. To transfer buffers to a worker, take them from `batches()`. */
  async toArrow(): Promise<Table> {
    const schema = toArrowSchema(this.#plan.schema);
    const batches = [];
    for await (const batch of this.#plan.batches(this.#plan.signal)) {
      batches.push(toRecordBatch(batch.handOver(), schema));
      if (isTurnDue()) await turn();
    }
    return toTable(batches, batches[0]?.schema ?? schema);
  }

  /** All rows by column: a typed array for numbers without nulls, else an array. */
  toColumns(): Promise<{ [Name in keyof Row]: ArrayLike<Row[Name]> }> {
    return columns(this.#plan) as Promise<{ [Name in keyof Row]: ArrayLike<Row[Name]> }>;
  }

  /**
   * Writes the rows to a Parquet, CSV, NDJSON or Arrow file, to a folder of them, or to a stream. A
   * file appears whole or not at all, and replaces one of its name.
   *
   * @example
   * await dataset.scan().toFile('s3://bucket/by-day', { format: 'parquet', partitionBy: ['day'] });
   */
  toFile(location: Location | Writable, options?: ExportOptions): Promise<ExportResult> {
    return toFile(this.#plan, location, options);
  }

  /** @internal */
  get knownRows(): number | undefined {
    return this.#plan.knownRows;
  }

  /** @internal */
  override get files(): FileParts | undefined {
    return this.#plan.files;
  }

  /** @internal */
  readNative(stopped: AbortSignal): { schema: Schema; batches: AsyncIterable<Batch> } {
    const { schema, signal, batches } = this.#plan;
    return { schema, batches: batches(signal ? AbortSignal.any([signal, stopped]) : stopped) };
  }
}
