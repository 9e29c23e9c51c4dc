import { setMaxListeners } from 'node:events';
import { createReadStream } from 'node:fs';
import type { ImportInput, Reply } from '../../binding/addon.js';
import { bytesOf } from '../../columns/values/kinds.js';
import { LanceError, invalidArgument, show } from '../../errors.js';
import { isRecord } from '../../options.js';
import type { GetOptions } from '../../storage/object-store.js';
import { caller, method, phrase } from '../../wording.js';
import { ByteStream } from './byte-stream.js';
import { checkSame, checkUnchanged, isSameVersion } from './changes.js';
import { parseFileName } from './formats.js';
import type { ListedFile } from './listed-file.js';
import { findFile, listFiles, partitionsOf } from './listing.js';
import type { AnyFileOptions } from './options.js';

/** A path, a folder, a glob or a URL; or the content of one file, as bytes or as a stream. */
type OneInput = string | URL | Uint8Array | ArrayBuffer | AsyncIterable<Uint8Array | string>;

/** A path, a folder, a glob or a bucket's URL; a file's bytes, or a stream of them; or a list of those. */
export type FileInput = OneInput | readonly OneInput[];

/** An input after {@link checkInputs}: a location, bytes, or a stream. */
export type CheckedInput = string | URL | Uint8Array | ByteStream;

/** A whole file, or a range of one, within a split. A range is of bytes for text, and of rows for Parquet. */
export type FileSection = {
  /** The file's absolute path or URL. */
  readonly file: string;
  /** The file's size when it was split. With `modified`, it shows whether the file has changed since. */
  readonly size: number;
  /** The time of the file's last change when it was split, in epoch milliseconds. */
  readonly modified: number;
  /** The `etag` that an object had when it was split, if its store gives one. */
  readonly etag?: string;
  /** The keys and values of the file's `key=value` folders. */
  readonly folders: readonly (readonly [string, string | null])[];
  /** The byte or row at which the range starts, and its line number. Absent for a whole file. */
  readonly start?: { readonly at: number; readonly line: number };
  /** The byte or row before which the range ends. Absent if it reaches the end of the file. */
  readonly end?: number;
};

export function checkInputs(
  callerName: string,
  input: unknown,
  { encoding = 'utf-8' }: AnyFileOptions,
): CheckedInput[] {
  const all: readonly unknown[] = Array.isArray(input) ? input : [input];
  if (all.length === 0) throw invalidArgument(phrase`${caller(callerName)}the list of files is empty.`);
  return all.map((one) => {
    if (typeof one === 'string' || (isRecord(one) && typeof one.href === 'string'))
      return one as string | URL;
    if (isRecord(one) && typeof one.question === 'function')
      throw invalidArgument(phrase`${caller(callerName)}readline drops the ends of lines.`, {
        remedy: 'pass its input instead',
      });
    if (isRecord(one) && Symbol.asyncIterator in one)
      return new ByteStream(one as unknown as AsyncIterable<unknown>, /^utf-?8$/i.test(encoding));
    const bytes = bytesOf(one);
    if (bytes) return bytes;
    throw invalidArgument(
      phrase`${method(callerName)} takes a path, a glob, a URL, bytes, a stream of bytes or a list of those; received ${show(one)}.`,
    );
  });
}

/** The files of one pass over a source, as the addon takes them. It answers the addon's requests for their bytes. */
export class InputFiles {
  readonly files: ImportInput[] = [];
  readonly notes: string[] = [];
  /** Each file as it was listed, by its label. Streams, pipes and bytes have no entry. */
  readonly listed = new Map<string, ListedFile>();
  /**
   * The first error that a store or a stream gave. It is kept here because the addon learns only that a read
   * failed.
   */
  failure: { error: unknown } | undefined;
  readonly #stop = new AbortController();
  /** The streams that this pass consumes, and so must close. */
  readonly #streams: ByteStream[] = [];

  constructor(
    readonly options: AnyFileOptions,
    /** Whether this pass only peeks at the caller's streams, and leaves them open for a later pass. */
    readonly isPeek: boolean,
    /** The files of an earlier pass of the same write, which must not have changed since. */
    readonly earlier?: ReadonlyMap<string, ListedFile>,
  ) {
    setMaxListeners(0, this.#stop.signal);
  }

  async add(inputs: readonly CheckedInput[]): Promise<void> {
    if (!this.isPeek) this.#streams.push(...inputs.filter((input) => input instanceof ByteStream));
    for (const [index, input] of inputs.entries()) {
      const number = inputs.length > 1 ? ` ${index + 1}` : '';
      const unnamed = { hint: undefined, folders: [] };
      if (input instanceof ByteStream) {
        this.files.push({
          ...unnamed,
          label: `<stream${number}>`,
          read: this.#replyWith(input.reader(this.isPeek)),
        });
      } else if (ArrayBuffer.isView(input)) {
        const read = this.#replyWith(async (start, end) => input.subarray(start, end));
        this.files.push({ ...unnamed, label: `<bytes${number}>`, size: input.length, read });
      } else {
        const { files, notes } = await listFiles(input, this.options, this.#stop.signal);
        for (const file of files) this.files.push(this.#describe(file));
        this.notes.push(...notes);
      }
    }
    for (const [label, file] of this.earlier ?? []) checkSame(file, this.listed.get(label));
  }

  async addSection({ file: label, size, modified, etag, folders, start, end }: FileSection): Promise<void> {
    const found = await findFile(label, this.options, this.#stop.signal);
    if (!found)
      throw new LanceError(
        'NOT_FOUND',
        `${label} does not exist here. Every machine must reach the files that were split.`,
        { file: label },
      );
    if (!isSameVersion({ size, modified, etag }, found))
      throw new LanceError('CONFLICT', `${label} has changed since it was split.`, {
        file: label,
        remedy: 'split it again',
      });
    this.files.push({ ...this.#describe(found), folders, section: start && JSON.stringify({ start, end }) });
  }

  /** Rejects with `CONFLICT` if any file has changed since it was listed. */
  checkUnchanged(): Promise<void> {
    return checkUnchanged([...this.listed.values()], this.#stop.signal);
  }

  /** The same for one of `files`, if it is on a local disk. There the check is cheap enough for every batch. */
  async checkIfLocal(index: number): Promise<void> {
    const { label, path } = this.files[index]!;
    if (path !== undefined) await checkUnchanged([this.listed.get(label)!]);
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await Promise.all(this.#streams.splice(0).map((stream) => stream.close()));
  }

  #describe(file: ListedFile): ImportInput {
    const { label, store, key, size } = file;
    const named = {
      label,
      hint: parseFileName(key).format,
      folders: this.options.partitions === false ? [] : partitionsOf(file),
    };
    const path = store.capabilities?.files?.pathOf(key);
    if (size === undefined) {
      const pipe = new ByteStream(createReadStream(path!));
      this.#streams.push(pipe);
      return { ...named, read: this.#replyWith(pipe.reader(false)) };
    }
    if (!this.listed.has(label)) this.listed.set(label, file);
    if (path !== undefined) return { ...named, size, path };
    const options: GetOptions = { signal: this.#stop.signal, ifMatch: file.etag };
    return {
      ...named,
      size,
      read: this.#replyWith((start, end) => store.get(key, { start, end }, options)),
    };
  }

  /** Makes the callback through which the addon asks for bytes, and answers it from `read`. */
  #replyWith(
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
