import { setMaxListeners } from 'node:events';
import type { Batch, FileDestination, FileWriter } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import type { BlobSource } from '../columns/blobs/inputs.js';
import { LanceError, type Path } from '../errors.js';
import { parseJson } from '../json.js';
import type { StoreCallOptions } from '../storage/capabilities.js';
import { deleteObjects, folderOf } from '../storage/object-store.js';
import { baseIdOf } from '../table/bases.js';
import type { FileVersion } from '../table/features.js';
import { type StoredField, encodeFields, hasBlobs, isLeaf } from '../table/fields.js';
import { blobFolderOf, blobKeyOf } from '../table/file-names.js';
import type { BasePath, DataFile, Fragment } from '../table/generated/messages.js';
import type { BasePathResolver, DataDir, ObjectRef } from '../table/base-path-resolver.js';
import { writeWithBlobs } from './blobs/write.js';
import type { MemoryBudget } from './memory-budget.js';
import { Uploads } from './uploads.js';

export interface FileLimits {
  readonly maxRows: number;
  readonly maxBytes: number;
}

export interface FileSettings extends FileLimits {
  /** The folders over which new files rotate. */
  readonly dataDirs: readonly DataDir[];
  /** The start of each file's name, which its number follows. */
  readonly namePrefix: string;
  readonly resolver: BasePathResolver;
  readonly budget: MemoryBudget;
  readonly fileVersion: FileVersion;
  readonly compression: string;
}

/** A finished data file. Its manifest entry has the ids of `fields`, which may be provisional. */
export interface WrittenFile {
  readonly entry: DataFile.$Properties & { path: string; fileSizeBytes: number };
  readonly rows: number;
  readonly fields: readonly StoredField[];
  readonly dataDir: DataDir;
  /** The size of each of its blob files, which are numbered from 1. */
  readonly blobs: readonly number[];
}

/** A value that does not fit its column. `row` counts within the batch. */
export interface Fault {
  readonly row: number;
  readonly path: Path;
  readonly problem: 'null' | 'unfit' | 'refused';
}

/** Writes batches to data files. Nothing touches a store before the first rows arrive. A transaction owns the files. */
export class FragmentWriter {
  readonly #settings: FileSettings;
  readonly #schemas: (readonly StoredField[])[] = [];
  readonly #uploads = new Map<DataDir, Uploads>();
  #writer: FileWriter | undefined;
  #finished: WrittenFile[] = [];
  #isDiscarded = false;
  #hasBlobs = false;
  /** Stops the reading of the blobs that are being written. */
  #blobReading: AbortController | undefined;

  constructor(settings: FileSettings) {
    this.#settings = settings;
  }

  /** The files that were written. Empty until `finish` has completed them. */
  get finished(): readonly WrittenFile[] {
    return this.#finished;
  }

  get bytesWritten(): number {
    return this.#writer?.bytesWritten ?? 0;
  }

  /**
   * Writes the rows of `batch` that fit `fields`, and gives the values that keep the other rows out. Without
   * `skipsFaults`, one such value keeps out the whole batch. Waits while the memory budget is full.
   *
   * The rows in `refused` count as not fitting. `fields` must be the same array as in the last call, or a schema that extends that one.
   */
  async write(
    batch: Batch,
    fields: readonly StoredField[],
    skipsFaults: boolean,
    refused: number[] = [],
    pending?: readonly BlobSource[],
  ): Promise<Fault[]> {
    const writer = this.#writer ?? (await this.#withWriteError(this.#start(fields)));
    if (fields !== this.#schemas.at(-1)) {
      this.#native(() => writer.evolveSchema(encodeFields(fields)));
      this.#useSchema(fields);
    }
    if (this.#hasBlobs) {
      const [rows, faults] = this.#native(() => writer.conform(batch, skipsFaults, refused));
      await this.#writeWithBlobs(writer, rows, pending);
      return parseJson(faults) as Fault[];
    }
    const { hasRoom, faults } = this.#native(() => writer.push(batch, skipsFaults, refused));
    if (!hasRoom) await this.#withWriteError(writer.drain());
    return parseJson(faults) as Fault[];
  }

  /** Resolves once every file is whole and durable. */
  async finish(): Promise<WrittenFile[]> {
    if (!this.#writer) return [];
    const { dataDirs, fileVersion } = this.#settings;
    const [fileMajorVersion, fileMinorVersion] = fileVersion.split('.').map(Number);
    try {
      const files = parseJson(await this.#writer.finish()) as {
        name: string;
        rows: number;
        bytes: number;
        schema: number;
        blobs: number[];
      }[];
      this.#finished = files.map(({ name, rows, bytes, schema, blobs }, number) => {
        const fields = this.#schemas[schema]!;
        const fieldIds = columnFields(fields, fileVersion).map(({ id }) => id);
        const columnIndices = fieldIds.map((_, column) => column);
        const entry = {
          path: name,
          fields: fieldIds,
          columnIndices,
          fileMajorVersion,
          fileMinorVersion,
          fileSizeBytes: bytes,
        };
        return { entry, rows, fields, blobs, dataDir: dataDirs[number % dataDirs.length]! };
      });
      for (const { store, key } of this.#finished.filter(({ blobs }) => blobs.length > 0).map(refOf))
        await store.capabilities?.files?.syncFolder(blobFolderOf(key));
      for (const { store, folder } of dataDirs.slice(0, files.length))
        await store.capabilities?.files?.syncFolder(folder);
      return this.#finished;
    } catch (error) {
      throw this.#failure(error);
    }
  }

  /** Stops all work and removes every file. Calling it again does no harm. */
  async discard(): Promise<void> {
    this.#isDiscarded = true;
    this.#blobReading?.abort();
    const uploads = [...this.#uploads];
    await Promise.all([this.#writer?.abort(), ...uploads.map(([, upload]) => upload.stop())]);
    await removeFiles([
      ...this.#finished.filter(({ dataDir }) => !this.#uploads.has(dataDir)).flatMap(objectsOf),
      ...uploads.flatMap(([{ store }, { keys }]) => keys.map((key) => ({ store, key }))),
    ]);
  }

  async #start(fields: readonly StoredField[]): Promise<FileWriter> {
    const { dataDirs, budget, resolver: _, ...format } = this.#settings;
    for (const { store, folder } of this.#isDiscarded ? [] : dataDirs)
      await store.capabilities?.files?.createFolder(folder);
    if (this.#isDiscarded) throw new LanceError('CLOSED', 'The write was stopped.');

    const settings = { ...format, destinations: dataDirs.map((dataDir) => this.#destination(dataDir)) };
    this.#useSchema(fields);
    return (this.#writer = native(
      () => new (addon().FileWriter)(settings, encodeFields(fields), budget.native),
    ));
  }

  #destination(dataDir: DataDir): FileDestination {
    const files = dataDir.store.capabilities?.files;
    if (files) return { folder: files.pathOf(dataDir.folder), fsync: files.fsync };
    const { budget, resolver } = this.#settings;
    const uploads = new Uploads(dataDir.store, dataDir.folder, budget.uploads, resolver.reads.cache);
    this.#uploads.set(dataDir, uploads);
    // The addon holds this function strongly. If it referred to this writer, neither would ever be collected.
    return { upload: uploads.take.bind(uploads) };
  }

  #useSchema(fields: readonly StoredField[]): void {
    this.#schemas.push(fields);
    this.#hasBlobs = hasBlobs(fields);
  }

  async #writeWithBlobs(
    writer: FileWriter,
    rows: Batch,
    pending: readonly BlobSource[] | undefined,
  ): Promise<void> {
    const [{ resolver }, { signal: stopped }] = [
      this.#settings,
      (this.#blobReading ??= new AbortController()),
    ];
    setMaxListeners(0, stopped);
    const withWriteError = (call: Promise<void>): Promise<void> => this.#withWriteError(call);
    // Any other error is that of a blob's source, and goes to the caller as it is.
    await writeWithBlobs(rows, { writer, resolver, pending, stopped, withWriteError }).catch(
      (error: unknown) => Promise.reject(this.#storeFailure ? this.#failure(error) : error),
    );
  }

  #native<T>(call: () => T): T {
    try {
      return call();
    } catch (error) {
      throw this.#failure(error);
    }
  }

  #withWriteError<T>(call: Promise<T>): Promise<T> {
    return call.catch((error: unknown) => Promise.reject(this.#failure(error)));
  }

  get #storeFailure(): unknown {
    return [...this.#uploads.values()].find(({ failure }) => failure)?.failure;
  }

  #failure(error: unknown): unknown {
    return this.#settings.resolver.withBaseName(this.#storeFailure ?? fromNative(error));
  }
}

function refOf({ dataDir, entry }: WrittenFile): ObjectRef {
  return { store: dataDir.store, key: dataDir.folder + entry.path };
}

/** A data file's blob files, which were begun before it, and the file itself. */
export function objectsOf(file: WrittenFile): (ObjectRef & { size: number })[] {
  const { store, key } = refOf(file);
  const blobs = file.blobs.map((size, index) => ({ store, key: blobKeyOf(key, index + 1), size }));
  return [...blobs, { store, key, size: file.entry.fileSizeBytes }];
}

/** Deletes a dataset's files, and then the folders that held only blob files or an index's files among them. */
export async function removeFiles(files: readonly ObjectRef[], options?: StoreCallOptions): Promise<void> {
  await deleteObjects(files, options);
  for (const { store, key } of files)
    if (/^_indices\/.*\/|\.blob$/.test(key)) await store.capabilities?.removeEmptyFolders?.([folderOf(key)]);
}

export function countsOf(files: readonly WrittenFile[]): {
  rowsWritten: number;
  bytesWritten: number;
  filesWritten: number;
} {
  return {
    rowsWritten: files.reduce((sum, { rows }) => sum + rows, 0),
    bytesWritten: files.flatMap(objectsOf).reduce((sum, { size }) => sum + size, 0),
    filesWritten: files.length,
  };
}

/** The fragment of a written file, in a version that has these bases. */
export function fragmentOf(
  { entry, rows, dataDir }: WrittenFile,
  bases: readonly BasePath.$Properties[],
): Fragment.$Properties {
  return {
    files: [dataDir.base ? { ...entry, baseId: baseIdOf(bases, dataDir.base) } : entry],
    physicalRows: rows,
  };
}

/**
 * The fields that have a column in a file, in order: all of them in file version 2.0, and only the leaves
 * later.
 */
export function columnFields(fields: readonly StoredField[], version: FileVersion): StoredField[] {
  return fields.flatMap((field) => {
    if (isLeaf(field)) return [field];
    return [...(version === '2.0' ? [field] : []), ...columnFields(field.children, version)];
  });
}
