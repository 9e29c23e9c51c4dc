import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { addon, fromNative, native } from '../binding/load.js';
import { LanceError, invalidArgument } from '../errors.js';
import { scanFragments } from '../fragments/scan.js';
import { Uploads } from '../fragments/uploads.js';
import { checkOptions, isRecord } from '../options.js';
import { textOf } from '../sources/files/listing.js';
import { diskOf } from '../storage/local.js';
import { type Location, storeAt } from '../storage/location.js';
import { type ObjectStore, labelOf } from '../storage/object-store.js';
import { Slots } from '../storage/slots.js';
import { type ExportOptions, exportRules, exportSettings, wantsFolder } from './export-options.js';
import type { ReadPlan } from './plan.js';

/** What `Scan.toFile` did. */
export interface ExportResult {
  readonly rowsWritten: number;
  readonly bytesWritten: number;
  /** The path or URL of each file. A stream has none. */
  readonly files: string[];
}

/** Where files go: a store's root, or one name in it. */
interface Target {
  readonly store: Pick<ObjectStore, 'uri' | 'put'> & Partial<ObjectStore>;
  readonly name: string;
  readonly kind: 'file' | 'folder' | 'stream';
}

const PARALLEL_UPLOADS = 8;

export async function toFile(
  plan: ReadPlan,
  totalRows: number | undefined,
  location: Location | Writable,
  given: ExportOptions | undefined,
): Promise<ExportResult> {
  const options = checkOptions('toFile', given, exportRules);
  const { store, name, kind } = targetOf(location, options, plan);
  const settings = JSON.parse(
    JSON.stringify(exportSettings(options, plan.schema.fields, name, kind === 'folder')),
  ) as object;
  const signal = AbortSignal.any([plan.signal, options.signal].filter((one) => one !== undefined));
  signal.throwIfAborted();
  if (kind === 'folder' && !options.append) await checkEmpty(store as ObjectStore, signal);

  const uploads = new Uploads(store, '', new Slots(PARALLEL_UPLOADS));
  let [rows, bytes] = [0, 0];
  const running = native(
    () =>
      new (addon().FileExport)({
        settings,
        upload(reply, file, part, isLast) {
          bytes += part.byteLength;
          uploads.take(reply, file, part, isLast);
        },
      }),
  );
  const failed = (error: unknown): never => {
    throw signal.aborted ? signal.reason : (uploads.failure ?? fromNative(error));
  };
  const stop = (): void => void uploads.stop();
  signal.addEventListener('abort', stop);
  try {
    for await (const batch of scanFragments({ ...plan, signal })) {
      await running.write(batch).catch(failed);
      rows += batch.rows;
      await options.onProgress?.({ rows, bytes, ...(totalRows && { fraction: rows / totalRows }) });
    }
    const names = JSON.parse(await running.finish().catch(failed)) as string[];
    return {
      rowsWritten: rows,
      bytesWritten: bytes,
      files: kind === 'stream' ? [] : names.toSorted().map((key) => labelOf(store, key)),
    };
  } catch (error) {
    await uploads.stop();
    // One file replaces what had its name only once it is whole, so that name is not ours to delete.
    if (kind === 'folder') await store.delete?.(uploads.keys).catch(() => {});
    await diskOf(store as ObjectStore)?.removeIfEmpty(foldersOf(uploads.keys));
    throw error;
  } finally {
    signal.removeEventListener('abort', stop);
    running.close();
  }
}

function targetOf(location: unknown, options: ExportOptions, { places }: ReadPlan): Target {
  if (isRecord(location) && typeof location.write === 'function') {
    if (wantsFolder(options))
      throw invalidArgument(
        'toFile: a stream takes one file, so it cannot be partitioned, rolled or appended to.',
      );
    const put: ObjectStore['put'] = (_, body, { signal } = {}) =>
      pipeline(ArrayBuffer.isView(body) ? [body] : body, location as unknown as Writable, { signal });
    return { store: { uri: '<stream>', put }, name: '<stream>', kind: 'stream' };
  }
  const open = (uri: string): ObjectStore =>
    options.s3 || options.storage ? storeAt(uri, options) : places.open(uri);
  if (typeof location !== 'string' && !(isRecord(location) && 'href' in location))
    return { store: storeAt(location, options), name: '', kind: 'folder' };
  const text = textOf(location as string | URL);
  const cut = text.lastIndexOf('/') + 1;
  if (wantsFolder(options) || cut === text.length)
    return { store: open(text), name: text.slice(cut), kind: 'folder' };
  return { store: open(text.slice(0, cut) || '.'), name: text.slice(cut), kind: 'file' };
}

async function checkEmpty(store: ObjectStore, signal: AbortSignal): Promise<void> {
  for await (const { key } of store.list('', { signal })) {
    if (/(^|\/)(\.[^/]*)?$/.test(key)) continue;
    const message = `${store.uri} holds files already, which readers would take for part of this export. Empty it, or set the option append.`;
    throw new LanceError('ALREADY_EXISTS', message, { file: labelOf(store, key) });
  }
}

/** The folders on the way to these keys, the deepest first. */
function foldersOf(keys: readonly string[]): string[] {
  const folders = keys.flatMap((key) => [...key.matchAll(/\//g)].map(({ index }) => key.slice(0, index)));
  return [...new Set(folders)].toSorted((a, b) => b.length - a.length);
}
