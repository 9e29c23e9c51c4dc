// The names of the files that we write. Each holds the id of its write, 8 hex digits, so that a cleanup
// can name a whole write to its writer.
//
//   data file      <owner mark: 12 hex digits><write id><12 more>-<number>.lance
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

/** What the names of all data files of a write begin with. `mark` is the dataset's, for files in a base. */
export function writePrefix(writeId: string, mark = writeId.padEnd(MARK_DIGITS, writeId)): string {
  return mark + writeId;
}

/** What the names of one writer's data files begin with, before their numbers. */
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

/** Only our writer names files like this, so no damage inside one can make it pass for another's. */
export function isOurFileName(name: string): boolean {
  return /^[\da-f]{32}-\d+\.lance$/.test(name);
}

/** The write that a file's name belongs to; `undefined` for a name that is not one of those above. */
export function writeIdOf(name: string): string | undefined {
  if (isOurFileName(name)) return name.slice(MARK_DIGITS, MARK_DIGITS + WRITE_ID_DIGITS);
  if (name.startsWith(RESTORING_TAG)) return name.slice(RESTORING_TAG.length).slice(0, WRITE_ID_DIGITS);
  const id = Number(/^\d+-\d+-(\d+)\.bin$/.exec(name)?.[1]);
  if (!Number.isSafeInteger(id)) return undefined;
  return Math.floor(id / DELETION_FILES_PER_WRITE)
    .toString(16)
    .padStart(WRITE_ID_DIGITS, '0');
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
