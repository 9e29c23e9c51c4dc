// Reads any source as a write would, but hands its batches on instead of storing them.
import { TransformStream } from 'node:stream/web';
import { onAbort } from '../../async/abort.js';
import type { Batch, Query } from '../../binding/addon.js';
import { fromNative } from '../../binding/load.js';
import type { UnfitValue } from '../../fragments/fragment-writer.js';
import { queryOfColumns } from '../../fragments/scan.js';
import { type BatchSink, BatchWriter } from '../../ingest/batch-writer.js';
import { writerSettings } from '../../ingest/options.js';
import { SourceReader } from '../../ingest/source-reader.js';
import { WriteProgress } from '../../ingest/write-progress.js';
import { WriteSchema } from '../../ingest/write-schema.js';
import { parseJson } from '../../json.js';
import type { Field, Schema } from '../../schema/types.js';
import type { SourceKind } from '../../sources/source.js';
import { refuseRow } from './relation.js';

/** Its taker closes the batch. */
export interface Piece {
  readonly batch: Batch;
  readonly fields: readonly Field[];
}

/** A source that is being read. Without a schema, later pieces may have more columns than earlier ones. */
export class Conformed {
  readonly #target: WriteSchema;
  readonly #reader: SourceReader;
  readonly #stop = new AbortController();
  readonly #pieces: ReadableStreamDefaultReader<Piece>;
  readonly #unwatch: () => void;
  #closing: Promise<void> | undefined;

  /** With a schema, the source's other columns are passed over. */
  constructor(source: SourceKind, schema: Schema | undefined, signal: AbortSignal) {
    signal.throwIfAborted();
    const settings = writerSettings({ schema });
    const target = (this.#target = new WriteSchema(
      undefined,
      settings,
      schema ? { newColumns: 'ignore' } : {},
    ));
    const { readable, writable } = new TransformStream<Piece, Piece>();
    const writer = writable.getWriter();
    const queries = new WeakMap<readonly Field[], Query>();
    const sink: BatchSink = {
      bytesWritten: 0,
      async write(given) {
        const fields = target.columns;
        if (!queries.has(fields)) queries.set(fields, queryOfColumns(fields));
        const batch = await queries
          .get(fields)!
          .fit(given)
          .catch((error: unknown) => Promise.reject(fromNative(error)));
        if (typeof batch === 'string') return parseJson(batch) as UnfitValue[];
        await writer.write({ batch, fields });
        return [];
      },
    };
    const batchWriter = new BatchWriter(
      target,
      new WriteProgress({ onBadRow: refuseRow }),
      this.#stop.signal,
      sink,
      settings.memoryLimit,
    );
    this.#reader = new SourceReader(batchWriter);
    this.#pieces = readable.getReader();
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

  /** As far as the source has shown them. */
  get fields(): readonly Field[] {
    return this.#target.columns;
  }

  async next(): Promise<Piece | undefined> {
    const { value } = await this.#pieces.read();
    this.#stop.signal.throwIfAborted();
    return value;
  }

  /** The remaining batches, each of which is closed when the next is asked for. Closes the source. */
  async *batches(): AsyncGenerator<Batch> {
    try {
      for (let piece; (piece = await this.next());) yield* lent(piece.batch);
    } finally {
      await this.close();
    }
  }

  close(reason?: unknown): Promise<void> {
    this.#unwatch();
    this.#stop.abort(reason);
    this.#pieces.cancel(this.#stop.signal.reason).catch(() => {});
    // An abort may come from inside the source, which cannot be closed while it is running.
    return (this.#closing ??= Promise.resolve().then(() => this.#reader.close()));
  }
}

/** Gives `batch`, and closes it when its taker comes back. */
export function* lent(batch: Batch): Generator<Batch> {
  try {
    yield batch;
  } finally {
    batch.close();
  }
}
