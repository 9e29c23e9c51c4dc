import type { Writable } from 'node:stream';
import { LanceError } from '../errors.js';
import type { WriteResult } from '../operations/result.js';
import type { PendingWrite } from '../operations/write/pending-write.js';
import { type Source, type SourceKind, classifySource } from '../sources/source.js';
import { toWritable, toWritableStream } from './streams.js';
import { unwatch, watch } from './unclosed.js';

/**
 * Takes any number of writes into one commit. Disposing it before it is closed aborts it.
 *
 * @example
 * await using load = await writer.openIncremental();
 * for await (const page of pages) await load.write(page.rows);
 * const { version } = await load.close();
 */
export interface IncrementalWriter<Row = object> extends AsyncDisposable {
  /**
   * Adds rows, in the order of the calls; one row is `[row]`. Waits while the memory budget is full.
   * A failure fails the whole load: later calls reject with the same error.
   */
  write(chunk: Source<Row>): Promise<void>;
  /** Commits. Without it nothing is published. Calling it again gives the same result. */
  close(): Promise<WriteResult>;
  /** Discards all rows and files. Does nothing once the commit is under way. */
  abort(): Promise<void>;
  /** A Node stream that takes rows or batches. Ending it commits, and an error aborts. */
  toWritable(): Writable;
  /** A Web stream that takes rows or batches. Closing it commits, and an error aborts. */
  toWritableStream(): WritableStream;
}

export class OpenIncrementalWriter implements IncrementalWriter {
  readonly #load: PendingWrite;
  readonly #track: (ending: Promise<unknown>) => void;
  #queue: Promise<unknown> = Promise.resolve();
  #result: Promise<WriteResult> | undefined;

  /** `track` hears of the commit, or of the clean-up after a failure. */
  constructor(load: PendingWrite, uri: string, track: (ending: Promise<unknown>) => void) {
    this.#load = load;
    this.#track = track;
    watch(this, load, uri);
    load.stopped.addEventListener('abort', endOnFailure(load, track));
  }

  write(chunk: Source): Promise<void> {
    const load = this.#load;
    if (this.#result && !load.stopped.aborted) {
      return Promise.reject(
        new LanceError('CLOSED', 'This incremental writer is closed. Open another to write more rows.'),
      );
    }
    let source: SourceKind;
    try {
      source = classifySource(chunk);
    } catch (error) {
      return this.#enqueue(async () => {
        await load.abort(error);
        load.stopped.throwIfAborted();
      });
    }
    return this.#enqueue(() => load.add(source));
  }

  close(): Promise<WriteResult> {
    if (this.#result) return this.#result;
    unwatch(this.#load);
    this.#result = this.#enqueue(() => this.#load.commit());
    this.#track(this.#result);
    return this.#result;
  }

  async abort(): Promise<void> {
    await this.#load.abort(
      new LanceError('CLOSED', 'This incremental writer was aborted, so its rows were not committed.'),
    );
    await this.#queue;
  }

  toWritable(): Writable {
    return toWritable(this);
  }

  toWritableStream(): WritableStream {
    return toWritableStream(this);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await (this.#result ? this.#queue : this.abort());
  }

  #enqueue<T>(call: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(call);
    // The caller gets a promise of its own, so that one it ignores is still an unhandled rejection.
    this.#queue = result.catch(() => {});
    return result.then();
  }
}

/** Made out here, because a closure made in the handle would keep that from being collected. */
function endOnFailure(load: PendingWrite, track: (ending: Promise<unknown>) => void): () => void {
  return () => {
    unwatch(load);
    track(load.abort(load.stopped.reason));
  };
}
