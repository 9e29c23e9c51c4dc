// Adapts an incremental writer to Node and Web streams.
import { Writable } from 'node:stream';
import { byteStreamError } from '../sources/source.js';

/** What the stream adapters need of an incremental writer. */
interface Sink {
  addAtOnce(row: unknown): boolean;
  write(chunks: object[]): Promise<void>;
  close(): Promise<unknown>;
  abort(): Promise<void>;
}

export function toWritable(sink: Sink): Writable {
  return new Writable({
    objectMode: true,
    write(chunk: unknown, _encoding, callback) {
      if (sink.addAtOnce(chunk)) callback();
      else writeChunks(sink, [chunk]).then(() => callback(), callback);
    },
    writev(entries, callback) {
      writeChunks(
        sink,
        entries.map(({ chunk }): unknown => chunk),
      ).then(() => callback(), callback);
    },
    final(callback) {
      sink.close().then(() => callback(), callback);
    },
    destroy(error, callback) {
      sink.abort().then(() => callback(error), callback);
    },
  });
}

export function toWritableStream(sink: Sink): WritableStream {
  return new WritableStream({
    write: (chunk: unknown) => (sink.addAtOnce(chunk) ? undefined : writeChunks(sink, [chunk])),
    close: async () => void (await sink.close()),
    abort: () => sink.abort(),
  });
}

async function writeChunks(sink: Sink, chunks: unknown[]): Promise<void> {
  if (typeof chunks[0] !== 'string' && !ArrayBuffer.isView(chunks[0])) return sink.write(chunks as object[]);
  await sink.abort();
  throw byteStreamError();
}
