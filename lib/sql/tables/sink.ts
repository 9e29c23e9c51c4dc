// A target for INSERT INTO that the application supplies.
import type { RecordBatch } from 'apache-arrow';
import { toArrowSchema, toRecordBatch } from '../../columns/index.js';
import { writerRules, writerSettings } from '../../ingest/index.js';
import type { ReadPlan } from '../../operations/index.js';
import { type Rules, aFunction, checkOption, checkOptions, checkValue, isRecord } from '../../options.js';
import { Scan } from '../../reader/index.js';
import type { ArrowSchema, Schema } from '../../schema/index.js';
import { classifySource } from '../../sources/index.js';
import type { CommandResult } from '../result.js';
import { ConformingReader } from './conforming-reader.js';
import { type Relation, unsupportedAction } from './relation.js';

/** A target of your own for `INSERT INTO`. Pass it to {@link Database.registerSink}. */
export interface Sink {
  /** The sink's columns. Inserted rows are converted to these types before the sink sees them. */
  readonly schema: Schema | ArrowSchema;
  /** Called once for each `INSERT`, to make the writer that takes its rows. */
  readonly open: () => SinkWriter | Promise<SinkWriter>;
}

/** Takes the rows of one `INSERT` into a {@link Sink}. Each call is awaited before the next is made. */
export interface SinkWriter {
  /** Takes the next rows. The batch has the sink's columns, and is yours to keep. */
  write(batch: RecordBatch): unknown;
  /** Called once after the last batch, if the statement has succeeded. */
  commit(): unknown;
  /** Called instead of `commit` if the statement fails or is stopped, and after a `commit` that throws. */
  abort(reason: unknown): unknown;
}

type CheckedSink = Sink & { readonly schema: Schema };

const rules: Rules<Sink> = { schema: writerRules.schema, open: aFunction };

export function checkSink(sink: Sink): CheckedSink {
  const { schema, open } = checkOptions('registerSink', sink, rules);
  checkOption('registerSink', 'schema', schema, rules.schema);
  checkOption('registerSink', 'open', open, rules.open);
  return { schema: writerSettings({ schema }).schema!, open: open! } as CheckedSink;
}

export function sinkTable(name: string, { schema, open }: CheckedSink): Relation {
  async function insert(rows: ReadPlan, overwrite: boolean, signal: AbortSignal): Promise<CommandResult> {
    if (overwrite) throw unsupportedAction('overwrite', name, 'it is a sink');
    const writer = await open();
    for (const method of ['write', 'commit', 'abort'] as const)
      checkValue(`The ${method} of sink ${name}`, isRecord(writer) ? writer[method] : undefined, aFunction);
    try {
      const arrowSchema = toArrowSchema(schema);
      let rowsWritten = 0;
      for await (const batch of new ConformingReader(
        classifySource(new Scan(rows)),
        schema,
        signal,
      ).batches()) {
        rowsWritten += batch.rows;
        await writer.write(toRecordBatch(batch.export(0, batch.rows), arrowSchema));
      }
      signal.throwIfAborted();
      await writer.commit();
      return { rowsWritten };
    } catch (error) {
      // A failure of `abort` is dropped, so that the caller sees why the statement failed.
      await (async () => writer.abort(error))().catch(() => {});
      throw error;
    }
  }

  function read(): never {
    throw unsupportedAction('read', name, 'it is a sink');
  }
  return { label: name, fields: schema.fields, read, insert };
}
