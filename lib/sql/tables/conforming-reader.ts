// Converts any source to typed batches as a write would, but hands the batches to SQL and stores nothing.
import { TransformStream } from 'node:stream/web';
import { onAbort } from '../../async/index.js';
import { type Batch, type Query, fromNative, yieldAndClose } from '../../binding/index.js';
import { type Fault, fetchBlobs, queryOfColumns } from '../../fragments/index.js';
import {
  type BatchSink,
  BatchWriter,
  SourceReader,
  WriteProgress,
  WriteSchema,
  writerSettings,
} from '../../ingest/index.js';
import { parseJson } from '../../json.js';
import { type Field, type Schema, withBlobsAsBinary } from '../../schema/index.js';
import type { SourceKind } from '../../sources/index.js';
import { conformingVocabulary, inSqlTerms } from '../vocabulary.js';

/** A batch with its columns. Whoever receives it must close the batch. */
export interface ConformedBatch {
  readonly batch: Batch;
  readonly fields: readonly Field[];
}

/**
 * Reads a source as batches of known types. Without a schema, later batches may have more columns than
 * earlier ones.
 */
export class ConformingReader {
  readonly #writeSchema: WriteSchema;
  readonly #reader: SourceReader;
  readonly #stop = new AbortController();
  readonly #output: ReadableStreamDefaultReader<ConformedBatch>;
  readonly #unwatch: () => void;
  #closing: Promise<void> | undefined;

  /** Starts to read `source`. With a schema, the source's other columns are ignored. */
  constructor(source: SourceKind, schema: Schema | undefined, signal: AbortSignal) {
    signal.throwIfAborted();
    const settings = writerSettings({ schema });
    const writeSchema = (this.#writeSchema = new WriteSchema(
      undefined,
      settings,
      schema ? { newColumns: 'ignore' } : {},
    ));
    const { readable, writable } = new TransformStream<ConformedBatch, ConformedBatch>();
    const writer = writable.getWriter();
    const queries = new WeakMap<readonly Field[], Query>();
    const sink: BatchSink = {
      bytesWritten: 0,
      async write(given, _fields, _skipsFaults, _refused, pending) {
        const fields = writeSchema.columns;
        if (!queries.has(fields)) queries.set(fields, queryOfColumns(fields));
        const batch = await queries
          .get(fields)!
          .fit(given)
          .catch((error: unknown) => Promise.reject(fromNative(error)));
        if (typeof batch === 'string') return parseJson(batch) as Fault[];
        const binary = withoutBlobs(fields);
        if (binary === fields) await writer.write({ batch, fields });
        else
          for (const _ of yieldAndClose(batch))
            for await (const part of fetchBlobs(queries.get(fields)!, batch, signal, pending))
              await writer.write({ batch: part.take(), fields: binary });
        return [];
      },
    };
    const batchWriter = new ConformingBatchWriter(
      writeSchema,
      new WriteProgress({ onBadRow: throwWithoutWriteAdvice }),
      this.#stop.signal,
      sink,
      settings.memoryLimit,
    );
    this.#reader = new SourceReader(batchWriter);
    this.#output = readable.getReader();
    this.#unwatch = onAbort(signal, () => void this.close(signal.reason));
    this.#reader
      .read(source)
      .then(() => batchWriter.flush())
      .then(
        () => writer.close(),
        (error: unknown) => writer.abort(error),
      )
      .catch(() => {});
  }

  /** The columns that the source has shown so far. */
  get fields(): readonly Field[] {
    return withoutBlobs(this.#writeSchema.columns);
  }

  /** The next batch, or undefined at the source's end. */
  async next(): Promise<ConformedBatch | undefined> {
    const { value } = await this.#output.read();
    this.#stop.signal.throwIfAborted();
    return value;
  }

  /**
   * Yields the remaining batches, and closes each when the next is asked for. Closes the source at the end.
   */
  async *batches(): AsyncGenerator<Batch> {
    try {
      for (let next; (next = await this.next());) yield* yieldAndClose(next.batch);
    } finally {
      await this.close();
    }
  }

  close(reason?: unknown): Promise<void> {
    this.#unwatch();
    this.#stop.abort(reason);
    this.#output.cancel(this.#stop.signal.reason).catch(() => {});
    // An abort may come from inside the source, which cannot be closed while it is running.
    return (this.#closing ??= Promise.resolve().then(() => this.#reader.close()));
  }
}

/** Rewords our errors where they arise, because later they cannot be told from those that the source throws. */
class ConformingBatchWriter extends BatchWriter {
  override declareSchema(schema: Schema): Promise<void> {
    return super.declareSchema(schema).catch(throwWithoutWriteAdvice);
  }
}

/** The columns as the engine gets them. It is the same array if they have no blobs. */
function withoutBlobs(columns: readonly Field[]): readonly Field[] {
  const binary = columns.map(withBlobsAsBinary);
  return binary.some((field, index) => field !== columns[index]) ? binary : columns;
}

function throwWithoutWriteAdvice(error: unknown): never {
  throw inSqlTerms(error, conformingVocabulary);
}
