import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onAbort } from '../async/abort.js';
import { type ErrorCode, LanceError, messageOf } from '../errors.js';
import { parseJson } from '../json.js';
import { type Rules, aBoolean, aName, aWholeNumber, checkOptions, isRecord } from '../options.js';
import { Executor, type JobRun, STOP_GRACE_MS, aModule, moduleUrl } from '../parts/executor.js';
import { type PartOutcome, type PartEvent, fromWire } from '../parts/wire.js';
import { VERSION } from '../version.js';
import { bundleOf } from './bundle.js';

/** The options of {@link rayExecutor}. */
export interface RayExecutorOptions {
  /** As `ray.init` takes it. By default `RAY_ADDRESS`, else a cluster on this machine, else a new local one. */
  readonly address?: string;
  /** A module whose default export is, or returns, the storage options of each worker. */
  readonly setup?: URL | string;
  /** The Python on this machine that has the cluster's version of Ray. Default `LANCEWRIGHT_PYTHON`, else `python3`. */
  readonly python?: string;
  /** The folder on the cluster's machines in which lancewright and the job's packages are installed. Default: the job's own. */
  readonly project?: string;
  /** What Ray sets aside for each part, such as `{ CPU: 2, GPU: 0.5 }`. Default: one CPU. */
  readonly resources?: Readonly<Record<string, number>>;
  /** Waits for a machine that has `resources`, where none has yet. Without it, that is an error. */
  readonly autoscaled?: boolean;
  /** How often a part is tried again after its process or machine has died. Default 3. */
  readonly maxRetries?: number;
}

/** What the driver tells. It hears an event's ticket once that has been handled, and stops when its stdin ends. */
type Report =
  | { readonly index: number; readonly event: PartEvent; readonly ticket: number }
  | { readonly index: number; readonly outcome: PartOutcome }
  | { readonly failure: string; readonly code: ErrorCode };

const MAX_LOG_CHARACTERS = 2000;

const rules: Rules<RayExecutorOptions> = {
  address: aName,
  setup: aModule,
  python: aName,
  project: aName,
  resources: {
    expected: 'an object of amounts, such as { CPU: 2 }',
    accepts: (amounts) =>
      isRecord(amounts) &&
      Object.values(amounts).every((amount) => Number.isFinite(amount) && (amount as number) >= 0),
  },
  autoscaled: aBoolean,
  maxRetries: aWholeNumber(0),
};

/**
 * Runs parts on a Ray cluster, each in Node on one of its machines. Ray schedules them, and repeats
 * those whose machine dies. The job's module is sent along; its packages must be installed there.
 *
 * @example
 * await writer.writeParts(shards, job, { executor: rayExecutor({ address: 'head:6379' }) });
 */
export function rayExecutor(options?: RayExecutorOptions): Executor {
  return new RayExecutor(checkOptions('rayExecutor', options, rules));
}

/** Each call is one Ray job, with a driver of its own. */
class RayExecutor extends Executor {
  readonly setup: string | undefined;
  readonly threads = undefined;
  readonly #options: RayExecutorOptions;

  constructor(options: RayExecutorOptions) {
    super();
    this.#options = options;
    this.setup = options.setup === undefined ? undefined : moduleUrl('The setup', options.setup);
  }

  protected async start(run: JobRun): Promise<void> {
    run.signal.throwIfAborted();
    if (run.parts.length === 0) return;
    const request = JSON.stringify(this.#requestFor(run));
    const python =
      this.#options.python ??
      process.env.LANCEWRIGHT_PYTHON ??
      (process.platform === 'win32' ? 'python' : 'python3');
    const driver = spawn(python, [join(__dirname, 'driver.py')], {
      env: { RAY_USAGE_STATS_ENABLED: '0', ...process.env },
    });
    await once(driver, 'spawn').catch((cause: unknown) => {
      const message = `Cannot start ${python}: ${messageOf(cause)}. Ray needs Python on this machine; name it in the python option.`;
      throw new LanceError('UNSUPPORTED', message, { cause });
    });

    let log = '';
    driver.stderr.on('data', (chunk: Buffer) => (log = (log + chunk.toString()).slice(-MAX_LOG_CHARACTERS)));
    driver.stdin.on('error', () => {}).write(`${request}\n`);
    const exited = once(driver, 'exit');
    let failure: { error: unknown } | undefined;
    let timer: NodeJS.Timeout | undefined;
    const fail = (error: unknown): void => {
      failure ??= { error };
      driver.stdin.end();
      timer ??= setTimeout(() => driver.kill('SIGKILL'), 4 * STOP_GRACE_MS);
    };
    const abort = (): void => fail(run.signal.reason);
    const unwatch = onAbort(run.signal, abort);
    if (run.signal.aborted) abort();

    let done = 0;
    for await (const line of createInterface(driver.stdout)) {
      if (failure) continue;
      try {
        const report = parseJson(line) as Report;
        if ('failure' in report) throw new LanceError(report.code, report.failure);
        if ('event' in report) {
          await run.onEvent(report.index, report.event);
          driver.stdin.write(`${report.ticket}\n`);
        } else {
          if ('error' in report.outcome) throw fromWire(report.outcome.error);
          await run.onResult(report.index, report.outcome.value);
          done++;
        }
      } catch (error) {
        fail(error);
      }
    }
    await exited;
    clearTimeout(timer);
    unwatch();
    driver.stderr.destroy();
    if (failure) throw failure.error;
    if (done < run.parts.length)
      throw new LanceError(
        'STORAGE',
        `Ray's driver ended before all parts had. Its last output: ${log.trim()}`,
      );
  }

  protected async end(): Promise<void> {}

  #requestFor({ task, parts }: JobRun): object {
    const { address, project, resources = {}, autoscaled = false, maxRetries = 3 } = this.#options;
    const { files, entries } = bundleOf([task.job, task.setup]);
    const home = {
      project: project ?? dirname(fileURLToPath(task.job)),
      package: project ? null : join(__dirname, '../..'),
    };
    const shipment = {
      ...home,
      version: VERSION,
      files,
      task: { ...task, job: entries[0], setup: entries[1] },
      graceSeconds: STOP_GRACE_MS / 1000,
    };
    return { address, resources, autoscaled, maxRetries, shipment, parts };
  }
}
