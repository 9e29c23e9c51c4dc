import { onAbort } from '../../async/abort.js';
import type { ImportJob } from '../../binding/addon.js';
import { plainCopy } from '../../json.js';
import { type Rules, aSignal, aWholeNumber, checkOption, checkOptions } from '../../options.js';
import { MAX_PARTS } from '../../schema/limits.js';
import type { Schema } from '../../schema/types.js';
import { ByteStream } from './byte-stream.js';
import type { FileFormat } from './formats.js';
import { type CheckedInput, InputFiles, checkInputs } from './inputs.js';
import { type AnyFileOptions, type Detection, type FileOptions, readerOptions } from './options.js';
import { type FileBatch, type FileRequest, TypesWidened, readParts } from './reading.js';
import { type Split, splitFiles } from './split.js';

/**
 * The rows of some files. Make one with `from.csv`, `from.file` and their like. Files are listed and
 * read anew for each use; a stream can be written once.
 */
export class FileSource {
  readonly #inputs: readonly CheckedInput[];
  readonly #options: AnyFileOptions;
  readonly #readerOptions: object;

  /** @internal */
  constructor(
    format: FileFormat | undefined,
    input: unknown,
    options: FileOptions | undefined,
    rules: Rules<FileOptions>,
  ) {
    const callerName = `from.${format ?? 'file'}`;
    this.#options = { format, ...checkOptions(callerName, options, rules) };
    this.#inputs = checkInputs(callerName, input, this.#options);
    this.#readerOptions = readerOptions(this.#options);
  }

  /**
   * Gives the columns that a new dataset would get from these files. It reads as much as
   * {@link FileSource.inspect}, and rejects with the same codes.
   */
  async schema(): Promise<Schema> {
    return (await this.inspect()).schema;
  }

  /**
   * Detects the schema and each file's format, without writing. It reads text files in full, but only the start of
   * a stream, which can still be written afterwards.
   *
   * Rejects with `NOT_FOUND` if no file matches, `STORAGE` if a file cannot be read, `INVALID_VALUE` if its
   * content is malformed, `CONFLICT` if it changes meanwhile, and `UNSUPPORTED` for a type that cannot be stored.
   *
   * @example
   * const { schema, files, notes } = await from.csv('export.csv').inspect();
   */
  async inspect(options?: { readonly signal?: AbortSignal | undefined }): Promise<Detection> {
    const { signal } = checkOptions('inspect', options, { signal: aSignal });
    const reading = this.#read({ held: [], ignoresNew: false, mode: 'inspect' }, signal);
    return (await reading.next()).value as Detection;
  }

  /**
   * Cuts the files into up to `count` parts of about equal size, for `scanPart`. It reads all of the text once, so
   * that every part has the same types. Parquet is cut by rows, and uncompressed UTF-8 CSV and NDJSON between
   * records. Any other file goes to one part whole.
   *
   * Rejects like {@link FileSource.inspect}, with `INVALID_ARGUMENT` for streams and bytes, and with `UNSUPPORTED`
   * if columns differ in their decimal mark or their order of day and month.
   */
  async split(options: {
    readonly count: number;
    readonly signal?: AbortSignal | undefined;
  }): Promise<Split[]> {
    const rules = { count: aWholeNumber(1, MAX_PARTS), signal: aSignal };
    const { count, signal } = checkOptions('split', options, rules);
    checkOption('split', 'count', count, rules.count);
    const inputs = new InputFiles(this.#options, true);
    try {
      await inputs.add(this.#inputs);
      return await splitFiles(inputs, count!, signal);
    } finally {
      await inputs.close();
    }
  }

  /** @internal */
  async *read(
    { held, ignoresNew, mayRestart, layout, patienceMs, signal }: FileRequest,
    earlier?: InputFiles['listed'],
  ): AsyncGenerator<FileBatch> {
    const detection = yield* this.#read(
      { held, ignoresNew, layout, mode: mayRestart ? 'optimistic' : 'surveyed' },
      signal,
      patienceMs,
      earlier,
    );
    const types = new Map(
      held.filter(({ type }) => type.kind !== 'null').map((field) => [field.name, field]),
    );
    const fields = detection.schema.fields.map((field) => types.get(field.name) ?? field);
    await this.#options.onDetect?.({ ...detection, schema: structuredClone({ fields }) });
  }

  /** @internal Closes the streams among the inputs. */
  async close(): Promise<void> {
    await Promise.all(
      this.#inputs.filter((input) => input instanceof ByteStream).map((stream) => stream.close()),
    );
  }

  async *#read(
    job: Omit<ImportJob, 'inputs' | 'options'>,
    signal: AbortSignal | undefined,
    patienceMs?: number,
    earlier?: InputFiles['listed'],
  ): AsyncGenerator<FileBatch, Detection> {
    const inputs = new InputFiles(this.#options, job.mode === 'inspect', earlier);
    const unwatch = onAbort(signal, () => void inputs.close());
    try {
      await inputs.add(this.#inputs);
      const held = plainCopy(job.held);
      return yield* readParts(
        inputs,
        {
          ...job,
          held,
          options: {
            ...this.#readerOptions,
            ...(patienceMs !== undefined && { patienceMs }),
            knownNames: job.held.map(({ name }) => name),
          },
        },
        signal,
      );
    } catch (error) {
      if (error instanceof TypesWidened)
        error.again = { read: (request) => this.read(request, inputs.listed), close: () => this.close() };
      throw signal?.aborted ? signal.reason : error;
    } finally {
      unwatch();
      await inputs.close();
    }
  }
}
