import type { Batch, FileDestination, FileWriter } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import { LanceError, type Path } from '../errors.js';
import { diskOf } from '../storage/local.js';
import type { ObjectStore } from '../storage/object-store.js';
import type { FileVersion } from '../table/features.js';
import { type StoredField, encodeFields, isLeaf } from '../table/fields.js';
import type { DataFile } from '../table/generated/messages.js';
import { DATA } from '../table/places.js';
import type { MemoryBudget } from './budget.js';
import { Uploads } from './uploads.js';

export interface FileSettings {
  readonly store: ObjectStore;
  readonly budget: MemoryBudget;
  readonly fileVersion: FileVersion;
  readonly compression: string;
  readonly maxRows: number;
  readonly maxBytes: number;
  readonly uuid: () => string;
}

/** A finished data file. Its manifest entry has the ids of `fields`, which may be provisional. */
export interface WrittenFile {
  readonly entry: DataFile.$Properties & { path: string; size: number };
  readonly rows: number;
  readonly fields: readonly StoredField[];
}

/** A value that does not fit its column. `row` counts within the batch. */
export interface Fault {
  readonly row: number;
  readonly path: Path;
  readonly problem: 'null' | 'unfit';
}

/** The data files of one write. Nothing touches the store before the first rows arrive. */
export class FileSet {
  readonly #settings: FileSettings;
  readonly #schemas: (readonly StoredField[])[] = [];
  #writer: FileWriter | undefined;
  #uploads: Uploads | undefined;
  #finished: string[] = [];
  #isDiscarded = false;

  constructor(settings: FileSettings) {
    this.#settings = settings;
  }

  get bytesWritten(): number {
    return this.#writer?.bytesWritten ?? 0;
  }

  /**
   * Writes the rows of `batch` that fit `fields`, and gives the faults of the others. Without
   * `skipFaults`, one fault keeps out the whole batch. Waits while the memory budget is full.
   *
   * `fields` is the same array as last time, or one that holds all that the last did.
   */
  async write(batch: Batch, fields: readonly StoredField[], skipFaults: boolean): Promise<Fault[]> {
    try {
      const writer = this.#writer ?? (await this.#start(fields));
      if (fields !== this.#schemas.at(-1)) {
        writer.grow(encodeFields(fields));
        this.#schemas.push(fields);
      }
      const { hasRoom, faults } = writer.push(batch, skipFaults);
      if (!hasRoom) await writer.drain();
      return JSON.parse(faults) as Fault[];
    } catch (error) {
      throw this.#uploads?.failure ?? fromNative(error);
    }
  }

  /** Resolves once every file is whole and durable. */
  async finish(): Promise<WrittenFile[]> {
    if (!this.#writer) return [];
    const json = await this.#writer.finish().catch((error: unknown) => {
      throw this.#uploads?.failure ?? fromNative(error);
    });
    const files = JSON.parse(json) as { name: string; rows: number; bytes: number; schema: number }[];
    this.#finished = files.map(({ name }) => DATA + name);
    const disk = diskOf(this.#settings.store);
    await disk?.syncFolder(disk.pathOf('data'));

    const [majorVersion, minorVersion] = this.#settings.fileVersion.split('.').map(Number);
    return files.map(({ name, rows, bytes, schema }) => {
      const fields = this.#schemas[schema]!;
      const fieldIds = columnFields(fields, this.#settings.fileVersion).map(({ id }) => id);
      const columns = fieldIds.map((_, column) => column);
      return {
        entry: { path: name, fieldIds, columns, majorVersion, minorVersion, size: bytes },
        rows,
        fields,
      };
    });
  }

  /** Stops all work and removes every file. What cannot be removed is harmless, so this never fails. */
  async discard(): Promise<void> {
    this.#isDiscarded = true;
    await Promise.all([this.#writer?.abort(), this.#uploads?.stop()]);
    const keys = this.#uploads?.keys ?? this.#finished;
    if (keys.length > 0) await this.#settings.store.delete(keys).catch(() => {});
  }

  async #start(fields: readonly StoredField[]): Promise<FileWriter> {
    const { store, budget, uuid, ...format } = this.#settings;
    const disk = diskOf(store);
    if (!this.#isDiscarded) await disk?.makeFolder(disk.pathOf('data'));
    if (this.#isDiscarded) throw new LanceError('CLOSED', 'The write was stopped.');

    let destination: FileDestination;
    if (disk) {
      destination = { folder: disk.pathOf('data'), fsync: disk.fsync };
    } else {
      this.#uploads = new Uploads(store, DATA, budget.uploads);
      // The addon holds this function strongly, so it must not lead back to the writer.
      destination = { upload: this.#uploads.take.bind(this.#uploads) };
    }
    const settings = { ...format, ...destination, namePrefix: `${uuid().replaceAll('-', '')}-` };
    this.#schemas.push(fields);
    return (this.#writer = native(
      () => new (addon().FileWriter)(settings, encodeFields(fields), budget.native),
    ));
  }
}

/** Only our writer names files like this, so no damage inside one can make it pass for another's. */
export function isOurFileName(name: string): boolean {
  return /^[\da-f]{32}-\d+\.lance$/.test(name);
}

/** The fields that have a column in a file, in order: in 2.0 all, from then on only leaves. */
function columnFields(fields: readonly StoredField[], version: FileVersion): StoredField[] {
  return fields.flatMap((field) => {
    if (isLeaf(field)) return [field];
    return [...(version === '2.0' ? [field] : []), ...columnFields(field.children, version)];
  });
}
