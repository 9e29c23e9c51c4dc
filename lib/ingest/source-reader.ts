import { Dictionaries, buffersOf, withActualNulls } from '../columns/arrow-buffers.js';
import { isStruct } from '../columns/values/kinds.js';
import { LanceError, amended } from '../errors.js';
import { isSameType } from '../schema/evolve.js';
import { type ArrowSchema, schemaFromArrow } from '../schema/from-arrow.js';
import { type Schema, withBlobsAsBinary } from '../schema/types.js';
import { type ArrowBatch, type ArrowReader, type ArrowTable, dataOf, isArrow } from '../sources/arrow.js';
import type { ColumnsSource } from '../sources/columns.js';
import type { FileBatchReader } from '../sources/files/reading.js';
import { type NativeSource, type SourceKind, byteStreamError, copyOfArray } from '../sources/source.js';
import { NOT_READY, type OpenStream, openStream } from '../async/stream.js';
import { option, phrase } from '../wording.js';
import type { BatchWriter } from './batch-writer.js';

const schemas = new WeakMap<ArrowSchema, Schema>();

/**
 * Reads sources to their end. Each item is copied before the next is asked for, so a generator may
 * reuse its objects and buffers.
 */
export class SourceReader {
  readonly #writer: BatchWriter;
  readonly #dictionaries = new Dictionaries();
  /** Closes the source that is being read. */
  #close: (() => unknown) | undefined;
  /**
   * Set while an Arrow reader is read. Its batches share dictionaries that nothing else can change, so their
   * copies are kept.
   */
  #keepsDictionaries = false;
  #isFirstItem = true;

  constructor(writer: BatchWriter) {
    this.#writer = writer;
  }

  async read(source: SourceKind): Promise<void> {
    this.#isFirstItem = source.kind !== 'array';
    switch (source.kind) {
      case 'array':
        return this.#readArray(source.items, true);
      case 'sync':
        return this.#readIterable(source.items);
      case 'async':
        return this.#readStream(openStream(source.items));
      case 'reader':
        return this.#readArrowReader(source.reader);
      case 'columns':
        return this.#readColumns(source.columns);
      case 'files':
        return this.#readFiles(source.files, source.mayRestart);
      case 'native':
        return this.#readNative(source.source);
    }
  }

  /** Closes a source that was not read to its end. */
  async close(): Promise<void> {
    const close = this.#close;
    this.#close = undefined;
    this.#dictionaries.close();
    await (async () => close?.())().catch(() => {});
  }

  async #readArray(items: readonly unknown[], allowsArrays: boolean): Promise<void> {
    const writer = this.#writer;
    for (let index = 0; index < items.length;) {
      const added = writer.addWithGeneratedLoop(items, index);
      index += added || 1;
      const waiting = added > 0 ? undefined : this.#addItem(items[index - 1], allowsArrays);
      if (waiting || writer.needsDrain) await this.#drain(waiting);
    }
  }

  async #readIterable(items: Iterable<unknown>): Promise<void> {
    const iterator = items[Symbol.iterator]();
    this.#close = () => iterator.return?.();
    for (let next; !(next = this.#addFrom(iterator)).done;) await this.#addYielded(next.value);
    this.#close = undefined;
  }

  /** Adds items for as long as they take the fast path, and gives the first result that does not. */
  #addFrom(iterator: Iterator<unknown>): IteratorResult<unknown> {
    const writer = this.#writer;
    for (;;) {
      const next = iterator.next();
      if (next.done || !writer.addOne(next.value)) return next;
    }
  }

  async #readStream(stream: OpenStream): Promise<void> {
    const writer = this.#writer;
    this.#close = stream.close;
    for (let next = await stream.next(); !next.done; next = await stream.next()) {
      let item = next.value;
      while (writer.addOne(item) && (item = stream.nextReady()) !== NOT_READY);
      if (item !== NOT_READY) await this.#addYielded(item);
    }
    this.#close = undefined;
  }

  async #drain(waiting: Promise<void> | undefined): Promise<void> {
    await waiting;
    await this.#writer.drain();
  }

  /** Adds an item that has not taken the fast path. */
  async #addYielded(item: unknown): Promise<void> {
    this.#writer.stopped.throwIfAborted();
    if (this.#isFirstItem && (typeof item === 'string' || ArrayBuffer.isView(item))) throw byteStreamError();
    this.#isFirstItem = false;
    await this.#drain(this.#addItem(item, true));
  }

  #addItem(item: unknown, allowsArrays: boolean): Promise<void> | undefined {
    if (Array.isArray(item) && allowsArrays) return this.#readArray(copyOfArray(item), false);
    return isArrow(item) ? this.#readArrow(item) : this.#writer.addRow(item);
  }

  async #readArrowReader(reader: ArrowReader): Promise<void> {
    await reader.open();
    if (reader.schema) await this.#writer.declareSchema(schemaOf(reader.schema));
    this.#keepsDictionaries = true;
    const batches = reader as unknown as Iterable<unknown> & AsyncIterable<unknown>;
    await (reader.isAsync() ? this.#readStream(openStream(batches)) : this.#readIterable(batches));
    this.#keepsDictionaries = false;
    this.#dictionaries.close();
  }

  async #readArrow(arrow: ArrowTable | ArrowBatch): Promise<void> {
    const schema = schemaOf(arrow.schema);
    const batches = dataOf(arrow).filter((data) => data.length > 0);
    const fields = batches.reduce(withActualNulls, schema.fields);
    await this.#writer.declareSchema({ ...schema, fields });
    for (const data of batches) {
      const buffers = buffersOf(data, { kind: 'struct', fields }, this.#dictionaries);
      this.#dictionaries.sweep();
      await this.#writer.addBuffers({ ...buffers, validity: undefined }, data.length, fields);
    }
    if (!this.#keepsDictionaries) this.#dictionaries.close();
  }

  /**
   * Reads an object of columns. Typed arrays that need no conversion are copied whole; otherwise it is read
   * as rows.
   */
  async #readColumns(columns: ColumnsSource): Promise<void> {
    const writer = this.#writer;
    const { buffers, typedFields: fields } = columns;
    if (buffers) await writer.flush();
    const held = writer.writeSchema.fixedTypes;
    if (buffers && fields.every(({ name, type }) => !held.has(name) || isSameType(held.get(name)!, type))) {
      await writer.declareSchema({ fields });
      return writer.addBuffers(buffers, columns.rows, fields);
    }
    await writer.suggestTypes(fields);
    await this.#readIterable(columns);
    await writer.suggestTypes([]);
  }

  /** Reads files. Text is parsed straight into the types that the write's columns have already. */
  async #readFiles(files: FileBatchReader, mayRestart: boolean): Promise<void> {
    const writer = this.#writer;
    const { writeSchema, progress, stopped: signal } = writer;
    this.#close = () => files.close();
    await writer.flush();
    const held = [...writeSchema.fixedTypes].map(([name, type]) => withBlobsAsBinary({ name, type }));
    const ignoresNew = writeSchema.newColumns === 'ignore' && writeSchema.columns.length > 0;
    for await (const part of files.read({
      held,
      ignoresNew,
      mayRestart,
      layout: writer.fileLayout,
      signal,
    })) {
      if (part.fields.length > 0 || part.batch.rows > 0)
        await writer.declareSchema({ fields: part.fields }).catch(withFileName(part.file));
      if (progress.isOneSource) progress.fraction = part.fraction;
      await writer.addBatch(part.batch, part.fields, part);
    }
    this.#close = undefined;
  }

  #readNative(source: NativeSource): Promise<void> {
    return source.readNative(this.#writer.stopped, async (schema, batches) => {
      await this.#writer.declareSchema(schema);
      for await (const batch of batches) await this.#writer.addBatch(batch, schema.fields);
    });
  }
}

/** How many rows a source has, if that is known without reading it. */
export function rowsIn(source: SourceKind): number | undefined {
  if (source.kind === 'columns') return source.columns.rows;
  if (source.kind === 'native') return source.source.knownRows;
  if (source.kind !== 'array') return undefined;
  const { items } = source;
  if (isStruct(items[0]) && !isArrow(items[0])) return items.length;
  return items.reduce<number>(
    (rows, item) => rows + (Array.isArray(item) ? item.length : isArrow(item) ? item.numRows : 1),
    0,
  );
}

/** Closes a source that will not be read at all. */
export async function closeUnread(source: SourceKind): Promise<void> {
  if (source.kind === 'async') await openStream(source.items).close();
  if (source.kind === 'files') await source.files.close();
  if (source.kind === 'sync') source.items[Symbol.iterator]().return?.();
}

/** Gives an error handler that adds the file's name to a `SCHEMA_MISMATCH`, and rethrows. */
function withFileName(file: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof LanceError) || error.code !== 'SCHEMA_MISMATCH') throw error;
    const { problem, remedy } = error.wording;
    // The first column of a file without a header gets this name.
    const lacksHeader = error.path?.[0] === 'column1';
    const header = option('header', { text: 'the header option' });
    const nameColumns = phrase`for a file without a header, give the columns' names in ${header}`;
    throw amended(error, {
      problem: phrase`${file}: ${problem}`,
      remedy: lacksHeader ? [...remedy, nameColumns] : remedy,
      file,
    });
  };
}

function schemaOf(arrow: ArrowSchema): Schema {
  if (!schemas.has(arrow)) schemas.set(arrow, schemaFromArrow(arrow));
  return schemas.get(arrow)!;
}
