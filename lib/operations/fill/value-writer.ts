// Writes what a fill's function returns to files, which have one row for each row that it was given.
import { LanceError, amended, show, showPath } from '../../errors.js';
import type { FragmentWriter, WrittenFile } from '../../fragments/fragment-writer.js';
import { type BatchSink, BatchWriter } from '../../ingest/batch-writer.js';
import { SourceReader } from '../../ingest/source-reader.js';
import { WriteProgress } from '../../ingest/write-progress.js';
import { WriteSchema } from '../../ingest/write-schema.js';
import type { WriterSettings } from '../../ingest/options.js';
import { classifySource } from '../../sources/source.js';
import { type StoredField, columnsOf } from '../../table/fields.js';
import { option, phrase, termsOf } from '../../wording.js';
import type { Row } from './batches.js';

export class ValueWriter {
  readonly #outputs: readonly StoredField[];
  readonly #batches: BatchWriter;
  readonly #reader: SourceReader;
  readonly #progress = new WriteProgress({});
  #file: FragmentWriter | undefined;
  /** The number of the row after the last that has been asked for. */
  #end: number;

  /** `firstRow` is the number by which errors know the first row. */
  constructor(
    outputs: readonly StoredField[],
    settings: WriterSettings,
    firstRow: number,
    newFile: () => FragmentWriter,
    stopped: AbortSignal,
  ) {
    const schema = new WriteSchema(
      undefined,
      { ...settings, schema: { fields: columnsOf(outputs) }, types: [] },
      {},
    );
    const sink: BatchSink = {
      bytesWritten: 0,
      write: (batch, _fields, _skipsFaults, _refused, pending) => {
        // Checked here too, because a source may never end.
        if (this.#progress.rowsRead > this.#end) throw wrongCount('more rows than it was given', this.#end);
        return (this.#file ??= newFile()).write(batch, outputs, false, [], pending);
      },
    };
    this.#outputs = outputs;
    this.#end = this.#progress.rowsRead = firstRow;
    this.#batches = new BatchWriter(schema, this.#progress, stopped, sink, settings.memoryLimit);
    this.#reader = new SourceReader(this.#batches);
  }

  /** Adds the function's `result` for `count` rows, which are `inputs`. */
  async add(result: unknown, count: number, inputs: readonly Row[]): Promise<void> {
    const start = (this.#end += count) - count;
    try {
      if (result === undefined) throw wrongCount(`nothing for ${count} rows`, start);
      await this.#reader.read(classifySource(result));
      const { rowsRead } = this.#progress;
      if (rowsRead !== this.#end)
        throw wrongCount(`${rowsRead - start} rows for ${count}`, Math.min(rowsRead, this.#end));
    } catch (error) {
      await this.#reader.close();
      throw this.#explained(error, inputs, start);
    }
  }

  /** Finishes the file of the rows that have been added since the last call. There must be some. */
  async finishFile(): Promise<WrittenFile> {
    await this.#batches.flush().catch((error: unknown) => Promise.reject(this.#explained(error, [], 0)));
    const [file] = await this.#file!.finish();
    this.#file = undefined;
    return file!;
  }

  /** Adds a bad row's inputs to its error, and leaves out the advice that holds only for writes. */
  #explained(error: unknown, inputs: readonly Row[], start: number): unknown {
    if (!(error instanceof LanceError)) return error;
    const { problem, remedy } = error.wording;
    const given = error.row === undefined ? undefined : inputs[error.row - start];
    const names = this.#outputs.map(({ name }) => showPath([name])).join(', ');
    const ways = remedy.flatMap((way) => {
      const options = termsOf(way).map((term) => term.option);
      if (options.includes('newColumns')) return [`return only ${names}`];
      return options.includes('onBadRow') || options.includes('mode') ? [] : [way];
    });
    if (!given && ways.length === remedy.length && ways.every((way, index) => way === remedy[index]))
      return error;
    return amended(error, {
      problem: given ? phrase`${problem} That row's inputs were ${show(given)}.` : problem,
      remedy: ways,
      option: undefined,
    });
  }
}

function wrongCount(what: string, row: number): LanceError {
  return new LanceError('INVALID_VALUE', phrase`Row ${row}: ${option('run')} returned ${what}.`, {
    remedy: 'return one row for each, with null where there is no value',
    row,
  });
}
