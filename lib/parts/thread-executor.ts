import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { clearTimeout, setTimeout } from 'node:timers';
import { MessageChannel, type MessagePort } from 'node:worker_threads';
import type { Piscina } from 'piscina';
import { onAbort } from '../async/abort.js';
import { Semaphore, inParallel } from '../async/semaphore.js';
import { aWholeNumber, checkOptions } from '../options.js';
import type { StorageOptions } from '../storage/options.js';
import { Executor, type JobRun, STOP_GRACE_MS, aModule, moduleUrl } from './executor.js';
import { type Assignment, type PartOutcome, type PartEvent, fromWire } from './wire.js';

/** The options of {@link threadExecutor}. */
export interface ThreadExecutorOptions {
  /** The most parts that run at once. Default: the number of cores that the process may use. */
  readonly threads?: number | undefined;
  /** A module whose default export is, or returns, the storage options of each worker. */
  readonly setup?: URL | string | undefined;
}

/**
 * What a worker thread is sent for one part. It posts the part's events on `port`, and receives `'go on'`
 * after each, or `'stop'`.
 */
export interface ThreadMessage {
  readonly assignment: Assignment;
  readonly storage: StorageOptions | undefined;
  readonly port: MessagePort;
}

const MAX_THREADS = 1024;

/**
 * Makes an executor that runs parts on worker threads. The threads keep their loaded modules from part to
 * part, and do not keep the process alive. A call that is given no executor makes one of these for itself.
 *
 * Throws `INVALID_ARGUMENT` for a wrong option, and `NOT_FOUND` if `setup` is no file.
 *
 * @example
 * await using executor = threadExecutor({ threads: 4, setup: new URL('./storage.mjs', import.meta.url) });
 */
export function threadExecutor(options?: ThreadExecutorOptions): Executor {
  const { threads, setup } = checkOptions('threadExecutor', options, {
    threads: aWholeNumber(1, MAX_THREADS),
    setup: aModule,
  });
  return new ThreadExecutor(
    threads ?? availableParallelism(),
    setup === undefined ? undefined : moduleUrl('The setup', setup),
  );
}

/** Runs `work` on the given executor, or else on a thread executor that is closed afterwards. */
export async function withExecutor<T>(
  given: Executor | undefined,
  work: (executor: Executor) => Promise<T>,
): Promise<T> {
  const executor = given ?? threadExecutor();
  try {
    return await work(executor);
  } finally {
    if (!given) await executor.close();
  }
}

class ThreadExecutor extends Executor {
  #pool: Piscina<ThreadMessage, PartOutcome> | undefined;
  /** Parts wait here rather than in the pool, so that one which is told to stop is always running. */
  readonly #permits: Semaphore;

  constructor(
    readonly threads: number,
    readonly setup: string | undefined,
  ) {
    super();
    this.#permits = new Semaphore(threads);
  }

  protected async start(run: JobRun): Promise<void> {
    const failed = new AbortController();
    const signal = AbortSignal.any([run.signal, failed.signal]);
    const fail = (error: unknown): void => failed.abort({ error });
    await inParallel(run.parts, this.threads, async (part, index) => {
      const release = await this.#permits.acquire();
      try {
        if (signal.aborted) return;
        const outcome = await this.#runOne(run, { task: run.task, index, part }, signal, fail);
        if ('error' in outcome) throw fromWire(outcome.error);
        await run.onResult(index, outcome.value);
      } catch (error) {
        if (!signal.aborted) fail(error);
      } finally {
        release();
      }
    });
    if (failed.signal.aborted) throw (failed.signal.reason as { error: unknown }).error;
    run.signal.throwIfAborted();
  }

  protected async end(): Promise<void> {
    await this.#pool?.destroy();
  }

  async #runOne(
    run: JobRun,
    assignment: Assignment,
    signal: AbortSignal,
    fail: (error: unknown) => void,
  ): Promise<PartOutcome> {
    const { port1: port, port2 } = new MessageChannel();
    port.on(
      'message',
      (event: PartEvent) =>
        void run
          .onEvent(assignment.index, event)
          .catch(fail)
          .then(() => port.postMessage('go on')),
    );
    const kill = new AbortController();
    let timer;
    const unwatch = onAbort(signal, () => {
      port.postMessage('stop');
      timer = setTimeout(() => kill.abort(), STOP_GRACE_MS);
    });
    try {
      return await this.#openPool().run(
        { assignment, storage: run.storage, port: port2 },
        { transferList: [port2], signal: kill.signal },
      );
    } finally {
      unwatch();
      clearTimeout(timer);
      port.close();
    }
  }

  /** The thread pool. It is made, and its library loaded, on first use. */
  #openPool(): Piscina<ThreadMessage, PartOutcome> {
    if (this.#pool) return this.#pool;
    const { Piscina: Pool } = require('piscina') as { Piscina: typeof Piscina };
    this.#pool = new Pool({
      filename: join(__dirname, '../worker/thread.js'),
      minThreads: 0,
      maxThreads: this.threads,
      idleTimeout: Infinity,
      // Waiting on atomics would stop a worker's event loop between parts, and with it its connections.
      atomics: 'disabled',
      // A worker would inherit this flag, which fails for a file.
      ...(process.execArgv.some((flag) => flag.startsWith('--input-type')) && { execArgv: [] }),
    });
    // The pool replaces a worker that fails between parts. A worker that fails during a part rejects that
    // part's `run`.
    return this.#pool.on('error', () => {});
  }
}
