// Decides whether an export makes a file, a folder or a stream, by its options and by what is at its location.
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { withErrorKept } from '../async/stream.js';
import { LanceError, invalidArgument } from '../errors.js';
import type { ReadPlan } from '../operations/scan/plan.js';
import { isRecord } from '../options.js';
import { locationText } from '../sources/files/listing.js';
import { statusOfRejection } from '../storage/cloud/request.js';
import { inspectOutput } from '../storage/local/output-file.js';
import { locationOfName, storeAt } from '../storage/location.js';
import type { ObjectStore } from '../storage/object-store.js';
import { hasStorageOptions } from '../storage/options.js';
import { caller, phrase } from '../wording.js';
import { type ExportOptions, wantsFolder } from './options.js';

/**
 * Where an export goes: a folder at the root of `store`, the file `name` in it, or a stream that poses as a store.
 */
export interface ExportTarget {
  readonly store: Pick<ObjectStore, 'uri' | 'put'> & Partial<ObjectStore>;
  readonly name: string;
  readonly kind: 'file' | 'folder' | 'stream';
}

/** Rejects with `ALREADY_EXISTS` if the export needs a folder, and a file has its name. */
export async function targetOf(
  location: unknown,
  options: ExportOptions,
  plan: ReadPlan,
  signal: AbortSignal,
): Promise<ExportTarget> {
  if (isRecord(location) && typeof location.write === 'function') {
    const stream = withErrorKept(location) as unknown as Writable;
    if (wantsFolder(options))
      throw invalidArgument(
        phrase`${caller('toFile')}a stream takes one file, so it cannot be partitioned, rolled or appended to.`,
      );
    if (stream.writableEnded)
      throw new LanceError('CLOSED', phrase`${caller('toFile')}the stream has been ended.`);
    return streamTarget('<stream>', () => stream);
  }
  const open = (folder: string): ObjectStore => {
    const uri = locationOfName(folder || '.');
    return hasStorageOptions(options) ? storeAt(uri, options) : plan.openStore(uri);
  };
  if (typeof location !== 'string' && !(isRecord(location) && 'href' in location))
    return { store: storeAt(location, options), name: '', kind: 'folder' };
  const text = locationText(location as string | URL);
  const [parent, name] = split(text);
  if (wantsFolder(options) || namesNoFile(parent, name)) {
    const store = open(text);
    await checkNoFileAt(text.replace(/\/+$/, ''), open, signal);
    return { store, name, kind: 'folder' };
  }

  const store = open(parent);
  const output = store.capabilities?.files && (await inspectOutput(store.capabilities.files.pathOf(name)));
  if (output ? output.kind === 'folder' : await isFolder(store, name, signal))
    return { store: open(text), name, kind: 'folder' };
  if (output?.kind === 'stream') return streamTarget(name, output.open);
  return { store: output?.kind === 'link' ? { uri: store.uri, put: output.put } : store, name, kind: 'file' };
}

function streamTarget(name: string, stream: () => Writable): ExportTarget {
  const put: ObjectStore['put'] = (_, body, { signal } = {}) =>
    pipeline(ArrayBuffer.isView(body) ? [body] : body, stream(), { signal });
  return { store: { uri: name, put }, name, kind: 'stream' };
}

/** Splits a path or URL after its last `/`. */
function split(text: string): [parent: string, name: string] {
  const cut = text.lastIndexOf('/') + 1;
  return [text.slice(0, cut), text.slice(cut)];
}

/** Whether a name can only be a folder's, as that of a bucket is. */
function namesNoFile(parent: string, name: string): boolean {
  return ['', '.', '..'].includes(name) || /^[a-z][a-z\d+.-]+:\/\/$/i.test(parent);
}

/** A bucket would take a folder beside a file of its name, but an import of that name reads only the file. */
async function checkNoFileAt(
  path: string,
  open: (folder: string) => ObjectStore,
  signal: AbortSignal,
): Promise<void> {
  const [parent, name] = split(path);
  if (namesNoFile(parent, name) || !(await isFile(open(parent), name, signal))) return;
  throw new LanceError('ALREADY_EXISTS', `${path} is a file, but this export writes a folder of files.`, {
    file: path,
    remedy: ['name a folder', 'remove the file'],
  });
}

function isFile(store: ObjectStore, name: string, signal: AbortSignal): Promise<boolean> {
  return store.head(name, { signal }).then(Boolean, falseIfDenied);
}

/** Whether objects lie below `name`. An object of that very name outranks them, as it does in an import. */
async function isFolder(store: ObjectStore, name: string, signal: AbortSignal): Promise<boolean> {
  try {
    for await (const _ of store.list(`${name}/`, { signal })) return !(await isFile(store, name, signal));
    return false;
  } catch (error) {
    return falseIfDenied(error);
  }
}

/** Credentials that may only write, or only reach one folder, are enough for an export. */
function falseIfDenied(error: unknown): false {
  if (statusOfRejection(error) !== 403) throw error;
  return false;
}
