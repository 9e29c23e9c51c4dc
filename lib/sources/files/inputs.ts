import { setMaxListeners } from 'node:events';
import { createReadStream } from 'node:fs';
import type { ImportInput, Reply } from '../../binding/addon.js';
import { bytesOf } from '../../columns/values/kinds.js';
import { LanceError, invalidArgument, show } from '../../errors.js';
import { isRecord } from '../../options.js';
import { ByteStream } from './byte-stream.js';
import { readName } from './formats.js';
import { type ListedFile, findFile, listFiles, partitionsOf } from './listing.js';
import type { AnyFileOptions } from './options.js';

type OneInput = string | URL | Uint8Array | ArrayBuffer | AsyncIterable<Uint8Array | string>;

/** A path, a folder, a glob or an `s3://` URL; a file's bytes, or a stream of them; or a list of those. */
export type FileInput = OneInput | readonly OneInput[];

export type CheckedInput = string | URL | Uint8Array | ByteStream;

/** A file, or with `start` a part of one: of text by its bytes, of Parquet by its rows. */
export type Section = {
  readonly file: string;
  readonly size: number;
  readonly modified: number;
  /** The keys and values of its `key=value` folders. */
  readonly folders: ImportInput['folders'];
  readonly start?: { readonly at: number; readonly line: number };
  readonly end?: number;
};

export function checkInputs(
  caller: string,
  input: unknown,
  { encoding = 'utf-8' }: AnyFileOptions,
): CheckedInput[] {
  const all: readonly unknown[] = Array.isArray(input) ? input : [input];
  if (all.length === 0) throw invalidArgument(`${caller}: the list of files is empty.`);
  return all.map((one) => {
    if (typeof one === 'string' || (isRecord(one) && typeof one.href === 'string'))
      return one as string | URL;
    if (isRecord(one) && typeof one.question === 'function')
      throw invalidArgument(`${caller}: readline drops the ends of lines. Pass its input instead.`);
    if (isRecord(one) && Symbol.asyncIterator in one)
      return new ByteStream(one as unknown as AsyncIterable<unknown>, /^utf-?8$/i.test(encoding));
    const bytes = bytesOf(one);
    if (bytes) return bytes;
    throw invalidArgument(
      `${caller} takes a path, a glob, a URL, bytes, a stream of bytes or a list of those; received ${show(one)}.`,
    );
  });
}

/** One reading of a source's files. It serves the addon's requests for their bytes. */
export class Inputs {
  readonly files: ImportInput[] = [];
  readonly notes: string[] = [];
  /** When each file that has a name was last changed, by its label. */
  readonly modified = new Map<string, number>();
  /** The first error of a store or a stream. The addon only learns that there was one. */
  failure: { error: unknown } | undefined;
  readonly #stop = new AbortController();
  /** Those that this reading must close. */
  readonly #streams: ByteStream[] = [];

  constructor(
    readonly options: AnyFileOptions,
    /** The caller's streams are left for a later reading. */
    readonly isLook: boolean,
  ) {
    setMaxListeners(0, this.#stop.signal);
  }

  async add(inputs: readonly CheckedInput[]): Promise<void> {
    if (!this.isLook) this.#streams.push(...inputs.filter((input) => input instanceof ByteStream));
    for (const [index, input] of inputs.entries()) {
      const number = inputs.length > 1 ? ` ${index + 1}` : '';
      const unnamed = { hint: undefined, folders: [] };
      if (input instanceof ByteStream) {
        this.files.push({
          ...unnamed,
          label: `<stream${number}>`,
          readNext: this.#serve(input.reader(this.isLook)),
        });
      } else if (ArrayBuffer.isView(input)) {
        const read = this.#serve(async (start, end) => input.subarray(start, end));
        this.files.push({ ...unnamed, label: `<bytes${number}>`, size: input.length, read });
      } else {
        const { files, notes } = await listFiles(input, this.options, this.#stop.signal);
        for (const file of files) this.files.push(this.#describe(file));
        this.notes.push(...notes);
      }
    }
  }

  async addSection({ file: label, size, modified, folders, start, end }: Section): Promise<void> {
    const found = await findFile(label, this.options, this.#stop.signal);
    if (!found)
      throw new LanceError(
        'NOT_FOUND',
        `${label} does not exist here. Every machine must reach the files that were split.`,
        { file: label },
      );
    if (found.size !== size || found.modified !== modified)
      throw new LanceError('CONFLICT', `${label} has changed since it was split. Split it again.`, {
        file: label,
      });
    this.files.push({ ...this.#describe(found), folders, section: start && JSON.stringify({ start, end }) });
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await Promise.all(this.#streams.splice(0).map((stream) => stream.close()));
  }

  #describe(file: ListedFile): ImportInput {
    const { label, store, key, size } = file;
    this.modified.set(label, file.modified);
    const named = {
      label,
      hint: readName(key).format,
      folders: this.options.partitions === false ? [] : partitionsOf(file),
    };
    const path = store.capabilities?.files?.pathOf(key);
    if (size === undefined) {
      const pipe = new ByteStream(createReadStream(path!));
      this.#streams.push(pipe);
      return { ...named, readNext: this.#serve(pipe.reader(false)) };
    }
    if (path !== undefined) return { ...named, size, path };
    const { signal } = this.#stop;
    return { ...named, size, read: this.#serve((start, end) => store.get(key, { start, end }, { signal })) };
  }

  #serve(
    read: (start: number, end: number) => Promise<Uint8Array>,
  ): (reply: Reply, start?: number, end?: number) => void {
    return async (reply, start = 0, end = 0) => {
      try {
        reply.resolve(await read(start, end));
      } catch (error) {
        this.failure ??= { error };
        reply.reject();
      }
    };
  }
}
