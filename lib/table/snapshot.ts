import { createHash } from 'node:crypto';
import { corrupt, messageOf } from '../errors.js';
import type { Schema } from '../schema/types.js';
import { withUsedBasesReinstated } from './bases.js';
import { type StoredField, allFieldsOf, columnsOf, encodeFields, fieldTreeOf } from './fields.js';
import { commitIdOf, deletionKey, fileNameOf, segmentIdOf } from './file-names.js';
import {
  type BasePath,
  Fragment,
  type IndexMetadata,
  IndexSection,
  type Manifest,
  Transaction,
} from './generated/messages.js';
import { LIBRARY, type ManifestFile, type NamingScheme, decodeManifestFile } from './manifest-file.js';
import { decode, textMap, toNumber } from './messages.js';

/** The feature flag with which the preview of file version 2.0 marked its tables. */
const PREVIEW_FLAG = 1 << 2;

/**
 * The prefix of checkpoints' keys in the table's metadata, which every Lance client carries into its commits.
 */
export const CHECKPOINT_PREFIX = 'lancewright.checkpoint.';

/** The prefix of the keys in the table's metadata that hold the last committed entry of each appender's log. */
export const LOG_PREFIX = 'lancewright.log.';

/** The prefix of all keys in the table's metadata that are lancewright's own. */
export const RESERVED_PREFIX = 'lancewright.';

/** The size of one version, as its manifest records it. */
export interface DatasetStats {
  /** The rows that a scan gives, which leaves out the deleted ones. */
  readonly rows: number;
  /** Rows that are marked as deleted, and stay in the data files until a compaction. */
  readonly deletedRows: number;
  /** The number of fragments. */
  readonly fragments: number;
  /** The number of data files. */
  readonly files: number;
  /** The total size of the data files, in bytes. */
  readonly bytes: number;
  /** The version of Lance's file format that the dataset uses, such as `'2.2'`. */
  readonly fileVersion: string;
}

/** One version of a table. What an append does not need is decoded on first use. */
export class Snapshot implements ManifestFile {
  readonly manifest: Manifest;
  readonly indices: Uint8Array | undefined;
  readonly transaction: Uint8Array | undefined;
  readonly fields: readonly StoredField[];
  #schema: Schema | undefined;
  #fragments: readonly Fragment[] | undefined;
  #bases: readonly BasePath.$Properties[] | undefined;

  constructor(
    readonly version: number,
    readonly naming: NamingScheme,
    /** Names the manifest's file in errors. */
    readonly label: string,
    /** The manifest's file, which its sections are views of. */
    readonly bytes: Uint8Array,
  ) {
    const file = this.decoding(() => decodeManifestFile(bytes));
    this.manifest = file.manifest;
    this.indices = file.indices;
    this.transaction = file.transaction;
    this.fields = this.decoding(() => fieldTreeOf(file.manifest.fields));
    if (toNumber(file.manifest.version) !== version)
      throw corrupt(label, 'it holds another version than its name says');
  }

  get schema(): Schema {
    if (this.#schema) return this.#schema;
    const metadata = textMap(this.manifest.schemaMetadata);
    return (this.#schema = {
      fields: columnsOf(this.fields),
      ...(Object.keys(metadata).length > 0 && { metadata }),
    });
  }

  get fragments(): readonly Fragment[] {
    return (this.#fragments ??= this.decoding(() => this.manifest.fragments.map(decodeFragment)));
  }

  /**
   * The data files' format, such as `2.2`. A manifest that records none has the legacy format, `0.1`, unless it is
   * from the preview of 2.0, whose files have the version 0.3.
   */
  get fileVersion(): string {
    const { dataFormat, writerFeatureFlags } = this.manifest;
    if (dataFormat) return dataFormat.version ?? '0.1';
    const files = this.fragments.flatMap((fragment) => fragment.files);
    if (files.length === 0) return toNumber(writerFeatureFlags) & PREVIEW_FLAG ? '2.0' : '0.1';
    const versions = files.map((file) => `${file.fileMajorVersion ?? 0}.${file.fileMinorVersion ?? 0}`);
    return versions.every((version) => version === '0.3' || version === '2.0') ? '2.0' : '0.1';
  }

  get stats(): DatasetStats {
    const { fragments, fileVersion } = this;
    const files = fragments.flatMap((fragment) => fragment.files);
    const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);
    const deletedRows = sum(fragments.map(({ deletionFile }) => toNumber(deletionFile?.numDeletedRows)));
    const rows = sum(fragments.map(({ physicalRows }) => toNumber(physicalRows))) - deletedRows;
    const bytes = sum(files.map(({ fileSizeBytes }) => toNumber(fileSizeBytes)));
    return { rows, deletedRows, fragments: fragments.length, files: files.length, bytes, fileVersion };
  }

  /** Whether every deletion file's row count is recorded, so that `stats` is exact. Old writers left it out. */
  get countsDeletions(): boolean {
    return this.fragments.every(
      ({ deletionFile }) => !deletionFile || toNumber(deletionFile.numDeletedRows) > 0,
    );
  }

  get checkpoints(): Record<string, string> {
    const entries = Object.entries(this.manifest.tableMetadata).filter(([key]) =>
      key.startsWith(CHECKPOINT_PREFIX),
    );
    return Object.fromEntries(entries.map(([key, value]) => [key.slice(CHECKPOINT_PREFIX.length), value]));
  }

  /** The table's metadata, without lancewright's own entries. */
  get metadata(): Record<string, string> {
    return Object.fromEntries(
      Object.entries(this.manifest.tableMetadata).filter(([key]) => !key.startsWith(RESERVED_PREFIX)),
    );
  }

  get indexList(): IndexMetadata.$Properties[] {
    const { indices } = this;
    return indices ? this.decoding(() => decode(IndexSection, indices).indices) : [];
  }

  /** Every base that the manifest lists, including those that are marked as removed. */
  get bases(): readonly BasePath.$Properties[] {
    return (this.#bases ??= withUsedBasesReinstated(this.manifest.basePaths, this));
  }

  /** When the version was committed, by its writer's clock. */
  get at(): Date {
    const { seconds, nanos } = this.manifest.timestamp ?? {};
    return new Date(toNumber(seconds) * 1000 + Math.floor((nanos ?? 0) / 1e6));
  }

  /** The id of the next new fragment. Fragment ids are never reused. */
  get nextFragmentId(): number {
    // Old writers did not record the highest id.
    const recorded = this.manifest.maxFragmentId;
    return (recorded ?? this.fragments.reduce((max, { id }) => Math.max(max, toNumber(id)), -1)) + 1;
  }

  /** The highest id that the schema or a live file uses, or that the table has ever given out. */
  get maxFieldId(): number {
    let max = this.manifest.maxAllocatedFieldId ?? -1;
    for (const { id } of allFieldsOf(this.fields)) max = Math.max(max, id);
    for (const { files } of this.fragments)
      for (const file of files) for (const id of file.fields ?? []) max = Math.max(max, id);
    return max;
  }

  /** Whether lancewright made this version. */
  get isOurs(): boolean {
    return this.manifest.writerVersion?.library === LIBRARY;
  }

  /** The UUID of the transaction that made this version, or its time if its writer left none. */
  get commitId(): string {
    const { manifest, transaction } = this;
    if (manifest.transactionFile) return commitIdOf(manifest.transactionFile);
    return (transaction && this.decoding(() => decode(Transaction, transaction).uuid)) || this.at.toJSON();
  }

  /** A hash of the schema and the fragments. Two versions with the same digest have the same rows. */
  get contentDigest(): string {
    const hash = createHash('sha256').update(encodeFields(this.fields));
    for (const fragment of this.manifest.fragments) hash.update(fragment);
    return hash.digest('base64url');
  }

  /** Whether it has a data file, a deletion file or an index segment of this name. */
  usesFile(name: string): boolean {
    const isSegment = this.indexList.some((segment) => segmentIdOf(segment) === name);
    return isSegment || this.fragments.some((fragment) => fileNamesOf(fragment).includes(name));
  }

  /**
   * Whether both snapshots come from the same commit. Numbers cannot tell: a dataset that is made anew
   * repeats them.
   */
  isSameAs(other: Snapshot): boolean {
    return other === this || (other.version === this.version && other.commitId === this.commitId);
  }

  hasFieldsOf(other: Pick<Snapshot, 'fields'>): boolean {
    return other === this || Buffer.compare(encodeFields(this.fields), encodeFields(other.fields)) === 0;
  }

  /** Runs a decoder over a part of this manifest, whose failure means that the file is damaged. */
  decoding<T>(read: () => T): T {
    try {
      return read();
    } catch (cause) {
      throw corrupt(this.label, messageOf(cause), cause);
    }
  }
}

function decodeFragment(bytes: Uint8Array): Fragment {
  const fragment = decode(Fragment, bytes);
  const rows = toNumber(fragment.physicalRows);
  // A row's address has 32 bits for its place in a fragment.
  if (
    rows > 2 ** 32 ||
    toNumber(fragment.deletionFile?.numDeletedRows) > rows ||
    fragment.files.length === 0
  ) {
    throw new Error(`fragment ${toNumber(fragment.id)} cannot be as it describes it`);
  }
  return fragment;
}

/** A key that identifies a fragment's data files and their fields, whatever the fragment's id and deletions. */
export function dataFilesKeyOf({ files }: Fragment.$Properties): string {
  return (files ?? []).map(({ baseId, path, fields }) => `${baseId}/${path}/${fields?.join()}`).join('/');
}

/** The names of a fragment's data files and of its deletion file. Names are random, so they need no folder. */
export function fileNamesOf({ id, files, deletionFile }: Fragment.$Properties): string[] {
  const paths = (files ?? []).map(({ path }) => path ?? '');
  return (deletionFile ? [...paths, deletionKey(id ?? 0, deletionFile)] : paths).map(fileNameOf);
}

export function liveRowsOf({ physicalRows, deletionFile }: Fragment.$Properties): number {
  return toNumber(physicalRows) - toNumber(deletionFile?.numDeletedRows);
}

export function bytesOfFiles({ files }: Fragment.$Properties): number {
  return (files ?? []).reduce((total, { fileSizeBytes }) => total + toNumber(fileSizeBytes), 0);
}
