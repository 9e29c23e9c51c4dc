// Runs one part of a job, in a thread or in a process.
import { fileURLToPath } from 'node:url';
import { jsonValue } from '../columns/values/json.js';
import { LanceError, invalidArgument } from '../errors.js';
import type { IngestOptions } from '../ingest/options.js';
import { type JobStart, stage } from '../operations/staging/stage.js';
import type { WriteTask } from '../operations/staging/write-parts.js';
import { checkOptions, isRecord } from '../options.js';
import type { Job } from '../parts/executor.js';
import { asJson } from '../parts/map-parts.js';
import { type Assignment, type PartOutcome, type PartEvent, type Task, toWire } from '../parts/wire.js';
import { classifySource } from '../sources/source.js';
import { type StorageOptions, storageRules } from '../storage/options.js';
import { openTable } from '../table/open.js';
import { rotated } from '../table/target-bases.js';
import { ReadSet } from '../table/read-set.js';
import { type WriterContext, contextOf } from '../transaction/context.js';

export interface Coordinator {
  readonly signal: AbortSignal;
  readonly storage?: StorageOptions;
  readonly tell: (event: PartEvent) => Promise<void>;
}

const setups = new Map<string, Promise<StorageOptions>>();
/** The dataset as the last part found it, for the next part of the same run. */
let opened: { id: string; context: WriterContext; start: Omit<JobStart, 'reads'> } | undefined;

/** Never rejects. */
export async function runPart(
  { task, index, part }: Assignment,
  coordinator: Coordinator,
): Promise<PartOutcome> {
  const { signal, tell } = coordinator;
  try {
    const storage = task.setup === undefined ? (coordinator.storage ?? {}) : await storageFrom(task.setup);
    const job = await defaultOf(task.job);
    if (typeof job !== 'function')
      throw invalidArgument(
        `${fileURLToPath(task.job)} is no job: its default export must be a function of (part, { storage, signal }).`,
      );
    signal.throwIfAborted();
    const [write, reads] = [task.write as WriteTask | undefined, new ReadSet()];
    const run = async (): Promise<unknown> => (job as Job<unknown>)(jsonValue(part), { storage, signal });
    const result = await (write?.options.mode === 'overwrite' ? reads.track(run) : run());
    if (!write) return { value: asJson(result, `The result of part ${index}`) };

    const { context, start } = await open(task, storage);
    let number = 0;
    const listeners: IngestOptions = {
      onBadRow: (error, row) => {
        inPart(error, index);
        if (!write.tellsBadRows) throw error;
        return tell({ kind: 'badRow', number: number++, error: toWire(error), row: toWire(row) });
      },
      onProgress: write.tellsProgress
        ? ({ rows, bytes }) => tell({ kind: 'progress', rows, bytes })
        : undefined,
    };
    if (result === undefined)
      throw invalidArgument(
        `${fileURLToPath(task.job)} returned nothing for part ${index}. Return its rows, or [].`,
      );
    const source = classifySource(result);
    const staged = await stage(
      context,
      source,
      { ...write.options, ...listeners, signal },
      { ...start, reads, writeTargets: rotated(start.writeTargets, index) },
    );
    return { value: JSON.stringify(staged) };
  } catch (error) {
    return { error: toWire(error) };
  }
}

/** The reason of a job's signal. */
export function stopped(): LanceError {
  return new LanceError(
    'CLOSED',
    'This part was stopped, because its call was aborted or another part failed.',
  );
}

/** A row's number counts within its part. */
function inPart(error: LanceError, part: number): void {
  Object.assign(error, { part, message: `Part ${part}: ${error.message}` });
}

async function open({ id, write }: Task, storage: StorageOptions): Promise<NonNullable<typeof opened>> {
  if (opened?.id === id) return opened;
  const { location, settings, dataDirs, mark, writeId } = write as WriteTask;
  const context = contextOf(openTable(location, { ...storage, fsync: settings.fsync }), settings);
  const writeTargets = {
    dataDirs: dataDirs.map((base) => context.resolver.dataDirOf(base ?? undefined)),
    mark,
  };
  return (opened = { id, context, start: { latest: await context.table.latest(), writeTargets, writeId } });
}

function storageFrom(url: string): Promise<StorageOptions> {
  const load = async (): Promise<StorageOptions> => {
    const given = await defaultOf(url);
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

/** Also that of a module which was compiled from ESM to CommonJS. */
async function defaultOf(url: string): Promise<unknown> {
  const { default: exported } = (await import(url).catch((error: unknown) => {
    // Node names no file for a syntax error in an ES module.
    if (error instanceof SyntaxError) error.message += ` (while loading ${fileURLToPath(url)})`;
    throw error;
  })) as { default: unknown };
  return isRecord(exported) && 'default' in exported ? exported.default : exported;
}
