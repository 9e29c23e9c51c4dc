import { LanceError } from '../errors.js';
import { memoryBudget } from '../fragments/budget.js';
import { checkOptions } from '../options.js';
import type { InputOf } from '../schema/row-types.js';
import type { Schema } from '../schema/types.js';
import { type Source, classify } from '../sources/source.js';
import { diskOf } from '../storage/local.js';
import type { Location } from '../storage/location.js';
import { openTable } from '../table/open.js';
import { type IncrementalWriter, OpenLoad } from './incremental-writer.js';
import { Load, type WriterContext } from './load.js';
import {
  type WriteOptions,
  type WriteResult,
  type WriterOptions,
  writeRules,
  writeSettings,
  writerRules,
  writerSettings,
} from './options.js';
import { abandon } from './unclosed.js';
import { writeOnce } from './write-once.js';

/** Makes versions of one dataset. Each commit builds on the version that is the latest by then. */
export interface DatasetWriter<Row = object> extends AsyncDisposable {
  /** Writes all of `source` in one commit, or nothing. Resolved means durable. */
  write(source: Source<Row>, options?: WriteOptions): Promise<WriteResult>;
  /** Starts a commit that takes its rows in many calls. */
  openIncremental(options?: WriteOptions): Promise<IncrementalWriter<Row>>;
  /** Waits for writes, and aborts open incremental writers with a process warning. */
  close(): Promise<void>;
}

/** The rows that a writer with this `schema` option takes. */
export type RowsFor<Declared> = [Declared] extends [Schema] ? InputOf<Declared> : object;

/**
 * Writes all of `source` to a dataset in one commit, or nothing. Creates the dataset if it is missing.
 *
 * @example
 * await write('events.lance', [{ id: 1n, at: new Date(), tags: ['a'] }]);
 */
export async function write<Declared extends WriterOptions['schema'] = undefined>(
  location: Location,
  source: Source<RowsFor<NoInfer<Declared>>>,
  options?: Omit<WriterOptions, 'schema'> & WriteOptions & { readonly schema?: Declared },
): Promise<WriteResult> {
  const checked = checkOptions<WriterOptions & WriteOptions>('write', options, {
    ...writerRules,
    ...writeRules,
  });
  return writeOnce(contextOf(location, checked), classify(source), writeSettings(checked));
}

/**
 * Opens a dataset for writing. It need not exist yet.
 *
 * @example
 * await using writer = await openWriter('events.lance', { schema: Event });
 * await writer.write(generate());
 */
export async function openWriter<Declared extends WriterOptions['schema'] = undefined>(
  location: Location,
  options?: Omit<WriterOptions, 'schema'> & { readonly schema?: Declared },
): Promise<DatasetWriter<RowsFor<Declared>>> {
  return new OpenWriter(
    contextOf(location, checkOptions<WriterOptions>('openWriter', options, writerRules)),
  ) as DatasetWriter<RowsFor<Declared>>;
}

function contextOf(location: Location, options: WriterOptions): WriterContext {
  const settings = writerSettings(options);
  const open = openTable(location, options);
  const isLocal = diskOf(open.table.store) !== undefined;
  return { ...open, settings, budget: memoryBudget(settings.memoryLimit, settings.compression, isLocal) };
}

class OpenWriter implements DatasetWriter {
  readonly #context: WriterContext;
  readonly #running = new Set<Promise<unknown>>();
  readonly #loads = new Set<Load>();
  #closing: Promise<void> | undefined;

  constructor(context: WriterContext) {
    this.#context = context;
  }

  async write(source: Source, options?: WriteOptions): Promise<WriteResult> {
    const settings = this.#settings('write', options);
    return this.#track(writeOnce(this.#context, classify(source), settings));
  }

  async openIncremental(options?: WriteOptions): Promise<IncrementalWriter> {
    const opening = Load.begin(this.#context, this.#settings('openIncremental', options)).then((load) => {
      this.#loads.add(load);
      return new OpenLoad(load, this.#context.table.store.uri, (ending) => {
        this.#loads.delete(load);
        void this.#track(ending);
      });
    });
    return this.#track(opening);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    while (this.#running.size > 0 || this.#loads.size > 0) {
      const loads = [...this.#loads];
      this.#loads.clear();
      await Promise.allSettled([...this.#running, ...loads.map(abandon)]);
    }
  }

  #settings(method: string, options: WriteOptions | undefined): WriteOptions {
    if (this.#closing)
      throw new LanceError(
        'CLOSED',
        `The writer for ${this.#context.table.store.uri} is closed. Open another.`,
      );
    const misplaced = Object.keys(options ?? {}).find((name) => Object.hasOwn(writerRules, name));
    if (misplaced)
      throw new LanceError(
        'INVALID_ARGUMENT',
        `writer.${method}: "${misplaced}" is an option of the whole writer. Pass it to openWriter.`,
      );
    return writeSettings(checkOptions(`writer.${method}`, options, writeRules));
  }

  #track<T>(work: Promise<T>): Promise<T> {
    const forget = (): void => void this.#running.delete(work);
    this.#running.add(work);
    work.then(forget, forget);
    return work;
  }
}
