// Runs parts on Ray. This process starts driver.py, which submits a Ray task for each part; the task
// (machine.py) runs the part in a Node process (worker/process.ts).
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { onAbort } from '../async/index.js';
import { type ErrorCode, LanceError, messageOf } from '../errors.js';
import { parseJson } from '../json.js';
import { type Rules, aBoolean, aName, aWholeNumber, checkOptions, isRecord } from '../options.js';
import {
  Executor,
  type JobRun,
  type PartEvent,
  type PartOutcome,
  STOP_GRACE_MS,
  aModule,
  fromWire,
  moduleUrl,
} from '../parts/index.js';
import { VERSION } from '../version.js';
import { type Phrase, option, phrase } from '../wording.js';
import { bundleOf } from './bundle.js';

/** The options of {@link rayExecutor}. */
export interface RayExecutorOptions {
  /**
   * The cluster's address, as `ray.init` takes it. Default: `RAY_ADDRESS`, else a cluster on this machine,
   * else a new local one.
   */
  readonly address?: string | undefined;
  /** A module whose default export is, or returns, the storage options of each worker. Default: none. */
  readonly setup?: URL | string | undefined;
  /** The Python on this machine that has the cluster's version of Ray. Default `LANCEWRIGHT_PYTHON`, else `python3`. */
  readonly python?: string | undefined;
  /**
   * The folder on the cluster's machines in which lancewright and the job's packages are installed. Default:
   * the folder of the job's module.
   */
  readonly project?: string | undefined;
  /** What Ray sets aside for each part, such as `{ CPU: 2, GPU: 0.5 }`. Default: one CPU. */
  readonly resources?: Readonly<Record<string, number>> | undefined;
  /**
   * Whether to wait for a machine that has `resources` if the cluster has none yet. Default false, with which
   * the call fails with `UNSUPPORTED`.
   */
  readonly autoscaled?: boolean | undefined;
  /** How often a part is tried again after its process or machine has died. Default 3. */
  readonly maxRetries?: number | undefined;
}

/**
 * A line of JSON from the driver. The part that sent an event waits until its ticket is written to the
 * driver's stdin. Closing that stdin stops the driver.
 */
type Report =
  | { readonly index: number; readonly event: PartEvent; readonly ticket: number }
  | { readonly index: number; readonly outcome: PartOutcome }
  | { readonly failure: string; readonly code: ErrorCode; readonly remedy?: readonly Phrase[] };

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
 * Makes an executor that runs parts on a Ray cluster, each in Node on one of its machines. Ray schedules the
 * parts, and retries those whose machine dies. The job's module is sent along; its packages must be installed
 * there.
 *
 * Throws `INVALID_ARGUMENT` for a wrong option. A call that uses the executor fails with `UNSUPPORTED` if
 * Python, Ray, Node or lancewright is missing, and with `STORAGE` if the cluster cannot be reached or a part
 * dies on every try.
 *
 * @example
 * await writer.writeParts(shards, job, { executor: rayExecutor({ address: 'head:6379' }) });
 */
export function rayExecutor(options?: RayExecutorOptions): Executor {
  return new RayExecutor(checkOptions('rayExecutor', options, rules));
}

/** Each call that uses this executor is one Ray job, with a driver process of its own. */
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
      const problem = `Cannot start ${python}: ${messageOf(cause)}. Ray needs Python on this machine.`;
      const remedy = phrase`name it in ${option('python', { text: 'the python option' })}`;
      throw new LanceError('UNSUPPORTED', problem, { cause, remedy });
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

    let partsDone = 0;
    for await (const line of createInterface(driver.stdout)) {
      if (failure) continue;
      try {
        const report = parseJson(line) as Report;
        if ('failure' in report) throw new LanceError(report.code, report.failure, { remedy: report.remedy });
        if ('event' in report) {
          await run.onEvent(report.index, report.event);
          driver.stdin.write(`${report.ticket}\n`);
        } else {
          if ('error' in report.outcome) throw fromWire(report.outcome.error);
          await run.onResult(report.index, report.outcome.value);
          partsDone++;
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
    if (partsDone < run.parts.length)
      throw new LanceError(
        'STORAGE',
        `Ray's driver ended before all parts had. Its last output: ${log.trim()}`,
      );
  }

  protected async end(): Promise<void> {}

  #requestFor({ task, parts }: JobRun): object {
    const { address, project, resources = {}, autoscaled = false, maxRetries = 3 } = this.#options;
    const { files, entries } = bundleOf([task.job, task.setup]);
    const installation = {
      project: project ?? dirname(fileURLToPath(task.job)),
      package: project ? null : join(__dirname, '../..'),
    };
    // What every Ray task of this call gets, through Ray's object store.
    const shipment = {
      ...installation,
      version: VERSION,
      files,
      task: { ...task, job: entries[0], setup: entries[1] },
      graceSeconds: STOP_GRACE_MS / 1000,
    };
    return { address, resources, autoscaled, maxRetries, shipment, parts };
  }
}
