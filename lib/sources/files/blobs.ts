// A folder of media files as rows: one for each file, with its content as a blob.
import { type BlobContent, LazyBlob } from '../../columns/blobs/handle.js';
import { hasCode, invalidArgument, show } from '../../errors.js';
import { checkOptions, isRecord } from '../../options.js';
import type { BlobHandle } from '../../schema/blob-handle.js';
import type { GetOptions } from '../../storage/object-store.js';
import { type StorageOptions, storageRules } from '../../storage/options.js';
import { method, phrase } from '../../wording.js';
import { checkSame, checkUnchanged } from './changes.js';
import type { ListedFile } from './listed-file.js';
import { type Selection, listFiles } from './listing.js';

/** A row of `from.blobs`: one file. */
export type BlobFile = {
  /** The file's path or URL, beginning as the input did. */
  path: string;
  /** The file's size in bytes. */
  size: bigint;
  /** When the file was last changed. */
  modified: Date;
  /** The file's bytes. Reading them fails with `CONFLICT` if the file has changed since it was listed. */
  content: BlobHandle;
};

/** Only hidden files are left out. Cameras begin the names of photographs with `_`, which marks a job's scratch files. */
const UNHIDDEN: Selection = {
  isVisible: ({ key }) => !/(^|\/)\./.test(key),
  inFolder: (_, all) => ({ files: all.filter(UNHIDDEN.isVisible), notes: [] }),
};

export function blobFiles(input: unknown, options: StorageOptions | undefined): AsyncIterable<BlobFile> {
  const storage = checkOptions<StorageOptions>('from.blobs', options, storageRules);
  const locations = [input].flat() as (string | URL)[];
  if (
    locations.length === 0 ||
    !locations.every((one) => typeof one === 'string' || (isRecord(one) && 'href' in one))
  )
    throw invalidArgument(
      phrase`${method('from.blobs')} takes a path, a folder, a glob, a URL or a list of those; received ${show(input)}.`,
    );
  return {
    async *[Symbol.asyncIterator]() {
      const listings = [];
      for (const location of locations)
        listings.push(await listFiles(location, storage, undefined, UNHIDDEN));
      for (const file of listings.flatMap(({ files }) => outsideDatasets(files))) yield rowOf(file);
    },
  };
}

/** Leaves out the Lance datasets below a folder, because the one that is being written is often among them. */
function outsideDatasets(files: readonly ListedFile[]): readonly ListedFile[] {
  const roots = new Set(
    files.flatMap(({ key }) => /^(.+\/)_versions\/[^/]+\.manifest$/.exec(key)?.[1] ?? []),
  );
  const folders = [...roots];
  return files.filter(({ key }) => !folders.some((folder) => key.startsWith(folder)));
}

function rowOf(file: ListedFile): BlobFile {
  const { label: path, size, modified } = file;
  if (size === undefined)
    throw invalidArgument(`${path} is a pipe or a device, not a file.`, {
      file: path,
      remedy: 'give a stream of it as the value of a blob column',
    });
  const content = new LazyBlob(contentOf(file, size), path);
  return { path, size: BigInt(size), modified: new Date(modified), content };
}

function contentOf(file: ListedFile, size: number): BlobContent {
  const { store, key } = file;
  const isLocal = store.capabilities?.files !== undefined;
  const options: GetOptions = { ifMatch: isLocal ? undefined : file.etag };
  return {
    size,
    async read(start, end, signal) {
      const bytes = await store
        .get(key, { start, end }, { ...options, signal })
        .catch(async (error: unknown) => {
          if (hasCode(error, 'NOT_FOUND')) checkSame(file, undefined);
          throw error;
        });
      // A cloud has checked the etag with each request, which other stores may not.
      if (isLocal || bytes.length < end - start || end === size) await checkUnchanged([file]);
      return bytes;
    },
  };
}
