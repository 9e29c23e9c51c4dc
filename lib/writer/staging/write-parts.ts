// Has workers stage a job's parts, and commits them together.
import { type LanceError, hasCode, invalidArgument } from '../../errors.js';
import { parseJson } from '../../json.js';
import { type Executor, type Run, moduleUrl } from '../../parts/executor.js';
import { partsAsJson } from '../../parts/map-parts.js';
import { withExecutor } from '../../parts/thread-executor.js';
import { fromWire } from '../../parts/wire.js';
import { diskOf } from '../../storage/local.js';
import { listAll } from '../../storage/object-store.js';
import { traitsOf } from '../../storage/traits.js';
import type { Base } from '../../table/bases.js';
import { inProgress } from '../../table/file-names.js';
import { type Placement, placementOf } from '../../table/placement.js';
import type { WriterContext } from '../context.js';
import { DATASET_FOLDERS } from '../load.js';
import type { WriteOptions, WriterSettings } from '../options.js';
import { mayWrite } from '../preconditions.js';
import { type WriteResult, resultOf } from '../result.js';
import { Tally, skipsBadRows } from '../tally.js';
import { Target } from '../target.js';
import { commitStaged } from './commit-staged.js';
import { type StagingOptions, checkSchemaKnown } from './stage.js';
import { type Staged, unpackAll } from './staged.js';

/** The options of `writeParts`. `onBadRow` and `onProgress` run in the calling thread. */
export interface PartsOptions extends WriteOptions {
  /** Default: threads, for this call. */
  readonly executor?: Executor;
}

/** What a worker needs to stage a part. */
export interface WriteTask {
  readonly location: string;
  readonly settings: WriterSettings;
  readonly options: Pick<StagingOptions, 'mode' | 'key' | 'newColumns' | 'newBases'>;
  /** Where its files go; null is the dataset's own folder. */
  readonly sites: readonly (Base | null)[];
  /** What the names of all files of the run begin with. */
  readonly prefix: string;
  readonly tellsBadRows: boolean;
  readonly tellsProgress: boolean;
}

/** Of a name's 32 digits. The rest tell the tries of parts apart. */
const PREFIX_DIGITS = 20;
const MIN_WORKER_MEMORY = 32 << 20;

export async function writeParts(
  context: WriterContext,
  parts: readonly unknown[],
  job: URL | string,
  options: PartsOptions,
): Promise<WriteResult> {
  const { table, settings } = context;
  const { executor: given, ...writing } = options;
  const [texts, url] = [partsAsJson(parts), moduleUrl('The job', job)];
  const latest = await table.latest(options.signal);
  if (!mayWrite(latest, table.store.uri, options)) return resultOf(latest!.version, { duplicate: true });
  checkSchemaKnown(context, latest, options);
  // Refuses a schema or a key that does not fit before any worker starts.
  void new Target(latest, settings, options).fields;
  const placement = await placementOf(context, latest, options);
  const prefix = `${placement.mark ?? ''}${table.environment.uuid().replaceAll('-', '')}`.slice(
    0,
    PREFIX_DIGITS,
  );

  inProgress.add(prefix);
  let kept: readonly Staged[] = [];
  try {
    const staged = await withExecutor(given, (executor) => {
      const write = writeTask(context, executor, options, placement, prefix);
      const task = { id: prefix, job: url, setup: executor.setup, write };
      return stageAll(executor, { task, parts: texts, s3: s3For(context, executor) }, options);
    });
    const result = await commitStaged(context, staged, writing, { mark: placement.mark }).catch(
      (error: unknown) => {
        if (hasCode(error, 'COMMIT_UNKNOWN')) kept = staged;
        throw error;
      },
    );
    if (!result.duplicate) kept = staged;
    return result;
  } finally {
    await removeOthers(context, placement, prefix, kept).catch(() => {});
    inProgress.delete(prefix);
    if (!latest && kept.length === 0) await diskOf(table.store)?.removeIfEmpty(DATASET_FOLDERS);
  }
}

async function stageAll(
  executor: Executor,
  run: Pick<Run, 'task' | 'parts' | 's3'>,
  options: WriteOptions,
): Promise<Staged[]> {
  const tally = new Tally(options);
  const staged: Staged[] = [];
  const told = run.parts.map(() => ({ rows: 0, bytes: 0, badRows: 0 }));
  let [bytes, done] = [0, 0];
  const advance = (index: number, now: { rows: number; bytes: number }): Promise<void> => {
    const last = told[index]!;
    tally.seen += now.rows - last.rows;
    bytes += now.bytes - last.bytes;
    Object.assign(last, { rows: now.rows, bytes: now.bytes });
    tally.fraction = done / run.parts.length;
    return tally.report(bytes);
  };

  await executor.run({
    ...run,
    signal: options.signal ?? new AbortController().signal,
    async onEvent(index, event) {
      if (event.kind === 'progress') return advance(index, event);
      if (event.number < told[index]!.badRows) return;
      told[index]!.badRows++;
      tally.seen++;
      await tally.reject(fromWire(event.error) as LanceError, fromWire(event.row));
    },
    onResult(index, value) {
      const { rowsWritten, bytesWritten } = (staged[index] = parseJson(value) as Staged);
      done++;
      return advance(index, { rows: rowsWritten, bytes: bytesWritten });
    },
  });
  tally.checkAnyAccepted();
  await tally.report(bytes, true);
  return staged;
}

function writeTask(
  { table, settings }: WriterContext,
  { threads = 1 }: Executor,
  options: WriteOptions,
  { sites }: Placement,
  prefix: string,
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
    sites: sites.map(({ base }) => base ?? null),
    prefix,
    tellsBadRows: skipsBadRows(options),
    tellsProgress: onProgress !== undefined,
  };
}

/** Refuses to let workers fall back on other credentials than the writer's. */
function s3For({ access }: WriterContext, { setup, threads }: Executor): object | undefined {
  const { s3, hasOwnStores } = access ?? {};
  if (setup !== undefined || (!s3 && !hasOwnStores)) return undefined;
  try {
    if (threads !== undefined && !hasOwnStores && !('send' in s3!)) return structuredClone(s3);
  } catch {
    // It holds a function, such as a provider of credentials.
  }
  throw invalidArgument(
    'writer.writeParts: this writer was given a client, credentials or a store, which cannot be sent to workers. ' +
      'Pass an executor with setup: a module whose default export gives each worker its storage options.',
  );
}

/** Removes what failed parts left, and tries that were repeated, wherever they died. */
async function removeOthers(
  { places }: WriterContext,
  { sites }: Placement,
  prefix: string,
  kept: readonly Staged[],
): Promise<void> {
  const names = new Set(
    [...unpackAll(kept, places).values()].flatMap(({ files }) => files.map(({ entry }) => entry.path)),
  );
  const removals = sites.map(async ({ store, folder }) => {
    const keys = (await listAll(store, folder + prefix))
      .map(({ key }) => key)
      .filter((key) => !names.has(key.slice(folder.length)));
    if (keys.length > 0) await store.delete(keys);
    for (const { key, abort } of (await traitsOf(store).unfinishedUploads?.(undefined)) ?? [])
      if (key.startsWith(folder + prefix)) await abort();
  });
  await Promise.allSettled(removals);
}
