import { Dictionaries, buffersOf, withActualNulls } from '../columns/arrow-buffers.js';
import { isStruct } from '../columns/values/kinds.js';
import { LanceError, amended } from '../errors.js';
import { isSameKind } from '../schema/evolve.js';
import { type ArrowSchema, schemaFromArrow } from '../schema/from-arrow.js';
import { type DataType, type Schema, childrenOf } from '../schema/types.js';
import { type ArrowBatch, type ArrowReader, type ArrowTable, dataOf, isArrow } from '../sources/arrow.js';
import type { ColumnsSource } from '../sources/columns.js';
import type { FileParts } from '../sources/files/reading.js';
import { type NativeSource, type SourceKind, byteStreamError, copyOfArray } from '../sources/source.js';
import { type OpenStream, openStream } from '../sources/stream.js';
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
  /** A reused array, through which a single item takes the fast path for arrays. */
  readonly #one: unknown[] = [undefined];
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
        return this.#array(source.items, true);
      case 'sync':
        return this.#sync(source.items);
      case 'async':
        return this.#async(openStream(source.items));
      case 'reader':
        return this.#reader(source.reader);
      case 'columns':
        return this.#columns(source.columns);
      case 'files':
        return this.#files(source.files, source.mayRestart);
      case 'native':
        return this.#native(source.source);
    }
  }

  /** Closes a source that was not read to its end. */
  async close(): Promise<void> {
    const close = this.#close;
    this.#close = undefined;
    this.#dictionaries.close();
    await (async () => close?.())().catch(() => {});
  }

  async #array(items: readonly unknown[], allowsArrays: boolean): Promise<void> {
    const writer = this.#writer;
    for (let index = 0; index < items.length;) {
      const added = writer.addOrdinary(items, index);
      index += added || 1;
      const waiting = added > 0 ? undefined : this.#item(items[index - 1], allowsArrays);
      if (waiting || writer.needsRest) await this.#rest(waiting);
    }
  }

  async #sync(items: Iterable<unknown>): Promise<void> {
    const iterator = items[Symbol.iterator]();
    this.#close = () => iterator.return?.();
    for (let next = iterator.next(); !next.done; next = iterator.next()) {
      const waiting = this.#yielded(next.value);
      if (waiting || this.#writer.needsRest) await this.#rest(waiting);
    }
    this.#close = undefined;
  }

  async #async(stream: OpenStream): Promise<void> {
    this.#close = stream.close;
    for (let next = await stream.next(); !next.done; next = await stream.next()) {
      this.#writer.stopped.throwIfAborted();
      const waiting = this.#yielded(next.value);
      if (waiting || this.#writer.needsRest) await this.#rest(waiting);
    }
    this.#close = undefined;
  }

  async #rest(waiting: Promise<void> | undefined): Promise<void> {
    await waiting;
    await this.#writer.rest();
  }

  #yielded(item: unknown): Promise<void> | undefined {
    if (this.#isFirstItem && (typeof item === 'string' || ArrayBuffer.isView(item))) throw byteStreamError();
    this.#isFirstItem = false;
    this.#one[0] = item;
    return this.#writer.addOrdinary(this.#one, 0) > 0 ? undefined : this.#item(item, true);
  }

  #item(item: unknown, allowsArrays: boolean): Promise<void> | undefined {
    if (Array.isArray(item) && allowsArrays) return this.#array(copyOfArray(item), false);
    return isArrow(item) ? this.#arrow(item) : this.#writer.addRow(item);
  }

  async #reader(reader: ArrowReader): Promise<void> {
    await reader.open();
    if (reader.schema) await this.#writer.admit(schemaOf(reader.schema));
    this.#keepsDictionaries = true;
    const batches = reader as unknown as Iterable<unknown> & AsyncIterable<unknown>;
    await (reader.isAsync() ? this.#async(openStream(batches)) : this.#sync(batches));
    this.#keepsDictionaries = false;
    this.#dictionaries.close();
  }

  async #arrow(arrow: ArrowTable | ArrowBatch): Promise<void> {
    const schema = schemaOf(arrow.schema);
    const batches = dataOf(arrow).filter((data) => data.length > 0);
    const fields = batches.reduce(withActualNulls, schema.fields);
    await this.#writer.admit({ ...schema, fields });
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
  async #columns(columns: ColumnsSource): Promise<void> {
    const writer = this.#writer;
    const { buffers, typedFields: fields } = columns;
    if (buffers) await writer.flush();
    const held = writer.writeSchema.fixedTypes;
    if (buffers && fields.every(({ name, type }) => !held.has(name) || isSameType(held.get(name)!, type))) {
      await writer.admit({ fields });
      return writer.addBuffers(buffers, columns.rows, fields);
    }
    await writer.suggestTypes(fields);
    await this.#sync(columns);
    await writer.suggestTypes([]);
  }

  /** Reads files. Text is parsed straight into the types that the write's columns have already. */
  async #files(files: FileParts, mayRestart: boolean): Promise<void> {
    const writer = this.#writer;
    const { writeSchema, progress, stopped: signal } = writer;
    this.#close = () => files.close();
    await writer.flush();
    const held = [...writeSchema.fixedTypes].map(([name, type]) => ({ name, type }));
    const ignoresNew = writeSchema.newColumns === 'ignore' && writeSchema.columns.length > 0;
    for await (const part of files.read({ held, ignoresNew, mayRestart, signal })) {
      if (part.fields.length > 0 || part.batch.rows > 0)
        await writer.admit({ fields: part.fields }).catch(failingIn(part.file));
      if (progress.isOneSource) progress.fraction = part.fraction;
      await writer.addBatch(part.batch, part.fields, part);
    }
    this.#close = undefined;
  }

  #native(source: NativeSource): Promise<void> {
    return source.readNative(this.#writer.stopped, async (schema, batches) => {
      await this.#writer.admit(schema);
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
function failingIn(file: string): (error: unknown) => never {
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

function isSameType(a: DataType, b: DataType): boolean {
  return (
    isSameKind(a, b) && childrenOf(a).every(({ type }, index) => isSameType(type, childrenOf(b)[index]!.type))
  );
}
