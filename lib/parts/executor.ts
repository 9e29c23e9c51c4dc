import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { LanceError, invalidArgument, show } from '../errors.js';
import { type Rule, isRecord } from '../options.js';
import type { Json } from '../schema/row-types.js';
import type { StorageOptions } from '../storage/options.js';
import type { PartEvent, Task } from './wire.js';

/** The second argument of a job's default export. */
export interface JobContext {
  /** From the executor's `setup`. Pass it on to `scanPart`. */
  readonly storage: StorageOptions;
  /** Aborted when the caller aborts, or another part fails. */
  readonly signal: AbortSignal;
}

/** The default export of a job's module. It gives a source for `writeParts`, and JSON for `mapParts`. */
export type Job<Part = Json, Result = unknown> = (
  part: Part,
  context: JobContext,
) => Result | Promise<Result>;

/** One call's parts, as an executor takes them. */
export interface JobRun {
  readonly task: Task;
  /** The JSON of each. */
  readonly parts: readonly string[];
  readonly signal: AbortSignal;
  /** Storage options that are plain data, for workers in this process that have no `setup`. */
  readonly storage?: StorageOptions;
  /** The part waits for it. A failure fails the run. */
  readonly onEvent: (index: number, event: PartEvent) => Promise<void>;
  /** Hears the JSON of each part's result, once. */
  readonly onResult: (index: number, value: string) => Promise<void>;
}

/** Where parts run. Make one with `threadExecutor`, or `rayExecutor` of `lancewright/ray`. */
export abstract class Executor implements AsyncDisposable {
  /** @internal The URL of the module that gives its workers their storage options. */
  abstract readonly setup: string | undefined;
  /** @internal How many parts share this process's memory; none if they run elsewhere. */
  abstract readonly threads: number | undefined;
  readonly #running = new Set<Promise<void>>();
  #closing: Promise<void> | undefined;

  /** @internal Settles once no part is running any more, and rejects with the first failure. */
  async run(run: JobRun): Promise<void> {
    if (this.#closing) throw new LanceError('CLOSED', 'This executor is closed. Make another.');
    const running = this.start(run).finally(() => this.#running.delete(running));
    this.#running.add(running);
    await running;
  }

  /** Waits for the calls that use it, and then ends its workers. */
  close(): Promise<void> {
    return (this.#closing ??= Promise.allSettled(this.#running).then(() => this.end()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  protected abstract start(run: JobRun): Promise<void>;
  /** @internal */
  protected abstract end(): Promise<void>;
}

/** How long a part that was told to stop gets before its thread or process is ended. */
export const STOP_GRACE_MS = 5000;

export const anExecutor: Rule = {
  expected: 'made by threadExecutor or rayExecutor',
  accepts: (value) => value instanceof Executor,
};

export const aModule: Rule = {
  expected: "a module's path or file URL",
  accepts: (value) => typeof value === 'string' || (isRecord(value) && typeof value.href === 'string'),
};

/** The URL of a module that exists. A relative path counts from the working directory. */
export function moduleUrl(what: string, given: unknown): string {
  if (!aModule.accepts(given)) {
    const hint =
      typeof given === 'function'
        ? ' A function cannot cross threads: make it the default export of a module.'
        : '';
    throw invalidArgument(`${what} must be ${aModule.expected}, received ${show(given)}.${hint}`);
  }
  const text = String(given);
  const path = /^file:/i.test(text) ? fileURLToPath(text) : resolve(text);
  if (statSync(path, { throwIfNoEntry: false })?.isFile()) return pathToFileURL(path).href;
  const remedy = "For a module beside the caller, pass new URL('./name.mjs', import.meta.url).";
  throw new LanceError('NOT_FOUND', `${what} ${path} is no file. ${remedy}`, { file: path });
}
