import type { Writable } from 'node:stream';
import { onAbort } from '../async/abort.js';
import { Semaphore } from '../async/semaphore.js';
import { addon, fromNative, native } from '../binding/load.js';
import { LanceError } from '../errors.js';
import { Uploads } from '../fragments/uploads.js';
import { parseJson, plainCopy } from '../json.js';
import type { ReadPlan } from '../operations/scan/plan.js';
import { checkOptions } from '../options.js';
import { type Location, literalName } from '../storage/location.js';
import { type ObjectStore, labelOf } from '../storage/object-store.js';
import { option, phrase } from '../wording.js';
import { type ExportOptions, exportRules, exportSettings } from './options.js';
import { targetOf } from './target.js';

/** What `Scan.toFile` wrote. */
export interface ExportResult {
  /** The number of rows in all files. */
  readonly rowsWritten: number;
  /** The size of all files together, in bytes. */
  readonly bytesWritten: number;
  /** The path or URL of each file, sorted. Empty if the target was a stream. */
  readonly files: string[];
}

const PARALLEL_UPLOADS = 8;

/** Exports the rows of `plan` to a file, a folder or a stream. After a failure it deletes the files that it made. */
export async function toFile(
  plan: ReadPlan,
  location: Location | Writable,
  given: ExportOptions | undefined,
): Promise<ExportResult> {
  const options = checkOptions('toFile', given, exportRules);
  const signal = AbortSignal.any([plan.signal, options.signal].filter((one) => one !== undefined));
  signal.throwIfAborted();
  const { store, name, kind } = await targetOf(location, options, plan, signal);
  const settings = plainCopy(exportSettings(options, plan.schema.fields, name, kind === 'folder'));
  if (kind === 'folder' && !options.append) await checkEmpty(store as ObjectStore, signal);
  const existingFolders =
    options.append && options.partitionBy?.length ? await partitionsIn(store as ObjectStore, signal) : [];

  const uploads = new Uploads(store, '', new Semaphore(PARALLEL_UPLOADS));
  let [rows, bytes] = [0, 0];
  const running = native(
    () =>
      new (addon().FileExport)({
        settings: { ...settings, existingFolders },
        upload(reply, file, part, isLast) {
          bytes += part.byteLength;
          uploads.take(reply, file, part, isLast);
        },
      }),
  );
  const failed = (error: unknown): never => {
    throw signal.aborted ? signal.reason : (uploads.failure ?? fromNative(error));
  };
  const unwatch = onAbort(signal, () => void uploads.stop());
  try {
    for await (const batch of plan.batches(signal)) {
      await running.write(batch).catch(failed);
      rows += batch.rows;
      await options.onProgress?.({ rows, bytes, ...(plan.knownRows && { fraction: rows / plan.knownRows }) });
    }
    const names = parseJson(await running.finish().catch(failed)) as string[];
    return {
      rowsWritten: rows,
      bytesWritten: bytes,
      files:
        kind === 'stream' ? [] : names.toSorted().map((key) => labelOf({ uri: literalName(store.uri) }, key)),
    };
  } catch (error) {
    await uploads.stop();
    // A single file is not deleted: it takes its name only once it is whole, so that name may still be an older
    // file's.
    if (kind === 'folder') await store.delete?.(uploads.keys).catch(() => {});
    await store.capabilities?.removeUnusedRoot?.(foldersOf(uploads.keys));
    throw error;
  } finally {
    unwatch();
    running.close();
  }
}

/** Rejects with `ALREADY_EXISTS` if the store holds any file but hidden ones and folder markers. */
async function checkEmpty(store: ObjectStore, signal: AbortSignal): Promise<void> {
  for await (const { key } of store.list('', { signal })) {
    if (/(^|\/)(\.[^/]*)?$/.test(key)) continue;
    const problem = `${store.uri} holds files already, which readers would take for part of this export.`;
    throw new LanceError('ALREADY_EXISTS', problem, {
      file: labelOf(store, key),
      remedy: ['empty it', phrase`set ${option('append', { text: 'the option append' })}`],
    });
  }
}

/** The names of the store's `key=value` folders, at any depth. New names must differ from them in more than case. */
async function partitionsIn(store: ObjectStore, signal: AbortSignal): Promise<string[]> {
  const names = new Set<string>();
  for await (const { key } of store.list('', { signal }))
    for (const name of key.split('/').slice(0, -1)) if (name.includes('=')) names.add(name);
  return [...names];
}

/** All folders that contain these keys, the deepest first. */
function foldersOf(keys: readonly string[]): string[] {
  const folders = keys.flatMap((key) => [...key.matchAll(/\//g)].map(({ index }) => key.slice(0, index)));
  return [...new Set(folders)].toSorted((a, b) => b.length - a.length);
}
