import type { Writable } from 'node:stream';
import type { RecordBatch, Table } from 'apache-arrow';
import { type Tensor, checkTensorColumns } from '../columns/tensors.js';
import type { ExportOptions } from '../export/options.js';
import { type ExportResult, toFile } from '../export/to-file.js';
import { plainCopy } from '../json.js';
import {
  flattened,
  readColumns,
  readTable,
  recordBatches,
  rowArrays,
  tensors,
} from '../operations/scan/outputs.js';
import { type LatePlan, type ReadPlan, withBlobsFetched } from '../operations/scan/plan.js';
import { aWholeNumber, checkOptions } from '../options.js';
import type { Schema } from '../schema/types.js';
import type { FileBatchReader } from '../sources/files/reading.js';
import { type BatchConsumer, NativeSource } from '../sources/source.js';
import type { Location } from '../storage/location.js';
import { ReadSet } from '../table/read-set.js';

const DEFAULT_TENSOR_ROWS = 1024;

/**
 * Some rows of one version or of a part, or those of a SQL query. Nothing is
 * read until a method is called, and each call reads anew. A scan is also a source: writing one never makes
 * JavaScript values.
 *
 * Blobs are handles in rows and columns, and binary values in Arrow data and files.
 *
 * A read fails with `CORRUPT` for a damaged file, `NOT_FOUND` for one that has been cleaned up, and `STORAGE`
 * if the store fails.
 */
export class Scan<Row = Record<string, unknown>> extends NativeSource {
  readonly #plan: ReadPlan | LatePlan;

  /** @internal */
  constructor(plan: ReadPlan | LatePlan) {
    super();
    this.#plan = plan;
  }

  /** The columns that the scan gives. A SQL query knows them once it has been read. */
  get schema(): Schema {
    return plainCopy(this.#plan.schema);
  }

  /**
   * Streams the rows as plain objects.
   *
   * @example
   * for await (const row of dataset.scan().rows()) console.log(row);
   */
  rows(): AsyncIterable<Row> {
    const rows = (): AsyncIterator<unknown> =>
      flattened(
        this.#streaming((plan) => announced(plan, rowArrays(plan))),
        this.#plan.signal,
      );
    return { [Symbol.asyncIterator]: rows as () => AsyncIterator<Row> };
  }

  /** Streams apache-arrow record batches of a few megabytes each. */
  batches(): AsyncIterable<RecordBatch> {
    return {
      [Symbol.asyncIterator]: () =>
        this.#streaming((plan) => announced(plan, recordBatches(withBlobsFetched(plan)))),
    };
  }

  /**
   * Streams columns of numbers, booleans and vectors as typed arrays with their shapes. Each batch
   * but the last has exactly `batchSize` rows, by default 1,024. A null is an error.
   */
  tensors(options?: { readonly batchSize?: number | undefined }): AsyncIterable<Record<string, Tensor>> {
    const { batchSize = DEFAULT_TENSOR_ROWS } = checkOptions('tensors', options, {
      batchSize: aWholeNumber(1),
    });
    if (!('begin' in this.#plan)) checkTensorColumns(this.#plan.schema.fields);
    return {
      [Symbol.asyncIterator]: () => this.#streaming((plan) => announced(plan, tensors(plan, batchSize))),
    };
  }

  /** Reads all rows into an array of plain objects. */
  async toArray(): Promise<Row[]> {
    const all: Row[] = [];
    for await (const rows of this.#streaming(rowArrays)) for (const row of rows) all.push(row as Row);
    return all;
  }

  /**
   * Reads all rows into an apache-arrow table. To transfer buffers to a worker, take them from `batches()`
   * instead.
   */
  toArrow(): Promise<Table> {
    return this.#withPlan((plan) => readTable(withBlobsFetched(plan)));
  }

  /**
   * Reads all rows into an object of columns: a typed array for numbers without nulls, and otherwise an
   * array.
   */
  toColumns(): Promise<{ [Name in keyof Row]: ArrayLike<Row[Name]> }> {
    return this.#withPlan(readColumns) as Promise<{ [Name in keyof Row]: ArrayLike<Row[Name]> }>;
  }

  /**
   * Writes the rows to a Parquet, CSV, NDJSON, Arrow, Avro or Excel file, to a folder of them, or to a stream. A
   * file appears whole or not at all, and replaces one of its name.
   *
   * @example
   * await dataset.scan().toFile('s3://bucket/by-day', { format: 'parquet', partitionBy: ['day'] });
   */
  toFile(location: Location | Writable, options?: ExportOptions): Promise<ExportResult> {
    return this.#withPlan((plan) => toFile(withBlobsFetched(plan), location, options), options?.signal);
  }

  /** @internal */
  get knownRows(): number | undefined {
    return 'begin' in this.#plan ? undefined : this.#plan.knownRows;
  }

  /** @internal */
  override get files(): FileBatchReader | undefined {
    return 'begin' in this.#plan ? undefined : this.#plan.files;
  }

  /** @internal */
  readNative(stopped: AbortSignal, take: BatchConsumer): Promise<void> {
    const read = ({ schema, signal, batches }: ReadPlan): Promise<void> =>
      take(schema, batches(signal ? AbortSignal.any([signal, stopped]) : stopped));
    return this.#withPlan(read, stopped);
  }

  async #withPlan<T>(read: (plan: ReadPlan) => Promise<T>, stopped?: AbortSignal): Promise<T> {
    if (!('begin' in this.#plan)) return read(this.#plan);
    const plan = await this.#plan.begin(stopped);
    return read(plan).finally(() => plan.close());
  }

  #streaming<T>(read: (plan: ReadPlan) => AsyncGenerator<T>): AsyncGenerator<T> {
    return 'begin' in this.#plan ? streamLatePlan(this.#plan, read) : read(this.#plan);
  }
}

async function* streamLatePlan<T>(
  late: LatePlan,
  read: (plan: ReadPlan) => AsyncGenerator<T>,
): AsyncGenerator<T> {
  const plan = await late.begin(undefined);
  try {
    yield* read(plan);
  } finally {
    await plan.close();
  }
}

/** Gives `items`, and tells any overwrite in progress that these rows may be its source. */
async function* announced<T>({ reads = [] }: ReadPlan, items: AsyncGenerator<T>): AsyncGenerator<T> {
  const announce = (): void => reads.forEach((read) => ReadSet.recordStreamed(read));
  try {
    for await (const item of items) {
      announce();
      yield item;
    }
  } finally {
    announce();
  }
}
