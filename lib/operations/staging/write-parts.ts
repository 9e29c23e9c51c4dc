// Has workers stage a job's parts, and commits them together.
import type { LanceError } from '../../errors.js';
import { WriteProgress, skipsBadRows } from '../../ingest/write-progress.js';
import { WriteSchema } from '../../ingest/write-schema.js';
import { parseJson } from '../../json.js';
import { type Executor, type JobRun, moduleUrl } from '../../parts/executor.js';
import { partsAsJson } from '../../parts/map-parts.js';
import { withExecutor } from '../../parts/thread-executor.js';
import { fromWire, toWire } from '../../parts/wire.js';
import { resolveTargetBases } from '../../table/target-bases.js';
import type { WriterContext } from '../../transaction/context.js';
import { checkPreconditions, isDuplicate } from '../../transaction/preconditions.js';
import { type Staged, type StagedWrites, decodeStaged } from '../../transaction/staged.js';
import { runTransaction } from '../../transaction/transaction.js';
import { withIndicesCurrent } from '../indices/update.js';
import { type WriteResult, resultOf } from '../result.js';
import { type WorkerAccess, storageForWorkers, workerAccess } from '../workers.js';
import type { WriteOptions } from '../write/options.js';
import { writeInOneCommit } from '../write/one-commit.js';
import { adoptStaged, stagedResultOf } from './commit-staged.js';
import { checkSchemaKnown } from './stage.js';

/** The options of `writeParts`. `onBadRow` and `onProgress` run in the calling thread. */
export interface WritePartsOptions<Column extends string = string> extends WriteOptions<Column> {
  /** Where the parts run. Default: a pool of worker threads that lasts for this call. */
  readonly executor?: Executor | undefined;
}

/** What a worker needs to stage a part. */
export interface WriteTask extends WorkerAccess {
  readonly mode: WriteOptions['mode'];
  /** The options of `stage` as `toWire` gives them, because a predicate may hold bigints and Dates. */
  readonly options: string;
  /** Whether a worker skips bad rows and reports them to the coordinator, instead of failing. */
  readonly tellsBadRows: boolean;
  /** Whether a worker reports its progress to the coordinator. */
  readonly tellsProgress: boolean;
}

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
  if (texts.length === 0) return writeInOneCommit(context, { kind: 'array', items: [] }, writing);

  let all: StagedWrites = new Map();
  const success = await runTransaction(context, latest, writing, async (files) => {
    files.includeWorkers(writeTargets);
    const staged = await withExecutor(given, (executor) => {
      const access = workerAccess(context, executor, writeTargets, files.writeId);
      const write = writeTask(access, { ...options, newBases: writeTargets.newBases });
      const task = { id: table.environment.uuid(), job: url, setup: executor.setup, write };
      return stageAll(
        executor,
        { task, parts: texts, storage: storageForWorkers(context, executor, 'writer.writeParts') },
        options,
      );
    });
    all = decodeStaged(staged, resolver);
    return adoptStaged(context, files, all, latest, writing);
  });
  return withIndicesCurrent(context, stagedResultOf(success, all), options);
}

async function stageAll(
  executor: Executor,
  run: Pick<JobRun, 'task' | 'parts' | 'storage'>,
  options: WriteOptions,
): Promise<Staged[]> {
  const progress = new WriteProgress(options);
  const staged: Staged[] = [];
  const reported = run.parts.map(() => ({ rows: 0, bytes: 0, badRows: 0 }));
  let [bytes, done] = [0, 0];
  const advance = (index: number, now: { rows: number; bytes: number }): Promise<void> => {
    const last = reported[index]!;
    progress.rowsRead += now.rows - last.rows;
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
      if (event.kind !== 'badRow' || event.number < reported[index]!.badRows) return;
      reported[index]!.badRows++;
      progress.rowsRead++;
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

function writeTask(access: WorkerAccess, options: WriteOptions): WriteTask {
  const { mode, key, onMatch, orderBy, deleteWhen, where, newColumns, newBases, onProgress } = options;
  return {
    ...access,
    mode,
    options: toWire({ mode, key, onMatch, orderBy, deleteWhen, where, newColumns, newBases }),
    tellsBadRows: skipsBadRows(options),
    tellsProgress: onProgress !== undefined,
  };
}
