import type { Semaphore } from '../async/semaphore.js';
import { addon, native } from '../binding/load.js';
import { removeFiles } from '../fragments/fragment-writer.js';
import { Uploads } from '../fragments/uploads.js';
import { parseJson } from '../json.js';
import { type ObjectStore, listAll } from '../storage/object-store.js';
import type { ObjectRef } from '../table/base-path-resolver.js';
import { segmentFolderOf } from '../table/file-names.js';
import { INDICES } from '../table/layout.js';
import type { Definition } from './definition.js';
import { type IndexInput, runJob } from './job.js';

/** A finished file in a segment's folder. */
export interface SegmentFile {
  readonly path: string;
  readonly size: number;
}

/** Writes the files of one segment. A transaction owns them. */
export class SegmentWriter {
  readonly #store: ObjectStore;
  readonly #folder: string;
  readonly #uploads: Uploads | undefined;
  #files: readonly SegmentFile[] = [];

  constructor(
    readonly id: string,
    store: ObjectStore,
    partPermits: Semaphore,
  ) {
    this.#store = store;
    this.#folder = segmentFolderOf(id);
    this.#uploads = store.capabilities?.files ? undefined : new Uploads(store, this.#folder, partPermits);
  }

  /** The files that were written. Empty until `write` has completed them. */
  get objects(): (ObjectRef & { size: number })[] {
    return this.#files.map(({ path, size }) => ({ store: this.#store, key: this.#folder + path, size }));
  }

  /** Builds the segment, and resolves once every file is whole and durable. */
  async write(
    { kind, pageRows, textParams, model }: Definition,
    input: IndexInput,
  ): Promise<readonly SegmentFile[]> {
    const [local, uploads] = [this.#store.capabilities?.files, this.#uploads];
    await local?.createFolder(this.#folder);
    const settings = {
      destination: uploads
        ? { upload: uploads.take.bind(uploads) }
        : { folder: local!.pathOf(this.#folder), fsync: local!.fsync },
      fileVersion: input.snapshot.fileVersion,
      memoryLimit: input.memoryLimit,
      valueType: kind === 'btree' || kind === 'bitmap' ? input.chain.at(-1)!.logicalType : undefined,
      pageRows,
      textParams,
    };
    const job = native(() => addon().IndexJob.build(settings, model));
    const { files } = await runJob(job, input).catch((error: unknown) =>
      Promise.reject(uploads?.failure ?? error),
    );
    await Promise.all([local?.syncFolder(this.#folder), local?.syncFolder(INDICES)]);
    return (this.#files = parseJson(files!) as SegmentFile[]);
  }

  /** Removes every file. Call it only once `write` has ended. */
  async discard(): Promise<void> {
    const store = this.#store;
    await this.#uploads?.stop();
    const keys = this.#uploads?.keys ?? (await listAll(store, this.#folder)).map(({ key }) => key);
    await removeFiles(keys.map((key) => ({ store, key })));
    await store.capabilities?.removeEmptyFolders?.([this.#folder]);
  }
}
