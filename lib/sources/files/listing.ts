// Finds the files that a path, a folder, a glob or a URL stands for.
import { sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LanceError, invalidArgument, show } from '../../errors.js';
import { statInput, walk, whyUnopenable } from '../../storage/local/input-files.js';
import { locationOfName, storeAt } from '../../storage/location.js';
import type { ObjectStore } from '../../storage/object-store.js';
import { backendFor, holdsCredentials, remedyForCredentials } from '../../storage/registry.js';
import { method, phrase } from '../../wording.js';
import { isVisible, selectDataFiles } from './folders.js';
import type { ListedFile, Listing } from './listed-file.js';
import type { AnyFileOptions } from './options.js';
import type picomatch from 'picomatch';

/** Which of the files that a glob matches count, and which of those in a folder. */
export interface Selection {
  readonly isVisible: (file: ListedFile) => boolean;
  readonly inFolder: (folder: string, all: readonly ListedFile[]) => Listing | Promise<Listing>;
}

/**
 * Lists the files at `location`, or rejects with `NOT_FOUND`. A file or folder that exists under exactly this name
 * wins over reading the name as a glob.
 */
export async function listFiles(
  location: string | URL,
  options: AnyFileOptions,
  signal?: AbortSignal,
  selection: Selection = {
    isVisible,
    inFolder: (folder, all) => selectDataFiles(folder, all, options.format, signal),
  },
): Promise<Listing> {
  const text = locationText(location);
  const folderAt = (folder: string): Folder => openFolder(folder, options, signal);
  const cut = text.lastIndexOf('/') + 1;
  const isPattern = typeof location === 'string' && glob().scan(text).isGlob;

  if (!(isPattern && isUrl(text) && /[*?]/.test(text)) || (await existsWithWildcards(text, folderAt))) {
    const isBucket = isUrl(text) && text[cut - 2] === '/';
    const file = cut < text.length && !isBucket && (await folderAt(text.slice(0, cut)).find(text.slice(cut)));
    if (file) return { files: [file], notes: [] };
    const all = await folderAt(text.replace(/\/?$/, '/')).list();
    const listing = all.length > 0 ? await selection.inFolder(text, all) : undefined;
    if (listing?.files.length) return openable(listing);
  }
  if (isPattern) {
    // Brackets in a folder's name are more often part of it than a pattern, so that is tried first.
    const segments = text.split('/');
    const firsts = [/[*?]/, /[*?[{(]/].map((magic) => segments.findIndex((segment) => magic.test(segment)));
    for (const first of new Set(firsts.filter((index) => index >= 0))) {
      const folder = segments
        .slice(0, first)
        .map((segment) => `${segment}/`)
        .join('');
      const pattern = text.slice(folder.length);
      const matches = await folderAt(folder).list(pattern);
      const files = /(^|\/)[._]/.test(pattern) ? matches : matches.filter(selection.isVisible);
      if (files.length > 0) return openable({ files, notes: [] });
    }
  }
  const problem = isPattern ? `No file matches ${text}` : `${text} does not exist, or holds no files`;
  throw new LanceError('NOT_FOUND', `${problem}.`, { file: text, remedy: 'check the path' });
}

/**
 * Whether an object or a folder has exactly this URL, which holds `*` or `?`. It asks the folder above the first
 * wildcard, so that a glob costs one more request, and no store is opened at a pattern.
 */
async function existsWithWildcards(url: string, folderAt: (folder: string) => Folder): Promise<boolean> {
  const { prefix, store, signal } = folderAt(url.slice(0, url.lastIndexOf('/', url.search(/[*?]/)) + 1));
  const name = url.slice(prefix.length);
  const folder = name.replace(/\/?$/, '/');
  for await (const { key } of store.list(name, { signal }))
    if (key === name || key.startsWith(folder)) return true;
  return false;
}

function openable(listing: Listing): Listing {
  for (const { failure } of listing.files) if (failure) throw failure;
  return listing;
}

/** Finds the file of exactly this name, which is never read as a glob. Gives `undefined` if there is none. */
export function findFile(
  name: string,
  options: AnyFileOptions,
  signal: AbortSignal,
): Promise<ListedFile | undefined> {
  const text = locationText(name);
  const folder = text.slice(0, text.lastIndexOf('/') + 1);
  return openFolder(folder, options, signal).find(text.slice(folder.length));
}

/** Describes a listed file as it is now. Gives `undefined` if it is gone. */
export function findAgain(
  { label, store, key }: ListedFile,
  signal: AbortSignal | undefined,
): Promise<ListedFile | undefined> {
  return new Folder(label.slice(0, -key.length), store, signal).find(key);
}

/**
 * The Hive partitions of a file, as keys and values. They come from the `key=value` folders below the listed
 * folder, and from the unbroken run of such folders that ends the listed folder's own path.
 */
export function partitionsOf({ label, key }: ListedFile): [string, string | null][] {
  const above = label.slice(0, -key.length).split('/').slice(0, -1);
  const isPair = (segment: string): boolean => segment.indexOf('=') > 0;
  const segments = [
    ...above.slice(above.findLastIndex((segment) => !isPair(segment)) + 1),
    ...key.split('/').slice(0, -1),
  ];
  const pairs = segments.filter(isPair).map((segment): [string, string | null] => {
    const [name, value] = [segment.slice(0, segment.indexOf('=')), segment.slice(segment.indexOf('=') + 1)];
    return [decoded(name), value === '__HIVE_DEFAULT_PARTITION__' ? null : decoded(value)];
  });
  return [...new Map(pairs)];
}

function openFolder(name: string, options: AnyFileOptions, signal: AbortSignal | undefined): Folder {
  // In the URL of a bucket, a bare `?` would start a query.
  const needsEscapes = name.includes('?') && backendFor(name)?.decodesEscapes;
  const location = needsEscapes ? name.replaceAll(/[%?]/g, encodeURIComponent) : locationOfName(name || '.');
  return new Folder(name, storeAt(location, options), signal);
}

/** A folder of a store to search for input files. `prefix` is its path or URL as the caller spelt it. */
class Folder {
  constructor(
    readonly prefix: string,
    readonly store: ObjectStore,
    readonly signal: AbortSignal | undefined,
  ) {}

  async find(key: string): Promise<ListedFile | undefined> {
    const { store, signal } = this;
    const label = this.prefix + key;
    if (store.capabilities?.files) {
      const info = await statInput(label);
      return info && { label, store, key, ...info };
    }
    const info = await store.head(key, { signal });
    return info && { label, store, key, size: info.size, modified: Number(info.modified), etag: info.etag };
  }

  /**
   * Lists the files at any depth, or those that match the glob `pattern`, in natural order: `part-9` before
   * `part-10`.
   */
  async list(pattern?: string): Promise<ListedFile[]> {
    const { store, signal } = this;
    const root = store.capabilities?.files?.pathOf('');
    const files: ListedFile[] = [];
    const matches = pattern === undefined ? () => true : glob()(pattern);
    if (root !== undefined) {
      const depth = pattern === undefined || pattern.includes('**') ? Infinity : pattern.split('/').length;
      for await (const key of walk(root, depth)) {
        signal?.throwIfAborted();
        const file = matches(key) && (await this.find(key));
        if (file && file.size !== undefined) files.push(file);
        const label = this.prefix + key;
        const failure = file === undefined && (await whyUnopenable(label));
        if (failure) files.push({ label, store, key, size: 0, modified: 0, failure });
      }
    } else {
      for await (const { key, size, modified, etag } of store.list(/^[\w.= -]*/.exec(pattern ?? '')![0], {
        signal,
      })) {
        if (matches(key) && !/(^|\/)$/.test(key))
          files.push({ label: this.prefix + key, store, key, size, modified: Number(modified), etag });
      }
    }
    const inOrder = new Intl.Collator('en', { numeric: true });
    return files.toSorted((a, b) => inOrder.compare(a.key, b.key));
  }
}

/** A path or URL as text with `/` between its parts. Throws for HTTP URLs, credentials, and text that is no name. */
export function locationText(location: string | URL): string {
  const given = String(location);
  if (/^https?:\/\//i.test(given)) {
    throw new LanceError('UNSUPPORTED', 'Files are not reached over HTTP.', {
      remedy: 'pass a stream, such as the body of a response',
    });
  }
  if (holdsCredentials(given))
    throw invalidArgument('A URL cannot hold credentials.', { remedy: remedyForCredentials(given) });
  if (/[\n\0]/.test(given) || given === '' || given.length > 4096) {
    throw invalidArgument(`A string names a file, but this is ${show(given)}.`, {
      remedy: phrase`for a file's content, pass ${method('Buffer.from', 'Buffer.from(text)')}`,
    });
  }
  if (/^file:/i.test(given)) return fileURLToPath(given).replaceAll(sep, '/');
  return typeof location === 'string' ? given.replaceAll(sep, '/') : decoded(given);
}

const isUrl = (text: string): boolean => /^[a-z][a-z\d+.-]+:\/\//i.test(text);

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Loads picomatch on first use, to keep it out of the package's start-up time. */
function glob(): typeof picomatch {
  return require('picomatch') as typeof picomatch;
}
