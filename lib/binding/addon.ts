// The exports of native/node. Wherever `fields` is bytes, it is a FieldList message.

/** A tree of row builders; see import_rows.rs. */
export type RowsNode = object;

/** A tree of Arrow buffers; see import_arrow.rs. */
export type ArrowNode = object;

/** A copy of one Arrow array. Offsets are 32 bits wide and start at 0. */
export interface ExportedArray {
  readonly length: number;
  readonly nullCount: number;
  readonly validity?: ArrayBuffer;
  readonly offsets?: ArrayBuffer;
  readonly values?: ArrayBuffer;
  readonly children: readonly ExportedArray[];
}

/** Rows in native memory. Whoever has a batch closes it. */
export interface Batch {
  readonly rows: number;
  /** About what they take there. */
  readonly bytes: number;
  concat(next: Batch): Batch;
  toParcel(): Parcel;
  /** An Arrow IPC stream. */
  encode(): Uint8Array;
  export(start: number, rows: number): ExportedArray;
  /** All rows, in buffers that may not be transferable. Closes the batch. */
  handOver(): ExportedArray;
  /** Moves the rows to a new batch, and so closes this one. */
  take(): Batch;
  truncate(rows: number): void;
  close(): void;
}

/** Answers a call from the addon, exactly once. */
export interface Reply {
  resolve(bytes?: Uint8Array): void;
  reject(): void;
}

export type Upload = (reply: Reply, name: string, bytes: ArrayBuffer, isLast: boolean) => void;

export type FileDestination = { folder: string; fsync: boolean } | { upload: Upload };

export type FileWriterSettings = {
  /** Files go to each in turn. */
  destinations: FileDestination[];
  namePrefix: string;
  fileVersion: string;
  compression: string;
  maxRows: number;
  maxBytes: number;
};

export interface FileWriter {
  readonly bytesWritten: number;
  grow(fields: Uint8Array): void;
  /** `faults` is JSON. Without room, `drain` must be awaited before any other call. */
  push(batch: Batch, skipFaults: boolean): { hasRoom: boolean; faults: string };
  drain(): Promise<void>;
  /** Resolves to JSON that lists the files. */
  finish(): Promise<string>;
  abort(): Promise<void>;
}

export type FileLocation = { path: string } | { read: (reply: Reply, start: number, end: number) => void };

export type StoredFile = FileLocation & {
  label: string;
  size: number;
  isSealed: boolean;
  fields: number[];
  columns: number[];
};

export interface FragmentFiles {
  id: number;
  physicalRows: number;
  files: StoredFile[];
  deletions?: DeletionBytes;
}

export interface DeletionBytes {
  label: string;
  bytes: Uint8Array;
  isArrow: boolean;
  /** 0 if it is not known. */
  rows: number;
}

/** Offsets of rows in a fragment. It never changes. */
export interface RowSet {
  readonly size: number;
  has(row: number): boolean;
  union(other: RowSet): RowSet;
  minus(other: RowSet): RowSet;
  /** Their places among `rows` rows, once `dropped` are taken out and the rest has moved by `shift`. */
  moved(dropped: RowSet, shift: number, rows: number): Promise<RowSet>;
  /** A Roaring bitmap. */
  encode(): Uint8Array;
}

/** Keys in native memory. Whoever has them closes them. */
export interface KeySet {
  /** The fragment and the row at which to go on, unless all were read. */
  readonly next: [number, number] | null;
  /** The rows that were read and whose key came again. */
  supersededIn(fragment: number): RowSet;
  close(): void;
}

export interface FileLock {
  readonly isHeld: boolean;
  release(): void;
}

export interface FragmentScan {
  next(): Promise<Batch | null>;
  close(): void;
}

export type ImportInput = (
  | (FileLocation & { size: number })
  /** A stream: each reply has its next bytes, and none at the end. */
  | { read: (reply: Reply) => void }
) & {
  label: string;
  hint: string | undefined;
  folders: readonly (readonly [string, string | null])[];
  cutsNear?: readonly number[];
  /** JSON. */
  section?: string;
};

/** See `Job` in native/formats. */
export interface ImportJob {
  inputs: readonly ImportInput[];
  options: object;
  held: readonly { readonly name: string }[];
  ignoresNew: boolean;
  mode: 'optimistic' | 'surveyed' | 'inspect';
}

/** Whoever has one closes it. Its strings are JSON. */
export interface ImportEvent {
  describe(): string;
  batch(): Batch | null;
  originOf(row: number): string;
  close(): void;
}

export interface FileImport {
  next(): Promise<ImportEvent | null>;
  close(): void;
}

export interface FileExport {
  write(batch: Batch): Promise<void>;
  /** Resolves to JSON that lists the files. */
  finish(): Promise<string>;
  close(): void;
}

declare const opaque: unique symbol;
export type Budget = { readonly [opaque]: 'Budget' };

/** Rows on their way to the other addon, which can take them once. */
export type Parcel = { readonly [opaque]: 'Parcel' };

export interface Query {
  /** Its answer for rows that come from no fragment. */
  apply(batch: Batch): Promise<Batch>;
  /** The same, or JSON that lists the faults that a write would find. */
  fit(batch: Batch): Promise<Batch | string>;
}

export interface KeySurvey {
  add(batch: Batch): Promise<void>;
  /** The columns `least`, `offset` and `limit` of up to `count` ranges; see key_survey.rs. */
  finish(count: number): Promise<Batch>;
}

export interface Addon {
  configure(threads: number): void;
  verifyFile(file: StoredFile): Promise<boolean>;
  /** Without `keys`, the rows that pass the query's filter. */
  findRows(query: Query, fragment: FragmentFiles, keys?: KeySet): Promise<RowSet>;
  /** `fragments` begins with number `fragment`. Stops once the keys take `limit` bytes. */
  gatherKeys(
    query: Query,
    fragments: FragmentFiles[],
    fragment: number,
    row: number,
    limit: number,
  ): Promise<KeySet>;
  RowSet: {
    range(start: number, end: number): RowSet;
    /** The rows whose addresses a batch ends with, by the ids of their fragments. */
    addressedIn(batch: Batch): [number, RowSet][];
    decode(file: DeletionBytes, physicalRows: number): RowSet;
  };
  FileLock: new (path: string) => FileLock;
  Batch: {
    decode(bytes: Uint8Array): Batch;
    fromParcel(parcel: Parcel): Batch;
    fromRows(root: RowsNode, rows: number): Batch;
    fromArrow(root: ArrowNode, start: number, rows: number): Batch;
  };
  Budget: new (limit: number, compression: string) => Budget;
  FileWriter: new (settings: FileWriterSettings, fields: Uint8Array, budget: Budget) => FileWriter;
  FileImport: new (job: ImportJob) => FileImport;
  FileExport: new (job: { settings: object; upload: Upload }) => FileExport;
  Query: new (
    fields: Uint8Array,
    outputs: number,
    filter: string | undefined,
    asStored: boolean,
    withAddresses: boolean,
  ) => Query;
  /** Reads live rows from `start` to `end`. Several fragments must be small, and are read whole. */
  FragmentScan: new (query: Query, fragments: FragmentFiles[], start: number, end: number) => FragmentScan;
  /** Samples this share of the rows. */
  KeySurvey: new (share: number) => KeySurvey;
}
