// Generated from native/node by @napi-rs/cli. Change the Rust, and build.
import type { FfiBatch } from '../ffi-batch.js'
type CopiedBuffer = ArrayBuffer
type ExportedBuffer = ArrayBuffer


export type TypedArray =
  | Int8Array
  | Uint8Array
  | Uint8ClampedArray
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | Float32Array
  | Float64Array
  | BigInt64Array
  | BigUint64Array

/**
 * A record batch in native memory. The garbage collector does not know its size, so its owner must
 * call `close`.
 */
export declare class Batch {
  /** Copies the first `rows` slots of a tree of row builders. `import_rows.rs` reads the tree. */
  static fromRows(root: object, rows: number): Batch
  /**
   * Copies `rows` rows from `start` of a tree of Arrow buffers. `import_arrow.rs` reads the
   * tree.
   */
  static fromArrow(root: object, start: number, rows: number): Batch
  /** Reads a batch from the Arrow IPC stream that `encode` wrote. */
  static decode(bytes: TypedArray): Batch
  /** Imports a batch from the SQL addon without copying it. */
  static fromFfi(ffiBatch: FfiBatch): Batch
  /** Exports the batch to the SQL addon without copying it. This batch stays open. */
  toFfi(): FfiBatch
  /** Serialises the batch as an Arrow IPC stream. */
  encode(): Buffer
  /** The approximate size of the rows in memory. */
  get bytes(): number
  /** Returns a new batch with the rows of this batch, followed by those of `next`. */
  concat(next: Batch): Batch
  /** Returns a new batch whose column `name` has `text` wherever it is null or missing. */
  withText(name: string, text: string): Batch
  /** The distinct values of the string column `name`. */
  distinctTexts(name: string): Array<string | undefined | null>
  /** Returns a new batch with the columns of both, which have as many rows and no name in common. */
  beside(other: Batch): Batch
  hasColumn(name: string): boolean
  /** Returns a new batch of `rows` rows from `start`, which shares this one's memory. */
  slice(start: number, rows: number): Batch
  /**
   * Returns a new batch with the rows of `values`, which has the same types, at these ascending
   * positions.
   */
  splice(values: Batch, positions: Uint32Array): Batch
  /** The number of rows, which is 0 once the batch is closed. */
  get rows(): number
  /** Copies `rows` rows from `start` into a tree of new JavaScript buffers. */
  export(start: number, rows: number): ExportedArray
  /** Like `export`, for decoding as rows: a mostly null array comes with `positions`. */
  exportPacked(start: number, rows: number): ExportedArray
  /**
   * Exports all rows and closes the batch. Large buffers are not copied, and so cannot be
   * transferred to another thread.
   */
  exportAndClose(): ExportedArray
  /** Moves the rows to a new batch, which closes this one. */
  take(): Batch
  /** Drops all but the first `rows` rows. */
  truncate(rows: number): void
  /** Frees the rows. */
  close(): void
}

/** A memory limit that several writers share. */
export declare class Budget {
  constructor(limit: number, compression: string)
}

/** Writes batches as CSV, JSON, Parquet, Avro or Arrow files. */
export declare class FileExport {
  constructor(job: ExportJob)
  write(batch: Batch): Promise<undefined>
  /** Completes the files. Resolves to a JSON array of their names. */
  finish(): Promise<string>
  close(): void
}

/** A running import, which is read as a sequence of events. */
export declare class FileImport {
  constructor(job: ImportJob)
  /** Resolves to the next event, or to null after the last event or after `close`. */
  next(): Promise<ImportEvent | undefined | null>
  close(): void
}

/**
 * An exclusive lock on a file. The operating system releases it when the process ends, even after
 * a crash.
 */
export declare class FileLock {
  /**
   * Creates the file if necessary, and tries to lock it without waiting. `isHeld` tells whether
   * that succeeded.
   */
  constructor(path: string)
  get isHeld(): boolean
  release(): void
}

/** Writes the data files of one write. Wherever it takes `fields`, that is an encoded `FieldList`. */
export declare class FileWriter {
  constructor(settings: FileWriterSettings, fields: TypedArray, budget: Budget)
  /** Changes the schema for later batches. It must have every field of the current one. */
  evolveSchema(fields: TypedArray): void
  /**
   * Conforms `batch` to the schema and writes it. With `skipFaults` only the rows with faults
   * are left out. Without it, one fault keeps out the whole batch. The rows in `refused` count
   * as having a fault.
   */
  push(batch: Batch, skipFaults: boolean, refused: Array<number>): PushResult
  /**
   * For a schema with blobs, the first half of `push`: gives the rows to write, and JSON that lists
   * the faults. Pass the rows to `reserveRows`.
   */
  conform(batch: Batch, skipFaults: boolean, refused: Array<number>): [Batch, string]
  /**
   * Gives how many leading rows go into one data file, and the references to blobs in them. Call
   * `appendBlob` and `endBlob` for each of those in turn, and then `push` the rows.
   */
  reserveRows(batch: Batch): [number, Array<string>]
  /** Copies the next bytes of a blob. If it gives false, await `drainBlobs` before any other call. */
  appendBlob(bytes: TypedArray): boolean
  /** Ends a blob, or stores the descriptor of an `external` one in its place. */
  endBlob(external?: BlobDescriptor | undefined | null): void
  /** Waits until the memory budget has room for more bytes of a blob. */
  drainBlobs(): Promise<undefined>
  get bytesWritten(): number
  /** Waits until the memory budget has had room for all pushed rows. */
  drain(): Promise<undefined>
  /** Completes the files. Resolves to JSON that lists them. */
  finish(): Promise<string>
  /** Stops the work, and removes the local files unless they were finished. */
  abort(): Promise<undefined>
}

/** A running scan of one fragment, or of several small ones. */
export declare class FragmentScan {
  /**
   * Scans the live rows of one fragment from `start` to `end`. Several fragments are scanned
   * whole.
   */
  constructor(query: Query, fragments: Array<FragmentFiles>, start: number, end: number)
  /** Resolves to a batch, or to null at the end. */
  next(): Promise<Batch | undefined | null>
  close(): void
}

/**
 * One event of an import: a batch of rows, a restart, or the final report. Its owner must call
 * `close`.
 */
export declare class ImportEvent {
  /** The event's kind and details, as JSON. */
  describe(): string
  /** The event's rows, or null if it has none. */
  batch(): Batch | null
  /**
   * JSON with the record number, line and text that a row was parsed from, or `null` if the
   * input is not text.
   */
  originOf(row: number): string
  close(): void
}

/** Work on all rows of a scan of one field with row addresses: building a segment, or training a model. */
export declare class IndexJob {
  static build(settings: SegmentSettings, model?: VectorModel | undefined | null): IndexJob
  /** `training` is the JSON of a `Training` of the index crate. */
  static train(training: string, memoryLimit: number): IndexJob
  /**
   * Resolves once the job has room for the batch. If to false, the job has failed, and `finish`
   * says why.
   */
  push(batch: Batch): Promise<boolean>
  /** Ends the input, and waits for the result. */
  finish(): Promise<IndexJobResult>
  /** Stops the job. Once this resolves, it creates no more files. */
  abort(): Promise<undefined>
}

/** Samples a key column, to divide its values into ranges with about equal numbers of rows. */
export declare class KeySampler {
  /** Makes a sampler that keeps the fraction `share` of the rows. */
  constructor(share: number)
  /** Adds the next rows. The batch has the key as its only column. */
  add(batch: Batch): Promise<undefined>
  /**
   * Resolves to up to `count` key ranges. The column `least` is each range's lower bound, and
   * `offset` and `limit` give a span of rows that holds all of its keys.
   */
  finish(count: number): Promise<Batch>
}

/**
 * The keys of an upsert, in native memory. The garbage collector does not know their size, so
 * their owner must call `close`.
 */
export declare class KeySet {
  /** The rows of the fragment with this index whose key occurs again in a later row. */
  supersededIn(fragment: number): RowSet
  close(): void
}

/**
 * One merge. It takes all source rows, then all stored rows by ascending address, then resolves,
 * and then applies its patches. Every batch has a last column of row addresses. Its owner must
 * call `close`, which frees its memory and its temporary files.
 */
export declare class Merge {
  /** `rules` is the JSON of `lancewright_file::merge::Rules`. */
  constructor(rules: string)
  /**
   * Adds rows of one source file, of which those in `deletes` delete their key. `names` has the
   * name in the file's key lists for each of the rules' columns, or null if the file lacks it.
   */
  addSource(batch: Batch, deletes: RowSet, names: Array<string | undefined | null>): Promise<undefined>
  addStored(batch: Batch): Promise<undefined>
  /**
   * Resolves the next keys, and gives the rows that a patch inserts for them. Gives null once
   * all keys are resolved.
   */
  resolveNext(): Promise<Batch | undefined | null>
  /** Takes out the decisions, once all keys are resolved. */
  takeOutcome(): MergeOutcome
  /** Gives stored rows with their patches applied, and without their addresses. */
  applyPatches(batch: Batch): Promise<Batch>
  close(): void
}

/** The projection and filter of a scan. */
export declare class Query {
  /**
   * `fields` is an encoded `FieldList`, whose first `outputs` columns are returned. `filter` is
   * the JSON of a filter program, which refers to `lists` by index. `asStored` keeps JSON columns
   * as JSONB, and `withAddresses` adds a last column of row addresses.
   */
  constructor(fields: TypedArray, outputs: number, filter: string | undefined | null, lists: Array<PackedList>, asStored: boolean, withAddresses: boolean)
  /**
   * Filters and projects a batch that is already in memory. Rejects if a value does not fit its
   * column.
   */
  apply(batch: Batch): Promise<Batch>
  /**
   * Casts stored rows to the query's columns, without rounding. If there are faults, resolves to
   * JSON that lists them.
   */
  cast(batch: Batch): Promise<Batch | string>
  /**
   * At least one and at most `rows` rows of the query's columns, with nulls where those are
   * allowed, and else zeros.
   */
  blanks(rows: number): Batch
  /** The rows of a batch for which the filter is not true. */
  refused(batch: Batch): Array<number>
  /**
   * Filters and projects a batch that is already in memory, after checking it as a write does.
   * If there are faults, resolves to JSON that lists them.
   */
  fit(batch: Batch): Promise<Batch | string>
}

/**
 * Answers one call from the addon. JavaScript calls `resolve` or `reject` exactly once, and keeps
 * the cause of a rejection itself.
 */
export declare class Reply {
  resolve(bytes?: TypedArray | undefined | null): void
  reject(): void
}

/** An immutable set of row offsets within one fragment. */
export declare class RowSet {
  /** The offsets from `start` up to, but not including, `end`. */
  static range(start: number, end: number): RowSet
  /** The set of these offsets, which may be in any order. */
  static of(rows: Uint32Array): RowSet
  /** The offsets in ascending order. */
  toArray(): Uint32Array
  /** Decodes the deletion file of a fragment with `physicalRows` rows. */
  static decode(file: DeletionBytes, physicalRows: number): RowSet
  /** Groups the row addresses in the last column of `batch` by fragment id. */
  static fromRowAddresses(batch: Batch): Array<[number, RowSet]>
  get size(): number
  has(row: number): boolean
  union(other: RowSet): RowSet
  minus(other: RowSet): RowSet
  /**
   * Maps these offsets into a compacted fragment of `rows` rows, in which the rows in `dropped`
   * are gone and the others have moved by `shift`.
   */
  remap(dropped: RowSet, shift: number, rows: number): Promise<RowSet>
  /** Serialises the set as a portable Roaring bitmap. */
  encode(): Buffer
}

/** The centroids and the quantizer of a vector index. */
export declare class VectorModel {
  get partitions(): number
  /** Whether the segments of both models can be merged. */
  isSameAs(other: VectorModel): boolean
}

/** Where a blob's bytes are, as a data file says it. */
export interface BlobDescriptor {
  kind: number
  position: number
  size: number
  blobId: number
  blobUri: string
}

/** The references to blobs in a batch of the query's output columns. */
export declare function blobReferences(query: Query, batch: Batch): Array<string>

/**
 * Reads the keys of all rows of `fragments`. The query's columns are the key. Resolves to null if
 * they take more than about `limit` bytes.
 */
export declare function collectKeys(query: Query, fragments: Array<FragmentFiles>, limit: number): Promise<KeySet | undefined | null>

/** Sets the size of the process's thread pool. Only the first call has an effect. */
export declare function configure(threads: number): void

/**
 * Counts the distinct keys of some rows. Each of `found` is a result of `findRows` with the same
 * keys, and counts as far as it is in its counterpart among `live`.
 */
export declare function countKeys(found: Array<RowSet>, live: Array<RowSet>): number

/** A deletion file's content, and what the manifest says of it. */
export interface DeletionBytes {
  /** The file's name in error messages. */
  label: string
  bytes: TypedArray
  /** Whether the file is an Arrow IPC file of row offsets, rather than a Roaring bitmap. */
  isArrow: boolean
  /** The number of deleted rows, or 0 if it is not known. */
  rows: number
}

/** The buffers of one Arrow array and of its children. Offsets are 32 bits wide, and start at 0. */
export interface ExportedArray {
  length: number
  nullCount: number
  validity?: CopiedBuffer
  offsets?: ExportedBuffer
  values?: ExportedBuffer
  children: Array<ExportedArray>
  /**
   * Set for a mostly null array that was packed: the 32-bit numbers of the rows that have a
   * value. The array's only child then holds those values.
   */
  positions?: CopiedBuffer
}

/** The format of an export, and where its files go. */
export interface ExportJob {
  /** The export `Settings` of `lancewright-formats`. */
  settings: object
  upload: Upload
}

/** Where files go: to `upload` if that is given, and otherwise into the local `folder`. */
export interface FileDestination {
  upload?: Upload
  folder?: string
  /** Whether each local file is synced to disk before it counts as finished. */
  fsync?: boolean
}

/** Where and how a writer stores its data files. */
export interface FileWriterSettings {
  /** Where files are created, round-robin. */
  destinations: Array<FileDestination>
  /** The start of each file's name. The file's number and `.lance` follow. */
  namePrefix: string
  fileVersion: string
  /** `none`, `fast` or `small`. */
  compression: string
  /** The most rows in one file. */
  maxRows: number
  /** The size below which a file ends. */
  maxBytes: number
}

/**
 * Finds the rows of a fragment whose key is in `keys` or, without `keys`, that pass the query's
 * filter. The result includes deleted rows.
 */
export declare function findRows(query: Query, fragment: FragmentFiles, keys?: KeySet | undefined | null): Promise<RowSet>

/** A fragment, with all that is needed to read it. */
export interface FragmentFiles {
  id: number
  physicalRows: number
  files: Array<StoredFile>
  deletions?: DeletionBytes
}

/** Whether `checksums` are those of `blocks`, which are consecutive blocks of one blob. */
export declare function hasBlobChecksums(blocks: TypedArray, checksums: TypedArray): boolean

/**
 * One file or stream to import. It is read through `read` if that is given, and otherwise from the
 * local `path`. For a stream, `read` ignores its range, and replies with the next bytes or none.
 */
export interface ImportInput {
  path?: string
  read?: ReadRange
  /** The size of a file. A stream has none. */
  size?: number
  /** The input's name in error messages. */
  label: string
  /** The format that the file's name suggests. */
  hint?: string
  /** The keys and values of the `key=value` folders in the file's path. */
  folders: readonly (readonly [string, string | null])[]
  /** Ascending byte offsets. The import reports a split point near each. */
  cutsNear?: readonly number[]
  /** JSON of the only split of the file to read. */
  section?: string
}

/** The files to import, and how to read them. */
export interface ImportJob {
  inputs: readonly ImportInput[]
  /** The `Options` of `lancewright-formats`. */
  options: object
  /** The fields whose types are declared, and so are not inferred. */
  held: readonly { readonly name: string }[]
  /** Whether columns and nested fields that are not in `held` are skipped. */
  ignoresNew: boolean
  /**
   * Whether types are inferred from a sample, from all the text, or from all the text without
   * giving rows.
   */
  mode: 'optimistic' | 'surveyed' | 'inspect'
  /** The `BatchLayout` of `lancewright-formats`. */
  layout?: { allowsRuns: boolean; keyLists?: { column: string; implied: readonly string[] } }
}

/** What a file of an index says of itself. */
export interface IndexFileInfo {
  rows: number
  /** The metadata of its schema. */
  metadata: Record<string, string>
  /**
   * For the `metadata.lance` of a full-text segment, its parameters as JSON. They are absent unless
   * the addon writes the same tokens in the same format.
   */
  textParams?: string
}

/** What an `IndexJob` has made. */
export interface IndexJobResult {
  /** After a build: JSON that lists the segment's files. */
  files?: string
  /** After a training: the model, and the number of vectors that an index of the rows would hold. */
  model?: VectorModel
  vectors?: number
}

/** What a merge has decided. Each list has rows by the id of their fragment. */
export interface MergeOutcome {
  /** The stored rows that are deleted or replaced. */
  deleted: Array<[number, RowSet]>
  /** The stored rows that a patch changes. */
  patched: Array<[number, RowSet]>
  /** Unless the merge is a patch: the source rows that are not to be stored. */
  dropped: Array<[number, RowSet]>
  /**
   * Four numbers for each source row that replaces a stored row: the offset and the fragment id
   * of the first, and those of the second.
   */
  origins: Uint32Array
  rowsInserted: number
  rowsUpdated: number
  rowsSkipped: number
  /**
   * The first source row that cannot be merged: its fragment id, its offset, and the index of
   * the column at fault.
   */
  refusal?: [number, number, number]
}

/** A long list of a filter's literals, in buffers like those of a row builder. */
export interface PackedList {
  node: object
  length: number
}

/** The outcome of pushing a batch to a `FileWriter`. */
export interface PushResult {
  /** If false, the memory budget is full, and `drain` must be awaited before any other call. */
  hasRoom: boolean
  /** JSON that lists the values which the schema cannot hold. */
  faults: string
}

/**
 * Reads consecutive ranges of a local file from `position` on, each into a buffer of its own. Node
 * would wake a thread for opening, for reading and for closing, which takes several times as long.
 */
export declare function readConsecutive(path: string, position: number, lengths: Array<number>): Promise<ArrayBuffer[]>

export declare function readIndexFile(file: StoredFile): Promise<IndexFileInfo>

/** Replies with the bytes of a file from an offset up to another: `(reply, start, end)`. */
export type ReadRange = (arg0: Reply, arg1: number, arg2: number) => void

/**
 * Reads a segment's model from its `index.idx` and `auxiliary.idx`. Resolves to null unless the addon
 * can encode vectors exactly as they were.
 */
export declare function readVectorModel(index: StoredFile, auxiliary: StoredFile): Promise<VectorModel | undefined | null>

/** What to build, and where. A vector segment needs only the first three, and its model. */
export interface SegmentSettings {
  destination: FileDestination
  fileVersion: string
  memoryLimit: number
  /** For a BTREE or a BITMAP segment, the Lance logical type of the values. */
  valueType?: string
  /** For a BTREE segment, the rows in each page. */
  pageRows?: number
  /** For a full-text segment, its parameters as JSON. */
  textParams?: string
}

/** Resolves to the stored size of the query's columns in a fragment. */
export declare function storedBytes(query: Query, fragment: FragmentFiles): Promise<number>

/** A data file. It is read through `read` if that is given, and otherwise from the local `path`. */
export interface StoredFile {
  path?: string
  read?: ReadRange
  /** The file's name in error messages. */
  label: string
  size: number
  /** Whether the file's name shows that lancewright wrote it, so that it must have checksums. */
  hasChecksums: boolean
  /** The ids of the fields that the file holds. */
  fields: Array<number>
  /** The column index of each of `fields`. */
  columns: Array<number>
  /** The start of the reference that a scan gives for each of the file's blobs. */
  blobOrigin?: string
}

/**
 * Reads scattered rows in the order of `picks`, which has two numbers for each: the index of its
 * fragment, and its offset among the live rows there. `deleted` has each fragment's deleted rows.
 */
export declare function takeRows(query: Query, fragments: Array<FragmentFiles>, deleted: Array<RowSet | undefined | null>, picks: Uint32Array): FragmentScan

/** Stores the next part of a file: `(reply, name, bytes, isLast)`. */
export type Upload = (arg0: Reply, arg1: string, arg2: CopiedBuffer, arg3: boolean) => void

/**
 * Verifies all checksums of a data file. Resolves to false if it has none, and rejects if one does
 * not match.
 */
export declare function verifyFile(file: StoredFile): Promise<boolean>

/** The version of lancewright that this addon was built from. */
export declare function version(): string

/**
 * Returns a new batch with binary values in place of blobs. `fetched` has the bytes for each
 * reference that `blobReferences` gives.
 */
export declare function withBlobBytes(query: Query, batch: Batch, fetched: Array<TypedArray>): Batch

/** Returns a new batch with `references` in place of those that `blobReferences` gives. */
export declare function withBlobReferences(query: Query, batch: Batch, references: Array<string>): Batch
