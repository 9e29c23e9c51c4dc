// What `import` reads: files or stdin as tables, files as blobs, or another dataset.
import { statSync } from 'node:fs';
import { type AnyFileOptions, type Detection, type Field, type Source, from } from '../../index.js';
import { type SourceKind, classifySource, parseFileName } from '../../sources/index.js';
import { type ObjectStore, storageOptionsFromEnvironment, storeAt } from '../../storage/index.js';
import { VERSIONS } from '../../table/index.js';
import { UsageError, kebabCase, withUsageErrors } from '../flags.js';
import { openVersion } from '../reader.js';

/** The flags that say how the input is read. */
export interface InputFlags extends Omit<AnyFileOptions, 'nullValues'> {
  readonly names?: string[];
  readonly null?: string[];
  readonly blobs?: boolean;
  readonly fromVersion?: number;
}

export interface Input {
  readonly source: SourceKind;
  /** The source again, if it is files that are read as tables. Only those can be committed as they come. */
  readonly tables?: ReturnType<typeof from.file>;
  /** The input's columns, if they are known before it is read. */
  readonly fields?: readonly Field[];
}

const DATASET_NAME = /\.lance[/\\]*$/;

/** Opens the input. `onDetect` is called for files that are read as tables, once all their columns are known. */
export async function openInput(
  paths: readonly string[],
  { blobs, fromVersion, ...given }: InputFlags,
  onDetect: (found: Detection) => void,
): Promise<Input> {
  const storage = storageOptionsFromEnvironment();
  const whole = (source: Source): Input => ({ source: classifySource(source) });
  // Commander gives `partitions: true` unless `--no-partitions` is given.
  const unused = Object.keys(given).find((name) => name !== 'partitions');
  const dataset = blobs ? undefined : await datasetAmong(paths);
  if (dataset !== undefined) {
    if (paths.length > 1) throw new UsageError(`${dataset} is a dataset, which must be the only input.`);
    if (unused) throw new UsageError(`${dataset} is a dataset, so it takes no --${kebabCase(unused)}.`);
    const scan = (await openVersion(dataset, { version: fromVersion })).scan();
    return { ...whole(scan), fields: scan.schema.fields };
  }
  if (fromVersion !== undefined) throw new UsageError('--from-version is for an input that is a dataset.');
  if (blobs) {
    if (!unused && !paths.includes('-'))
      return whole(await withUsageErrors(() => from.blobs(paths, storage)));
    const what = unused ? `--${kebabCase(unused)}` : 'stdin';
    throw new UsageError(`--blobs stores files whole, so it takes no ${what}.`);
  }

  const { names, null: nullValues, ...reading } = given;
  const options = { ...reading, ...storage, ...(names && { header: names }), nullValues, onDetect };
  const files = paths.map((path) => (path === '-' ? process.stdin : path));
  const tables = await withUsageErrors(() => from.file(files, options));
  return { ...whole(tables), tables };
}

/**
 * Refuses to make a dataset of a file, or among other files. A shell may have expanded `import *` so that the last
 * input stands in the dataset's place.
 */
export async function checkDestination(path: string, store: ObjectStore): Promise<void> {
  if (DATASET_NAME.test(path)) return;
  const refusal = (what: string): UsageError =>
    new UsageError(
      `${path} is ${what}, not a dataset. Name the dataset last, as in: lancewright import sales.csv sales.lance`,
    );
  if (store.capabilities?.files && statSync(store.uri, { throwIfNoEntry: false })?.isFile())
    throw refusal('a file');
  if (await hasVersions(store)) return;
  // A first write that was killed leaves files of these names.
  for await (const { key } of store.list(''))
    if (!/^([._]|data\/)/.test(key)) throw refusal('a folder of other files');
}

async function hasVersions(store: ObjectStore): Promise<boolean> {
  for await (const _ of store.list(VERSIONS)) return true;
  return false;
}

/** The first path that is a dataset. Only a lone path is looked into, because each look may be a request. */
async function datasetAmong(paths: readonly string[]): Promise<string | undefined> {
  const path = paths[0]!;
  if (paths.length > 1) return paths.find((candidate) => DATASET_NAME.test(candidate));
  if (path === '-' || parseFileName(path).format) return undefined;
  try {
    if (await hasVersions(storeAt(path, storageOptionsFromEnvironment()))) return path;
  } catch {
    // It may be a file or a glob. If it is neither, reading it as files reports why.
  }
  return undefined;
}
