import { types } from 'node:util';
import type { Batch } from '../binding/addon.js';
import { bytesOf, isStruct } from '../columns/values/kinds.js';
import { type LanceError, invalidArgument, show } from '../errors.js';
import { isRecord } from '../options.js';
import type { Schema } from '../schema/types.js';
import { type ArrowBatch, type ArrowReader, type ArrowTable, isArrow, isArrowReader } from './arrow.js';
import { ColumnsSource } from './columns.js';
import { readName } from './files/formats.js';
import type { FileParts } from './files/reading.js';
import { FileSource } from './files/source.js';
import { withErrorKept } from './stream.js';

/** What an iterable source may yield. */
export type SourceItem<Row> = Row | readonly Row[] | ArrowBatch | ArrowTable;

/** Anything that can be written: rows, arrays of rows or Arrow batches, at once or as a stream. */
export type Source<Row = object> =
  | (Iterable<SourceItem<Row>> & object)
  | AsyncIterable<SourceItem<Row>>
  | ArrowTable
  | ArrowBatch
  | ArrowReader
  | ColumnsSource
  | FileSource
  | NativeSource;

/** Rows that are made on native threads, and never become JavaScript values. */
export abstract class NativeSource {
  // Keeps other objects from passing for one in the type checker.
  declare protected readonly isNative: true;

  /** @internal The number of rows, where it is known without reading them. */
  abstract readonly knownRows: number | undefined;

  /** @internal The files that it only passes on, if it does. */
  get files(): FileParts | undefined {
    return undefined;
  }

  /** @internal */
  abstract readNative(signal: AbortSignal, take: TakeBatches): Promise<void>;
}

/** Batches belong to the source, which closes each when the next is asked for. */
export type TakeBatches = (schema: Schema, batches: AsyncIterable<Batch>) => Promise<void>;

/** A source, by the way in which it is read. */
export type SourceKind =
  | { readonly kind: 'array'; readonly items: readonly unknown[] }
  | { readonly kind: 'sync'; readonly items: Iterable<unknown> }
  | { readonly kind: 'async'; readonly items: AsyncIterable<unknown> }
  | { readonly kind: 'reader'; readonly reader: ArrowReader }
  | { readonly kind: 'columns'; readonly columns: ColumnsSource }
  | { readonly kind: 'files'; readonly files: FileParts; readonly mayRestart: boolean }
  | { readonly kind: 'native'; readonly source: NativeSource };

/** Refuses what is no source, and says what was probably meant. Reads no row, but copies a list of them. */
export function classifySource(source: unknown): SourceKind {
  if (Array.isArray(source) || types.isSet(source)) {
    const items = Array.isArray(source) ? copyOfArray(source) : [...source];
    const isNested = Array.isArray(items[0]);
    return {
      kind: 'array',
      items: isNested ? items.map((item) => (Array.isArray(item) ? copyOfArray(item) : item)) : items,
    };
  }
  if (source instanceof ColumnsSource) return { kind: 'columns', columns: source };
  if (source instanceof FileSource) return { kind: 'files', files: source, mayRestart: false };
  if (source instanceof NativeSource)
    return source.files
      ? { kind: 'files', files: source.files, mayRestart: false }
      : { kind: 'native', source };
  if (isArrow(source)) return { kind: 'array', items: [source] };
  if (isArrowReader(source)) return { kind: 'reader', reader: source };
  if (
    isRecord(source) &&
    !ArrayBuffer.isView(source) &&
    !types.isMap(source) &&
    source.readableObjectMode !== false
  ) {
    if (Symbol.asyncIterator in source) {
      return { kind: 'async', items: withErrorKept(source as unknown as AsyncIterable<unknown>) };
    }
    if (Symbol.iterator in source) return { kind: 'sync', items: source as unknown as Iterable<unknown> };
  }
  throw invalidArgument(
    `A source is an iterable of rows, Arrow data, a scan or the result of from.*. ${hintFor(source)}`,
  );
}

/** The rows that an array has now. A caller may empty or refill it while they are read in the background. */
export function copyOfArray(rows: readonly unknown[]): readonly unknown[] {
  // A hole is refused when it is reached, and copying a huge array of them would take minutes.
  return rows.length - 1 in rows || rows.length === 0 ? rows.slice() : rows;
}

/** For a source whose first item shows that it is a stream of bytes or text. */
export function byteStreamError(): LanceError {
  return invalidArgument(`The source yields bytes or text, not rows. ${BYTE_STREAM_HINT}`);
}

const BYTE_STREAM_HINT =
  'To read a file from a stream, use from.csv(stream), from.ndjson(stream) or from.file(stream).';

function hintFor(source: unknown): string {
  if (typeof source === 'string' || (isRecord(source) && 'href' in source && 'pathname' in source)) {
    return `For a file, use from.${readName(String(source)).format ?? 'file'}(path).`;
  }
  const bytes = bytesOf(source);
  if (bytes) {
    const start = Buffer.from(bytes.subarray(0, 6)).toString('latin1');
    const isArrowIpc = start === 'ARROW1' || start.startsWith('\xff\xff\xff\xff');
    return `For a file's bytes, use from.${isArrowIpc ? 'arrow' : start.startsWith('PAR1') ? 'parquet' : 'file'}(bytes).`;
  }
  if (ArrayBuffer.isView(source)) return 'For a typed array, use from.columns({ name: array }).';
  if (types.isPromise(source)) return 'This is a promise: await it first.';
  if (types.isMap(source)) return 'For the values of a Map, pass map.values().';
  if (typeof source === 'function') return 'This is a function: pass what it returns.';
  if (isRecord(source) && source.readableObjectMode === false) return BYTE_STREAM_HINT;
  if (isRecord(source) && typeof source.scan === 'function') return 'For a dataset, pass dataset.scan().';
  if (isStruct(source)) return 'For one row, pass [row]; for an object of columns, use from.columns(object).';
  return `Received ${show(source)}.`;
}

/** How far a write or an export has come. */
export interface Progress {
  /** Rows accepted. */
  readonly rows: number;
  /** Bytes written to files. */
  readonly bytes: number;
  /** From 0 to 1, where the size of the source is known. */
  readonly fraction?: number;
}
