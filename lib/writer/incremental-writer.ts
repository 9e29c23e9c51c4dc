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
 * await using incremental = await writer.openIncremental();
 * for await (const page of pages) await incremental.write(page.rows);
 * const { version } = await incremental.close();
 */
export interface IncrementalWriter<Row = object> extends AsyncDisposable {
  /**
   * Adds rows, in the order of the calls; one row is `[row]`. Waits while the memory budget is full.
   *
   * A failure, such as `INVALID_VALUE` for a bad row, discards all rows so far, and later calls reject with
   * the same error. Fails with `CLOSED` after `close` or `abort`.
   */
  write(chunk: Source<Row>): Promise<void>;
  /**
   * Commits all rows as one version; until then nothing is published. Calling it again gives the same result.
   * It fails as `DatasetWriter.write` does.
   */
  close(): Promise<WriteResult>;
  /** Discards all rows and files. Does nothing once the commit is under way. */
  abort(): Promise<void>;
  /** A Node stream that takes rows or batches. Ending it commits, and an error aborts. */
  toWritable(): Writable;
  /** A Web stream that takes rows or batches. Closing it commits, and an error aborts. */
  toWritableStream(): WritableStream;
}

export class OpenIncrementalWriter implements IncrementalWriter {
  readonly #pending: PendingWrite;
  readonly #track: (ending: Promise<unknown>) => void;
  #queue: Promise<unknown> = Promise.resolve();
  /** The number of calls in `#queue` that have not ended. */
  #queued = 0;
  #result: Promise<WriteResult> | undefined;

  /** `track` is called with the promise of the commit, or of removing the files after a failure. */
  constructor(pending: PendingWrite, uri: string, track: (ending: Promise<unknown>) => void) {
    this.#pending = pending;
    this.#track = track;
    watch(this, pending, uri);
    pending.stopped.addEventListener('abort', endOnFailure(pending, track));
  }

  write(chunk: Source): Promise<void> {
    const pending = this.#pending;
    if (this.#result && !pending.stopped.aborted) {
      return Promise.reject(
        new LanceError('CLOSED', 'This incremental writer is closed.', {
          remedy: 'open another to write more rows',
        }),
      );
    }
    let source: SourceKind;
    try {
      source = classifySource(chunk);
    } catch (error) {
      return this.#enqueue(async () => {
        await pending.abort(error);
        pending.stopped.throwIfAborted();
      });
    }
    return this.#enqueue(() => pending.add(source));
  }

  /** Adds a row of a stream without a promise, if it can. Otherwise the row must go to `write`. */
  addAtOnce(row: unknown): boolean {
    return this.#queued === 0 && this.#pending.addAtOnce(row);
  }

  close(): Promise<WriteResult> {
    if (this.#result) return this.#result;
    unwatch(this.#pending);
    this.#result = this.#enqueue(() => this.#pending.commit());
    this.#track(this.#result);
    return this.#result;
  }

  async abort(): Promise<void> {
    await this.#pending.abort(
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
    this.#queued++;
    const result = this.#queue.then(call).finally(() => this.#queued--);
    // The caller gets a promise of its own, so that one it ignores is still an unhandled rejection.
    this.#queue = result.catch(() => {});
    return result.then();
  }
}

/**
 * The listener for a failed write. It is made outside the class, because a closure made there would keep the
 * handle from being collected.
 */
function endOnFailure(pending: PendingWrite, track: (ending: Promise<unknown>) => void): () => void {
  return () => {
    unwatch(pending);
    track(pending.abort(pending.stopped.reason));
  };
}
