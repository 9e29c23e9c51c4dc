// Runs one part of a job, in a thread or in a process.
import { fileURLToPath } from 'node:url';
import { jsonValue } from '../columns/index.js';
import { LanceError, amended, invalidArgument } from '../errors.js';
import type { IngestOptions } from '../ingest/index.js';
import {
  type FillFunction,
  type FillTask,
  type JobStart,
  type WorkerAccess,
  type WriteTask,
  computePart,
  stage,
} from '../operations/index.js';
import { checkOptions, isRecord } from '../options.js';
import {
  type Assignment,
  type Job,
  type PartEvent,
  type PartOutcome,
  type Task,
  asJson,
  fromWire,
  toWire,
} from '../parts/index.js';
import { classifySource } from '../sources/index.js';
import { type StorageOptions, storageRules } from '../storage/index.js';
import { ReadSet, openTable, rotated } from '../table/index.js';
import { type WriterContext, contextOf } from '../transaction/index.js';
import { phrase } from '../wording.js';

/** A worker's link to the coordinator, which is the process that called `writeParts` or `mapParts`. */
export interface CoordinatorLink {
  readonly signal: AbortSignal;
  /** The coordinator's storage options, where they can be passed on. A setup module takes precedence. */
  readonly storage?: StorageOptions;
  /** Reports progress or a bad row, and resolves once the coordinator has handled it. */
  readonly sendEvent: (event: PartEvent) => Promise<void>;
}

/**
 * The storage options of each setup module, by its URL. A load that fails is forgotten, and so is tried
 * again.
 */
const setups = new Map<string, Promise<StorageOptions>>();
/** The dataset as this worker's last part opened it, which the next part of the same call reuses. */
let opened: { id: string; context: WriterContext; start: Omit<JobStart, 'reads'> } | undefined;

/**
 * Runs the job for one part and, for a write, stages the rows that it returns. Never rejects: whatever is
 * thrown becomes the outcome's `error`.
 */
export async function runPart(
  { task, index, part }: Assignment,
  coordinator: CoordinatorLink,
): Promise<PartOutcome> {
  const { signal, sendEvent } = coordinator;
  try {
    const storage = task.setup === undefined ? (coordinator.storage ?? {}) : await storageOfSetup(task.setup);
    const job = await importDefault(task.job);
    if (typeof job !== 'function')
      throw invalidArgument(
        `${fileURLToPath(task.job)} is no job: its default export must be a function of (${task.fill ? 'rows' : 'part'}, { storage, signal }).`,
      );
    signal.throwIfAborted();
    if (task.fill) {
      const { context, start } = await openForTask(task, storage);
      const dataset = { context, snapshot: start.latest!, target: start.writeTargets };
      const link = { run: job as FillFunction, storage, signal, sendEvent };
      return { value: String(await computePart(task.fill as FillTask, dataset, { index, part }, link)) };
    }
    const [write, reads] = [task.write as WriteTask | undefined, new ReadSet()];
    const run = async (): Promise<unknown> => (job as Job<unknown>)(jsonValue(part), { storage, signal });
    const result = await (write?.mode === 'overwrite' ? reads.track(run) : run());
    if (!write) return { value: asJson(result, `The result of part ${index}`) };

    const { context, start } = await openForTask(task, storage);
    let number = 0;
    const listeners: IngestOptions = {
      onBadRow: (rowError, row) => {
        const error = inPart(rowError, index);
        if (!write.tellsBadRows) throw error;
        return sendEvent({ kind: 'badRow', number: number++, error: toWire(error), row: toWire(row) });
      },
      onProgress: write.tellsProgress
        ? ({ rows, bytes }) => sendEvent({ kind: 'progress', rows, bytes })
        : undefined,
    };
    if (result === undefined)
      throw invalidArgument(`${fileURLToPath(task.job)} returned nothing for part ${index}.`, {
        remedy: ['return its rows', '[]'],
      });
    const source = classifySource(result);
    const staged = await stage(
      context,
      source,
      { ...(fromWire(write.options) as object), ...listeners, signal },
      { ...start, reads, writeTargets: rotated(start.writeTargets, index) },
    );
    return { value: JSON.stringify(staged) };
  } catch (error) {
    return { error: toWire(error) };
  }
}

/** The reason with which a job's signal is aborted. */
export function stopReason(): LanceError {
  return new LanceError(
    'CLOSED',
    'This part was stopped, because its call was aborted or another part failed.',
  );
}

/** Names the part in a bad row's error, because the row's number counts from the start of its part. */
function inPart(error: LanceError, part: number): LanceError {
  return amended(error, { part, problem: phrase`Part ${part}: ${error.wording.problem}` });
}

async function openForTask(
  { id, write, fill }: Task,
  storage: StorageOptions,
): Promise<NonNullable<typeof opened>> {
  if (opened?.id === id) return opened;
  const { location, settings, version, dataDirs, mark, writeId } = (write ?? fill) as WorkerAccess;
  const context = contextOf(openTable(location, { ...storage, fsync: settings.fsync }), settings);
  const writeTargets = {
    dataDirs: dataDirs.map((base) => context.resolver.dataDirOf(base ?? undefined)),
    mark,
  };
  const latest = await (version === undefined ? context.table.latest() : context.table.numbered(version));
  return (opened = { id, context, start: { latest, writeTargets, writeId } });
}

function storageOfSetup(url: string): Promise<StorageOptions> {
  const load = async (): Promise<StorageOptions> => {
    const given = await importDefault(url);
    const options: unknown = await (typeof given === 'function' ? given() : given);
    if (!isRecord(options))
      throw invalidArgument(
        `${fileURLToPath(url)} is no setup: its default export must give storage options, such as { s3 }.`,
      );
    return checkOptions("The setup's storage options", options, storageRules);
  };
  if (!setups.has(url))
    setups.set(
      url,
      load().catch((error: unknown) => (setups.delete(url), Promise.reject(error))),
    );
  return setups.get(url)!;
}

/** Imports a module's default export, also where the module was compiled from ESM to CommonJS. */
async function importDefault(url: string): Promise<unknown> {
  const { default: exported } = (await import(url).catch((error: unknown) => {
    // Node names no file for a syntax error in an ES module.
    if (error instanceof SyntaxError) error.message += ` (while loading ${fileURLToPath(url)})`;
    throw error;
  })) as { default: unknown };
  return isRecord(exported) && 'default' in exported ? exported.default : exported;
}
