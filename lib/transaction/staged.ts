// A staged write is a transaction as JSON: the version that it read, its files, and what they were written for.
import { createHash } from 'node:crypto';
import { invalidArgument, show } from '../errors.js';
import { type WrittenFile, countsOf } from '../fragments/fragment-writer.js';
import type { MergeRules, WriteMode } from '../ingest/merge-options.js';
import { parseJson } from '../json.js';
import { checkFormat } from '../options.js';
import type { Base } from '../table/bases.js';
import type { FileVersion } from '../table/features.js';
import { type StoredField, allFieldsOf, encodeFields, fieldTreeOf } from '../table/fields.js';
import { isOurFileName } from '../table/file-names.js';
import { FieldList } from '../table/generated/messages.js';
import { decode } from '../table/messages.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import type { VersionRead } from '../table/read-set.js';
import { Snapshot } from '../table/snapshot.js';

/**
 * A staged write: data files that await their commit, as plain JSON without secrets. Pass it to `commit`
 * unchanged.
 */
export type Staged = {
  /** Tells a staged write from other JSON. */
  readonly kind: 'staged';
  /** The version of this JSON's layout. A release refuses a later format than it knows. */
  readonly format: number;
  /** Identifies the staged write, and is a checksum of its location and content. */
  readonly id: string;
  /** The path or URL of the dataset that the files were written for. */
  readonly location: string;
  /** The rows in the staged files. */
  readonly rowsWritten: number;
  /** The bad rows that were skipped by way of `onBadRow` or `maxBadRows`. */
  readonly rowsRejected: number;
  /** The total size of the staged files, in bytes. */
  readonly bytesWritten: number;
  /** The files and their schemas, as JSON text that only lancewright reads. */
  readonly content: string;
};

/** A staged write, unpacked. */
export interface StagedWrite {
  /** The latest version when the write began. No version up to this one can have its files. */
  readonly since: number;
  readonly fields: readonly StoredField[];
  /** The fields of version `since`, if the rows are added to that version's schema. */
  readonly baseFields: readonly StoredField[] | undefined;
  /** The version of the target dataset that the write's source read, if it read one. */
  readonly read: VersionRead | undefined;
  /** Whether a row lacked one of the dataset's columns. */
  readonly hasIncompleteRows: boolean;
  readonly metadata: Readonly<Record<string, string>> | undefined;
  readonly fileVersion: FileVersion;
  readonly newBases: readonly Base[];
  /** The owner mark of the files, if they lie in bases. */
  readonly mark: string | undefined;
  /** The options that `stage` was given, which the commit must have too. */
  readonly meant: {
    readonly mode?: WriteMode;
    readonly key?: readonly string[];
    /** The text of the merge options. */
    readonly merge?: string;
    /** For an upsert, the `onMatch` of its rules. */
    readonly onMatch?: MergeRules['onMatch'];
  };
  readonly files: readonly WrittenFile[];
}

export type StagedWrites = ReadonlyMap<Staged, StagedWrite>;

/**
 * The JSON in `Staged.content`. Each distinct schema is stored once, and referred to by its index. The first
 * is `fields`.
 */
type Content = Omit<StagedWrite, 'fields' | 'baseFields' | 'files'> & {
  readonly baseSchema?: number;
  /** In format 1, in place of `baseSchema`: the ids of the top-level fields that were the dataset's. */
  readonly known?: readonly number[];
  /** In format 1, in place of `hasIncompleteRows`: the dataset's columns that the source never had. */
  readonly unseen?: readonly string[];
  readonly nonce: string;
  readonly schemas: string[];
  readonly files: {
    readonly entry: StoredEntry;
    readonly rows: number;
    readonly schema: number;
    readonly base?: Base;
    readonly blobs?: readonly number[];
  }[];
};

/** A data file's manifest entry, under the keys that staged writes have had since format 1. */
interface StoredEntry {
  readonly path: string;
  readonly fieldIds: number[];
  readonly columns: number[];
  readonly majorVersion: number;
  readonly minorVersion: number;
  readonly size: number;
}

const STAGED_FORMAT = 2;

export function encodeStaged(
  { fields, baseFields, files, ...rest }: StagedWrite,
  location: string,
  rowsRejected: number,
  nonce: string,
): Staged {
  const lists = [...new Set([fields, baseFields ?? fields, ...files.map((file) => file.fields)])];
  const content = JSON.stringify({
    ...rest,
    nonce,
    baseSchema: baseFields && lists.indexOf(baseFields),
    schemas: lists.map((list) => Buffer.from(encodeFields(list)).toString('base64')),
    files: files.map(({ entry, rows, fields: own, dataDir, blobs }) => ({
      entry: storedEntryOf(entry),
      rows,
      schema: lists.indexOf(own),
      base: dataDir.base,
      blobs: blobs.length > 0 ? blobs : undefined,
    })),
  } satisfies Content);
  const { rowsWritten, bytesWritten } = countsOf(files);
  return {
    kind: 'staged',
    format: STAGED_FORMAT,
    id: idOf(location, content),
    location,
    rowsWritten,
    rowsRejected,
    bytesWritten,
    content,
  };
}

/**
 * Unpacks staged writes. One that is listed twice counts once, and equal schemas share one array.
 * `INVALID_ARGUMENT` for anything that is not an unchanged staged write of this dataset.
 */
export function decodeStaged(given: unknown, resolver: BasePathResolver, latest?: Snapshot): StagedWrites {
  if (!Array.isArray(given))
    throw invalidArgument(`Expected an array of staged writes, received ${show(given)}.`);
  const decoded = new Map<string, StoredField[]>();
  const fieldsOf = (text: string): StoredField[] => {
    if (!decoded.has(text))
      decoded.set(text, fieldTreeOf(decode(FieldList, Buffer.from(text, 'base64')).fields));
    return decoded.get(text)!;
  };
  const unpacked = new Map<string, [Staged, StagedWrite]>();
  for (const staged of given as readonly Staged[]) {
    checkFormat(staged, 'staged', 'a staged write', STAGED_FORMAT);
    const { id, location, content } = staged;
    if (location !== resolver.root.uri)
      throw invalidArgument(
        `Staged write ${show(id)} is of another dataset: ${show(location)}, not ${resolver.root.uri}.`,
      );
    const { schemas, baseSchema, known, unseen, files, ...rest } = (
      id === idOf(location, content) ? parseJson(content) : {}
    ) as Content;
    if (!files?.every(({ entry }) => isOurFileName(entry.path)))
      throw invalidArgument(`Staged write ${show(id)} has been changed since it was made.`);
    const written = files.map(({ entry, rows, schema, base, blobs = [] }) => ({
      blobs,
      entry: manifestEntryOf(entry),
      rows,
      fields: fieldsOf(schemas[schema]!),
      dataDir: resolver.dataDirOf(base),
    }));
    const fields = fieldsOf(schemas[0]!);
    const baseFields =
      baseSchema === undefined ? migratedBase(fields, known, latest) : fieldsOf(schemas[baseSchema]!);
    if (!unpacked.has(id))
      unpacked.set(id, [
        staged,
        {
          ...rest,
          ...(unseen && { hasIncompleteRows: unseen.length > 0 }),
          fields,
          baseFields,
          files: written,
        },
      ]);
  }
  return new Map(unpacked.values());
}

/**
 * The base fields of a staged write of format 1, which recorded only the top level. A nested field counts
 * as the dataset's if `latest` has it under the same id and name, and otherwise as one that the write adds.
 */
function migratedBase(
  fields: readonly StoredField[],
  known: readonly number[] = [],
  latest: Snapshot | undefined,
): StoredField[] | undefined {
  if (known.length === 0) return undefined;
  const names = new Map(allFieldsOf(latest?.fields ?? []).map(({ id, name }) => [id, name]));
  const held = (field: StoredField): StoredField => ({
    ...field,
    children: field.children.filter(({ id, name }) => names.get(id) === name).map(held),
  });
  return fields.filter(({ id }) => known.includes(id)).map(held);
}

function storedEntryOf(entry: WrittenFile['entry']): StoredEntry {
  return {
    path: entry.path,
    fieldIds: entry.fields!,
    columns: entry.columnIndices!,
    majorVersion: entry.fileMajorVersion!,
    minorVersion: entry.fileMinorVersion!,
    size: entry.fileSizeBytes,
  };
}

function manifestEntryOf(stored: StoredEntry): WrittenFile['entry'] {
  return {
    path: stored.path,
    fields: stored.fieldIds,
    columnIndices: stored.columns,
    fileMajorVersion: stored.majorVersion,
    fileMinorVersion: stored.minorVersion,
    fileSizeBytes: stored.size,
  };
}

function idOf(location: string, content: string): string {
  return createHash('sha256').update(`${location}\n${content}`).digest('hex').slice(0, 32);
}
