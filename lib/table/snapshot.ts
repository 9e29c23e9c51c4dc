import { createHash } from 'node:crypto';
import { corrupt, messageOf } from '../errors.js';
import type { Schema } from '../schema/types.js';
import { withUsedBasesKept } from './bases.js';
import { type StoredField, allFieldsOf, columnsOf, encodeFields, fieldTreeOf } from './fields.js';
import { deletionKey, fileNameOf } from './file-names.js';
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

/** Where checkpoints lie in the table's metadata, which every writer carries on. */
export const CHECKPOINT_PREFIX = 'lancewright.checkpoint.';

/** The same for the last record that was committed from each appender's log. */
export const LOG_PREFIX = 'lancewright.log.';

/** The size of one version, as its manifest records it. */
export interface DatasetStats {
  readonly rows: number;
  /** Rows that are marked as deleted, and still take room. */
  readonly deletedRows: number;
  readonly fragments: number;
  /** Data files, and their bytes. */
  readonly files: number;
  readonly bytes: number;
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
    bytes: Uint8Array,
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

  /** Such as `2.2`. Tables from before this was recorded have the first format. */
  get fileVersion(): string {
    return this.manifest.dataFormat?.version ?? '0.1';
  }

  get stats(): DatasetStats {
    const { fragments, fileVersion } = this;
    const files = fragments.flatMap((fragment) => fragment.files);
    const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);
    const deletedRows = sum(fragments.map(({ deletionFile }) => toNumber(deletionFile?.numDeletedRows)));
    const rows = sum(fragments.map(({ physicalRows }) => toNumber(physicalRows))) - deletedRows;
    const bytes = sum(files.map(({ fileSizeBytes: size }) => toNumber(size)));
    return { rows, deletedRows, fragments: fragments.length, files: files.length, bytes, fileVersion };
  }

  /** Old writers did not record how many rows a deletion file holds. */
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

  get indexList(): IndexMetadata.$Properties[] {
    const { indices } = this;
    return indices ? this.decoding(() => decode(IndexSection, indices).indices) : [];
  }

  /** Every base that the manifest lists, those that wait to be dropped included. */
  get bases(): readonly BasePath.$Properties[] {
    return (this.#bases ??= withUsedBasesKept(this.manifest.basePaths, this));
  }

  /** When it was committed, by its writer's clock. */
  get at(): Date {
    const { seconds, nanos } = this.manifest.timestamp ?? {};
    return new Date(toNumber(seconds) * 1000 + Math.floor((nanos ?? 0) / 1e6));
  }

  /** Fragment ids are never reused. */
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
    if (manifest.transactionFile) return manifest.transactionFile.replace(/^\d+-|\.txn$/g, '');
    return (transaction && this.decoding(() => decode(Transaction, transaction).uuid)) || this.at.toJSON();
  }

  /** The same for two versions that have the same schema and the same fragments. */
  get contentDigest(): string {
    const hash = createHash('sha256').update(encodeFields(this.fields));
    for (const fragment of this.manifest.fragments) hash.update(fragment);
    return hash.digest('base64url');
  }

  /** Whether a fragment has a data or deletion file of this name. */
  usesFile(name: string): boolean {
    return this.fragments.some((fragment) => fileNamesOf(fragment).includes(name));
  }

  /** Whether both come from the same commit. A dataset that was made anew has the same numbers again. */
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

/** The same for two fragments with the same data, whatever their ids and deletions. */
export function dataFilesKeyOf({ files }: Fragment.$Properties): string {
  return (files ?? [])
    .map(({ baseId, path, fields: fieldIds }) => `${baseId}/${path}/${fieldIds?.join()}`)
    .join('/');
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
  return (files ?? []).reduce((total, { fileSizeBytes: size }) => total + toNumber(size), 0);
}
