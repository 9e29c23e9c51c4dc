// A target for INSERT INTO that the application supplies.
import type { RecordBatch } from 'apache-arrow';
import { toArrowSchema, toRecordBatch } from '../../columns/to-arrow.js';
import { writerRules, writerSettings } from '../../ingest/options.js';
import { type Rules, aFunction, checkOptions, checkValue, isRecord } from '../../options.js';
import type { ReadPlan } from '../../operations/scan/plan.js';
import { Scan } from '../../reader/scan.js';
import type { ArrowSchema } from '../../schema/from-arrow.js';
import type { Schema } from '../../schema/types.js';
import { classifySource } from '../../sources/source.js';
import type { Done } from '../result.js';
import { Conformed } from './conformed.js';
import { type Relation, cannot } from './relation.js';

/** Where `INSERT INTO` can send rows. */
export interface Sink {
  readonly schema: Schema | ArrowSchema;
  /** Called for each statement. */
  readonly open: () => SinkWriter | Promise<SinkWriter>;
}

/** Takes one statement's rows. Each call is awaited before the next. */
export interface SinkWriter {
  /** The batch has the sink's columns, and is yours to keep. */
  write(batch: RecordBatch): unknown;
  /** Called after the last batch. */
  commit(): unknown;
  /** Called instead of `commit` if the statement fails or is stopped, and after a `commit` that throws. */
  abort(reason: unknown): unknown;
}

type CheckedSink = Sink & { readonly schema: Schema };

const rules: Rules<Sink> = { schema: writerRules.schema, open: aFunction };

export function checkSink(sink: Sink): CheckedSink {
  const { schema, open } = checkOptions('registerSink', sink, rules);
  checkValue('registerSink: schema', schema, rules.schema);
  checkValue('registerSink: open', open, rules.open);
  return { schema: writerSettings({ schema }).schema!, open: open! } as CheckedSink;
}

export function sinkTable(name: string, { schema, open }: CheckedSink): Relation {
  async function insert(rows: ReadPlan, overwrite: boolean, signal: AbortSignal): Promise<Done> {
    if (overwrite) throw cannot('overwrite', name, 'it is a sink');
    const writer = await open();
    for (const method of ['write', 'commit', 'abort'] as const)
      checkValue(`The ${method} of sink ${name}`, isRecord(writer) ? writer[method] : undefined, aFunction);
    try {
      const arrowSchema = toArrowSchema(schema);
      let rowsWritten = 0;
      for await (const batch of new Conformed(classifySource(new Scan(rows)), schema, signal).batches()) {
        rowsWritten += batch.rows;
        await writer.write(toRecordBatch(batch.export(0, batch.rows), arrowSchema));
      }
      signal.throwIfAborted();
      await writer.commit();
      return { rowsWritten };
    } catch (error) {
      // The cause says more than a failure to clean up after it.
      await (async () => writer.abort(error))().catch(() => {});
      throw error;
    }
  }

  function read(): never {
    throw cannot('read', name, 'it is a sink');
  }
  return { label: name, fields: schema.fields, read, insert };
}
