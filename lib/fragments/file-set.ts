import { performance } from 'node:perf_hooks';
import type { Batch, FileDestination, FileWriter } from '../binding/addon.js';
import { addon, fromNative, native } from '../binding/load.js';
import { LanceError, type Path } from '../errors.js';
import { parseJson } from '../json.js';
import { diskOf } from '../storage/local.js';
import { labelOf } from '../storage/object-store.js';
import { inParallel } from '../storage/slots.js';
import { inProgress, namePrefix } from '../table/file-names.js';
import type { FileVersion } from '../table/features.js';
import { type StoredField, encodeFields, isLeaf } from '../table/fields.js';
import { idOf } from '../table/bases.js';
import type { BasePath, DataFile, Fragment } from '../table/generated/messages.js';
import type { Placement } from '../table/placement.js';
import type { Places, Site } from '../table/places.js';
import { PARALLEL_READS } from '../table/table.js';
import type { MemoryBudget } from './budget.js';
import { Uploads } from './uploads.js';

export interface FileSettings extends Placement {
  readonly places: Places;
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
  readonly site: Site;
}

/** A value that does not fit its column. `row` counts within the batch. */
export interface Fault {
  readonly row: number;
  readonly path: Path;
  readonly problem: 'null' | 'unfit';
}

/** A write that took less than this cannot have lost files to any cleanup that leaves room for writes. */
const BRIEF_MS = 1000;

/**
 * The data files of one write. Nothing touches a store before the first rows arrive. It ends with
 * `keep` or `discard`; until then no cleanup in this thread removes them.
 */
export class FileSet {
  readonly #settings: FileSettings;
  readonly #schemas: (readonly StoredField[])[] = [];
  readonly #uploads = new Map<Site, Uploads>();
  #writer: FileWriter | undefined;
  #finished: WrittenFile[] = [];
  #prefix = '';
  #began = 0;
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
      return parseJson(faults) as Fault[];
    } catch (error) {
      throw this.#failure(error);
    }
  }

  /** Resolves once every file is whole and durable. */
  async finish(): Promise<WrittenFile[]> {
    if (!this.#writer) return [];
    const { sites, fileVersion } = this.#settings;
    const [majorVersion, minorVersion] = fileVersion.split('.').map(Number);
    try {
      const files = parseJson(await this.#writer.finish()) as {
        name: string;
        rows: number;
        bytes: number;
        schema: number;
      }[];
      this.#finished = files.map(({ name, rows, bytes, schema }, number) => {
        const fields = this.#schemas[schema]!;
        const fieldIds = columnFields(fields, fileVersion).map(({ id }) => id);
        const columns = fieldIds.map((_, column) => column);
        const entry = { path: name, fieldIds, columns, majorVersion, minorVersion, size: bytes };
        return { entry, rows, fields, site: sites[number % sites.length]! };
      });
      for (const { store, folder } of sites.slice(0, files.length)) {
        const disk = diskOf(store);
        await disk?.syncFolder(disk.pathOf(folder.slice(0, -1)));
      }
      return this.#finished;
    } catch (error) {
      throw this.#failure(error);
    }
  }

  /** Refuses to go on if a cleanup elsewhere has taken a finished file for an orphan. */
  async checkUnharmed(): Promise<void> {
    if (this.#isDiscarded) return;
    const isBrief = performance.now() - this.#began < BRIEF_MS;
    await checkPresent(
      this.#settings.places,
      this.#finished.filter(({ site }) => !isBrief || diskOf(site.store)),
    );
  }

  /** A version names the files now, or may, or they are another's concern. */
  keep(): void {
    inProgress.delete(this.#prefix);
  }

  /** Stops all work and removes every file. What cannot be removed is harmless, so this never fails. */
  async discard(): Promise<void> {
    this.#isDiscarded = true;
    const uploads = [...this.#uploads];
    await Promise.all([this.#writer?.abort(), ...uploads.map(([, upload]) => upload.stop())]);
    await Promise.all([
      removeFiles(this.#finished.filter(({ site }) => !this.#uploads.has(site))),
      ...uploads.map(([{ store }, { keys }]) => keys.length > 0 && store.delete(keys).catch(() => {})),
    ]);
    inProgress.delete(this.#prefix);
  }

  async #start(fields: readonly StoredField[]): Promise<FileWriter> {
    const { sites, mark, budget, uuid, places: _, ...format } = this.#settings;
    for (const { store, folder } of this.#isDiscarded ? [] : sites) {
      const disk = diskOf(store);
      await disk?.makeFolder(disk.pathOf(folder.slice(0, -1)));
    }
    if (this.#isDiscarded) throw new LanceError('CLOSED', 'The write was stopped.');

    [this.#prefix, this.#began] = [namePrefix(uuid(), mark), performance.now()];
    inProgress.add(this.#prefix);
    const settings = {
      ...format,
      destinations: sites.map((site) => this.#destination(site)),
      namePrefix: this.#prefix,
    };
    this.#schemas.push(fields);
    return (this.#writer = native(
      () => new (addon().FileWriter)(settings, encodeFields(fields), budget.native),
    ));
  }

  #destination(site: Site): FileDestination {
    const disk = diskOf(site.store);
    if (disk) return { folder: disk.pathOf(site.folder.slice(0, -1)), fsync: disk.fsync };
    const uploads = new Uploads(site.store, site.folder, this.#settings.budget.uploads);
    this.#uploads.set(site, uploads);
    // The addon holds this function strongly, so it must not lead back to the writer.
    return { upload: uploads.take.bind(uploads) };
  }

  #failure(error: unknown): unknown {
    const ofStore = [...this.#uploads.values()].find(({ failure }) => failure)?.failure;
    return this.#settings.places.naming(ofStore ?? fromNative(error));
  }
}

/** `CONFLICT` if one of these files, which no version names yet, is gone. */
export async function checkPresent(places: Places, files: readonly WrittenFile[]): Promise<void> {
  await inParallel(files, PARALLEL_READS, async ({ site: { store, folder }, entry }) => {
    const key = folder + entry.path;
    const found = await store.head(key).catch((error: unknown) => {
      throw places.naming(error);
    });
    if (found?.size === entry.size) return;
    const file = labelOf(store, key);
    const cause =
      'A cleanup may have taken it for an orphan, it was discarded or superseded within an upsert that is committed, or the machine that wrote it does not share this storage';
    throw new LanceError(
      'CONFLICT',
      `${file} is missing, or was removed before it was committed. ${cause}. Nothing was committed; write the rows again if they are still wanted.`,
      { file },
    );
  });
}

/** Ignores a store's failure, unless `onError` throws. */
export async function removeFiles(
  files: readonly WrittenFile[],
  onError: (error: unknown) => void = () => {},
): Promise<void> {
  for (const store of new Set(files.map(({ site }) => site.store))) {
    const keys = files
      .filter(({ site }) => site.store === store)
      .map(({ site, entry }) => site.folder + entry.path);
    await store.delete(keys).catch(onError);
  }
}

/** The fragment of a written file, in a version that has these bases. */
export function fragmentOf(
  { entry, rows, site }: WrittenFile,
  bases: readonly BasePath.$Properties[],
): Fragment.$Properties {
  return { files: [site.base ? { ...entry, baseId: idOf(bases, site.base) } : entry], physicalRows: rows };
}

/** The fields that have a column in a file, in order: in 2.0 all, from then on only leaves. */
function columnFields(fields: readonly StoredField[], version: FileVersion): StoredField[] {
  return fields.flatMap((field) => {
    if (isLeaf(field)) return [field];
    return [...(version === '2.0' ? [field] : []), ...columnFields(field.children, version)];
  });
}
