// Has workers stage a job's parts, and commits them together.
import { type LanceError, invalidArgument } from '../../errors.js';
import type { WriterSettings } from '../../ingest/options.js';
import { WriteProgress, skipsBadRows } from '../../ingest/write-progress.js';
import { WriteSchema } from '../../ingest/write-schema.js';
import { parseJson } from '../../json.js';
import { type Executor, type JobRun, moduleUrl } from '../../parts/executor.js';
import { partsAsJson } from '../../parts/map-parts.js';
import { withExecutor } from '../../parts/thread-executor.js';
import { fromWire } from '../../parts/wire.js';
import { type StorageOptions, copyForThread, hasStorageOptions } from '../../storage/options.js';
import type { Base } from '../../table/bases.js';
import { type TargetBases, resolveTargetBases } from '../../table/target-bases.js';
import type { WriterContext } from '../../transaction/context.js';
import { checkPreconditions, isDuplicate } from '../../transaction/preconditions.js';
import { type Staged, type StagedWrites, decodeStaged } from '../../transaction/staged.js';
import { runTransaction } from '../../transaction/transaction.js';
import { type WriteResult, resultOf } from '../result.js';
import type { WriteOptions } from '../write/options.js';
import { writeOnce } from '../write/write-once.js';
import { adoptStaged, stagedResultOf } from './commit-staged.js';
import { type StageWriteOptions, checkSchemaKnown } from './stage.js';

/** The options of `writeParts`. `onBadRow` and `onProgress` run in the calling thread. */
export interface WritePartsOptions extends WriteOptions {
  /** Default: threads, for this call. */
  readonly executor?: Executor;
}

/** What a worker needs to stage a part. */
export interface WriteTask {
  readonly location: string;
  readonly settings: WriterSettings;
  readonly options: Pick<StageWriteOptions, 'mode' | 'key' | 'newColumns' | 'newBases'>;
  /** Where its files go; null is the dataset's own folder. */
  readonly dataDirs: readonly (Base | null)[];
  /** What the names of all files of the job begin with: the dataset's mark, for files in bases, and the write's id. */
  readonly mark: string | undefined;
  readonly writeId: string;
  readonly tellsBadRows: boolean;
  readonly tellsProgress: boolean;
}

const MIN_WORKER_MEMORY = 32 << 20;

export async function writeParts(
  context: WriterContext,
  parts: readonly unknown[],
  job: URL | string,
  options: WritePartsOptions,
): Promise<WriteResult> {
  const { table, resolver, settings } = context;
  const { executor: given, ...writing } = options;
  const [texts, url] = [partsAsJson(parts), moduleUrl('The job', job)];
  const latest = await table.latest(options.signal);
  if (isDuplicate(table, latest, options.checkpoint)) return resultOf(latest!.version, { duplicate: true });
  checkPreconditions(table, latest, options.mode ?? 'append', options);
  checkSchemaKnown(context, latest, options);
  // Refuses a schema or a key that does not fit before any worker starts.
  void new WriteSchema(latest, settings, options).fields;
  const writeTargets = await resolveTargetBases(context, latest, options);
  if (texts.length === 0) return writeOnce(context, { kind: 'array', items: [] }, writing);

  let all: StagedWrites = new Map();
  const success = await runTransaction(context, latest, writing, async (files) => {
    files.includeWorkers(writeTargets);
    const staged = await withExecutor(given, (executor) => {
      const write = writeTask(context, executor, options, writeTargets, files.writeId);
      const task = { id: table.environment.uuid(), job: url, setup: executor.setup, write };
      return stageAll(
        executor,
        { task, parts: texts, storage: storageForWorkers(context, executor) },
        options,
      );
    });
    all = decodeStaged(staged, resolver);
    return adoptStaged(context, files, all, latest, writing);
  });
  return stagedResultOf(success, all);
}

async function stageAll(
  executor: Executor,
  run: Pick<JobRun, 'task' | 'parts' | 'storage'>,
  options: WriteOptions,
): Promise<Staged[]> {
  const progress = new WriteProgress(options);
  const staged: Staged[] = [];
  const told = run.parts.map(() => ({ rows: 0, bytes: 0, badRows: 0 }));
  let [bytes, done] = [0, 0];
  const advance = (index: number, now: { rows: number; bytes: number }): Promise<void> => {
    const last = told[index]!;
    progress.seen += now.rows - last.rows;
    bytes += now.bytes - last.bytes;
    Object.assign(last, { rows: now.rows, bytes: now.bytes });
    progress.fraction = done / run.parts.length;
    return progress.report(bytes);
  };

  await executor.run({
    ...run,
    signal: options.signal ?? new AbortController().signal,
    async onEvent(index, event) {
      if (event.kind === 'progress') return advance(index, event);
      if (event.number < told[index]!.badRows) return;
      told[index]!.badRows++;
      progress.seen++;
      await progress.reject(fromWire(event.error) as LanceError, fromWire(event.row));
    },
    onResult(index, value) {
      const { rowsWritten, bytesWritten } = (staged[index] = parseJson(value) as Staged);
      done++;
      return advance(index, { rows: rowsWritten, bytes: bytesWritten });
    },
  });
  progress.checkAnyAccepted();
  await progress.report(bytes, true);
  return staged;
}

function writeTask(
  { table, settings }: WriterContext,
  { threads = 1 }: Executor,
  options: WriteOptions,
  { dataDirs, mark }: TargetBases,
  writeId: string,
): WriteTask {
  const { mode, key, newColumns, newBases, onProgress } = options;
  const memoryLimit = Math.max(
    Math.floor(settings.memoryLimit / threads),
    Math.min(settings.memoryLimit, MIN_WORKER_MEMORY),
  );
  return {
    location: table.store.uri,
    settings: { ...settings, memoryLimit },
    options: { mode, key, newColumns, newBases },
    dataDirs: dataDirs.map(({ base }) => base ?? null),
    mark,
    writeId,
    tellsBadRows: skipsBadRows(options),
    tellsProgress: onProgress !== undefined,
  };
}

/** Refuses to let workers fall back on other credentials than the writer's. */
function storageForWorkers(
  { access }: WriterContext,
  { setup, threads }: Executor,
): StorageOptions | undefined {
  const { options = {}, isOwnStore = false } = access ?? {};
  if (setup !== undefined || (!hasStorageOptions(options) && !isOwnStore)) return undefined;
  const copy = threads !== undefined && !isOwnStore && copyForThread(options);
  if (copy) return copy;
  throw invalidArgument(
    'writer.writeParts: this writer was given a client, credentials or a store, which cannot be sent to workers. ' +
      'Pass an executor with setup: a module whose default export gives each worker its storage options.',
  );
}
