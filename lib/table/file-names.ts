// The names of the files that we write. Each holds the id of its write, 8 hex digits, so that a cleanup
// can name a whole write to its writer.
//
//   data file      <owner mark: 12 hex digits><write id><12 more>-<number>.lance
//   blob file      <its data file's name without .lance>/<number: 32 bits, the lowest first>.blob
//   deletion file  <fragment>-<read version>-<write id × 2^21 + number>.bin
//   restore's tag  lancewright-restoring-<write id>.json
import type { DeletionFile } from './generated/messages.js';
import { DELETIONS } from './layout.js';
import type { Long } from './messages.js';

export const MARK_DIGITS = 12;
const WRITE_ID_DIGITS = 8;
const UUID_VERSION_AT = 14;
const DELETION_FILES_PER_WRITE = 2 ** 21;

/** Begins the name of a tag that keeps a version from cleanup while it is being restored. */
export const RESTORING_TAG = 'lancewright-restoring-';

export function newWriteId(uuid: string): string {
  return uuid.slice(0, WRITE_ID_DIGITS);
}

/**
 * The prefix of the names of all of a write's data files. `mark` is the dataset's owner mark, for files in a
 * base.
 */
export function writePrefix(writeId: string, mark = writeId.padEnd(MARK_DIGITS, writeId)): string {
  return mark + writeId;
}

/**
 * The prefix of the names of one `FragmentWriter`'s files. `ofWrite` is the {@link writePrefix} of its write.
 */
export function dataFilePrefix(ofWrite: string, uuid: string): string {
  return `${ofWrite}${uuid.replaceAll('-', '').slice(ofWrite.length)}-`;
}

/** The id of a write's deletion file with this number. It fits a JavaScript number. */
export function deletionFileId(writeId: string, number: number): number {
  return Number.parseInt(writeId, 16) * DELETION_FILES_PER_WRITE + (number % DELETION_FILES_PER_WRITE);
}

export function deletionKey(fragmentId: Long, file: DeletionFile.$Properties): string {
  return `${DELETIONS}${[fragmentId, file.readVersion ?? 0, file.id ?? 0].join('-')}.${file.isBitmap ? 'bin' : 'arrow'}`;
}

/**
 * Whether a data file's name is one of lancewright's. Unlike the file's content, the name cannot be damaged.
 */
export function isOurFileName(name: string): boolean {
  return /^[\da-f]{32}-\d+\.lance$/.test(name);
}

/** The write id in the name of a data file, deletion file or restore's tag; `undefined` for any other name. */
export function writeIdOf(name: string): string | undefined {
  if (isOurFileName(name)) return name.slice(MARK_DIGITS, MARK_DIGITS + WRITE_ID_DIGITS);
  if (name.startsWith(RESTORING_TAG)) return name.slice(RESTORING_TAG.length).slice(0, WRITE_ID_DIGITS);
  const id = Number(/^\d+-\d+-(\d+)\.bin$/.exec(name)?.[1]);
  if (!Number.isSafeInteger(id)) return undefined;
  return Math.floor(id / DELETION_FILES_PER_WRITE)
    .toString(16)
    .padStart(WRITE_ID_DIGITS, '0');
}

/** The folder, with a final `/`, of the blob files that belong to the data file at `key`. */
export function blobFolderOf(key: string): string {
  return `${key.replace(/\.lance$/, '')}/`;
}

/** The key of the blob file with this number, which belongs to the data file at `key`. */
export function blobKeyOf(key: string, number: number): string {
  return `${blobFolderOf(key)}${[...number.toString(2).padStart(32, '0')].toReversed().join('')}.blob`;
}

/** The name by which a version refers to the file at `key`. For a blob file that is the name of its data file. */
export function manifestNameOf(key: string): string {
  return fileNameOf(key.replace(/\/[^/]+\.blob$/, '.lance'));
}

/** The part of a key or a path after its last slash. */
export function fileNameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

/** Makes a random UUID one of version 8, which other clients do not use, so that our transaction files stand out. */
export function newCommitId(uuid: string): string {
  return `${uuid.slice(0, UUID_VERSION_AT)}8${uuid.slice(UUID_VERSION_AT + 1)}`;
}

/** Whether the key is that of another client's transaction file. */
export function isForeignTransaction(key: string): boolean {
  return key.endsWith('.txn') && !/-[\da-f]{8}-[\da-f]{4}-8[\da-f]{3}-/.test(key);
}
