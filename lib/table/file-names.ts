// The names of the files that we write. Each holds the id of its write, 8 hex digits, so that a cleanup
// can name a whole write to its writer.
//
//   data file      <owner mark: 12 hex digits><write id><12 more>-<number>.lance
//   blob file      <its data file's name without .lance>/<number: 32 bits, the lowest first>.blob
//   deletion file  <fragment>-<read version>-<write id × 2^21 + number>.bin
//   index segment  <write id>-<its fragments: 4 hex digits>-8<random>-<random>-<layout: 1><its rows: 11 hex digits>
//   restore's tag  lancewright-restoring-<write id>.json
import type { DeletionFile, IndexMetadata } from './generated/messages.js';
import { DELETIONS, INDICES } from './layout.js';
import type { Long } from './messages.js';

export const MARK_DIGITS = 12;
const WRITE_ID_DIGITS = 8;
const UUID_VERSION_AT = 14;
const OUR_SEGMENT = /^[\da-f]{8}-([\da-f]{4})-8[\da-f]{3}-[\da-f]{4}-1([\da-f]{11})$/;
const DELETION_FILES_PER_WRITE = 2 ** 21;

/** Begins the name of a tag that keeps a version from cleanup while it is being restored. */
export const RESTORING_TAG = 'lancewright-restoring-';

/**
 * The data files of lancewright 0.1 are named by a whole UUID, and so have its version, 4, where the write id begins.
 * No write id begins with that digit.
 */
const WHOLE_UUID_DIGIT = '4';

export function newWriteId(uuid: string): string {
  const id = uuid.slice(0, WRITE_ID_DIGITS);
  return id.startsWith(WHOLE_UUID_DIGIT) ? `c${id.slice(1)}` : id;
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

/** The owner mark of a data file that was written to a base. `undefined` if its name does not show that it was. */
export function markOf(name: string): string | undefined {
  const writeId = isOurFileName(name) ? writeIdOf(name)! : undefined;
  if (!writeId || writeId.startsWith(WHOLE_UUID_DIGIT) || name.startsWith(writePrefix(writeId)))
    return undefined;
  return name.slice(0, MARK_DIGITS);
}

/**
 * The UUID of a new index segment, from a random one. It says how many rows and fragments the segment is built from, which
 * no client's commit can change. What it has since lost to deletes, patches and compactions follows from that.
 */
export function newSegmentId(writeId: string, uuid: string, rows: number, fragments: number): string {
  const [, , ...random] = newCommitId(uuid).split('-', 4);
  return [writeId, hexOf(fragments, 4), ...random, `1${hexOf(rows, 11)}`].join('-');
}

/** What a segment was built from; `undefined` if another client built it. */
export function builtFromOf(
  segmentId: string,
): { rows: number; hasFragments: (count: number) => boolean } | undefined {
  const [, fragments, rows] = OUR_SEGMENT.exec(segmentId) ?? [];
  return rows
    ? { rows: Number.parseInt(rows, 16), hasFragments: (count) => hexOf(count, 4) === fragments }
    : undefined;
}

/** The last `digits` hex digits of a number. */
function hexOf(number: number, digits: number): string {
  return number.toString(16).padStart(digits, '0').slice(-digits);
}

/** A segment's UUID in the spelling of its folder's name. */
export function segmentIdOf({ uuid }: IndexMetadata.$Properties): string {
  return Buffer.from(uuid?.uuid ?? [])
    .toString('hex')
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

/** The folder, with a final `/`, of a segment's files. */
export function segmentFolderOf(segmentId: string): string {
  return `${INDICES}${segmentId}/`;
}

/** The write id in the name of a file or an index segment of ours; `undefined` for any other name. */
export function writeIdOf(name: string): string | undefined {
  if (OUR_SEGMENT.test(name)) return name.slice(0, WRITE_ID_DIGITS);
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

/**
 * The name by which a version refers to the file at `key`. For a blob file that is the name of its data file, and for
 * an index file the UUID of its segment.
 */
export function manifestNameOf(key: string): string {
  if (key.startsWith(INDICES)) return key.split('/')[1]!;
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

/** The commit id in the name of a transaction file. */
export function commitIdOf(name: string): string {
  return name.replace(/^\d+-|\.txn$/g, '');
}

/** Whether the key is that of another client's transaction file. */
export function isForeignTransaction(key: string): boolean {
  return key.endsWith('.txn') && !/-[\da-f]{8}-[\da-f]{4}-8[\da-f]{3}-/.test(key);
}
