// What the workers of a parallel operation need to open the dataset and to write files for it.
import { invalidArgument } from '../errors.js';
import type { WriterSettings } from '../ingest/options.js';
import type { Executor } from '../parts/executor.js';
import { type StorageOptions, copyForThread, hasStorageOptions } from '../storage/options.js';
import type { Base } from '../table/bases.js';
import type { TargetBases } from '../table/target-bases.js';
import type { WriterContext } from '../transaction/context.js';
import { caller, option, phrase } from '../wording.js';

export interface WorkerAccess {
  readonly location: string;
  readonly settings: WriterSettings;
  /** The version to open. Default: the latest. */
  readonly version?: number;
  /** The bases over which the part's files rotate. Null stands for the dataset's own folder. */
  readonly dataDirs: readonly (Base | null)[];
  /** The dataset's owner mark, with which the names of files in bases begin. */
  readonly mark: string | undefined;
  /** The id of the coordinator's write, which the names of all the job's files contain. */
  readonly writeId: string;
}

const MIN_WORKER_MEMORY = 32 << 20;

/**
 * What each worker of `executor` is told, with its share of the memory limit.
 * @internal
 */
export function workerAccess(
  { table, settings }: WriterContext,
  { threads = 1 }: Executor,
  { dataDirs, mark }: TargetBases,
  writeId: string,
): WorkerAccess {
  const memoryLimit = Math.max(
    Math.floor(settings.memoryLimit / threads),
    Math.min(settings.memoryLimit, MIN_WORKER_MEMORY),
  );
  return {
    location: table.store.uri,
    settings: { ...settings, memoryLimit },
    dataDirs: dataDirs.map(({ base }) => base ?? null),
    mark,
    writeId,
  };
}

/**
 * The storage options to send to workers. Throws if they cannot be sent, so that no worker falls back on
 * other credentials.
 * @internal
 */
export function storageForWorkers(
  { access }: WriterContext,
  { setup, threads }: Executor,
  callerName: string,
): StorageOptions | undefined {
  const { options = {}, isOwnStore = false } = access ?? {};
  if (setup !== undefined || (!hasStorageOptions(options) && !isOwnStore)) return undefined;
  const copy = threads !== undefined && !isOwnStore && copyForThread(options);
  if (copy) return copy;
  throw invalidArgument(
    phrase`${caller(callerName)}this writer was given a client, credentials or a store, which cannot be sent to workers.`,
    {
      remedy: phrase`pass ${option('executor', { text: 'an executor' })} with ${option('setup')}: a module whose default export gives each worker its storage options`,
    },
  );
}
