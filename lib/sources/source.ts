import { types } from 'node:util';
import type { Batch } from '../binding/addon.js';
import { holdStream, streamsIn } from '../columns/blobs/inputs.js';
import { bytesOf, isStruct } from '../columns/values/kinds.js';
import { type LanceError, invalidArgument, show } from '../errors.js';
import { isRecord } from '../options.js';
import type { Schema } from '../schema/types.js';
import { type Phrase, type Term, method, phrase } from '../wording.js';
import { type ArrowBatch, type ArrowReader, type ArrowTable, isArrow, isArrowReader } from './arrow.js';
import { ColumnsSource } from './columns.js';
import { parseFileName } from './files/formats.js';
import type { FileBatchReader } from './files/reading.js';
import { FileSource } from './files/source.js';
import { withErrorKept } from '../async/stream.js';

/** One item of an iterable source: a row, an array of rows, or Arrow data. */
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

/** A source whose rows are made on native threads and never become JavaScript values, such as a scan. */
export abstract class NativeSource {
  /** Exists only for the type checker, so that no other object passes for a `NativeSource`. */
  declare protected readonly isNative: true;

  /** @internal The number of rows, if it is known without reading them. */
  abstract readonly knownRows: number | undefined;

  /**
   * @internal The files behind this source, if it passes their rows on unchanged. A write then reads them
   * directly.
   */
  get files(): FileBatchReader | undefined {
    return undefined;
  }

  /** @internal Starts reading, and calls `take` with the schema and the batches. */
  abstract readNative(signal: AbortSignal, take: BatchConsumer): Promise<void>;
}

/**
 * Consumes the batches of a {@link NativeSource}. The source owns them, and closes each when the next is asked
 * for.
 */
export type BatchConsumer = (schema: Schema, batches: AsyncIterable<Batch>) => Promise<void>;

/** A source, tagged with the way in which it must be read. */
export type SourceKind =
  | { readonly kind: 'array'; readonly items: readonly unknown[] }
  | { readonly kind: 'sync'; readonly items: Iterable<unknown> }
  | { readonly kind: 'async'; readonly items: AsyncIterable<unknown> }
  | { readonly kind: 'reader'; readonly reader: ArrowReader }
  | { readonly kind: 'columns'; readonly columns: ColumnsSource }
  | { readonly kind: 'files'; readonly files: FileBatchReader; readonly mayRestart: boolean }
  | { readonly kind: 'native'; readonly source: NativeSource };

/**
 * Finds out how to read `source`, without reading a row. An array or a Set is copied, so that the caller may reuse
 * it. Throws `INVALID_ARGUMENT` for a value that is no source, with advice on what was probably meant.
 */
export function classifySource(source: unknown): SourceKind {
  if (Array.isArray(source) || types.isSet(source)) {
    const items = Array.isArray(source) ? copyOfArray(source) : [...source];
    const isNested = Array.isArray(items[0]);
    for (const stream of streamsIn(items)) holdStream(stream);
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
  throw notASource(source);
}

/** A shallow copy of `rows`, because a caller may empty or refill its array while the write reads it. */
export function copyOfArray(rows: readonly unknown[]): readonly unknown[] {
  // An array that ends in a hole is not copied: it is refused at its first hole, and copying a huge sparse array
  // would take minutes.
  return rows.length - 1 in rows || rows.length === 0 ? rows.slice() : rows;
}

/** The error for a source whose first item shows that it is a stream of bytes or text. */
export function byteStreamError(): LanceError {
  return invalidArgument('The source yields bytes or text, not rows.', { remedy: BYTE_STREAM_REMEDY });
}

const fromCall = (name: string, argument: string): Term =>
  method(`from.${name}`, `from.${name}(${argument})`);

const BYTE_STREAM_REMEDY = phrase`to read a file from a stream, use ${fromCall('csv', 'stream')}, ${fromCall('ndjson', 'stream')} or ${fromCall('file', 'stream')}`;

function notASource(source: unknown): LanceError {
  const expected = phrase`A source is an iterable of rows, Arrow data, a scan or the result of ${method('from', 'from.*')}.`;
  const remedy = remedyFor(source);
  return remedy
    ? invalidArgument(expected, { remedy })
    : invalidArgument(phrase`${expected} Received ${show(source)}.`);
}

/** Advice for a value that is often mistaken for a source; `undefined` for any other value. */
function remedyFor(source: unknown): Phrase | undefined {
  if (typeof source === 'string' || (isRecord(source) && 'href' in source && 'pathname' in source)) {
    return phrase`for a file, use ${fromCall(parseFileName(String(source)).format ?? 'file', 'path')}`;
  }
  const bytes = bytesOf(source);
  if (bytes) {
    const start = Buffer.from(bytes.subarray(0, 6)).toString('latin1');
    const isArrowIpc = start === 'ARROW1' || start.startsWith('\xff\xff\xff\xff');
    const format = isArrowIpc ? 'arrow' : start.startsWith('PAR1') ? 'parquet' : 'file';
    return phrase`for a file's bytes, use ${fromCall(format, 'bytes')}`;
  }
  if (ArrayBuffer.isView(source))
    return phrase`for a typed array, use ${fromCall('columns', '{ name: array }')}`;
  if (types.isPromise(source)) return 'this is a promise: await it first';
  if (types.isMap(source)) return 'for the values of a Map, pass map.values()';
  if (typeof source === 'function') return 'this is a function: pass what it returns';
  if (isRecord(source) && source.readableObjectMode === false) return BYTE_STREAM_REMEDY;
  if (isRecord(source) && typeof source.scan === 'function')
    return phrase`for a dataset, pass ${method('scan', 'dataset.scan()')}`;
  if (isStruct(source))
    return phrase`for one row, pass [row]; for an object of columns, use ${fromCall('columns', 'object')}`;
  return undefined;
}

/** How far a write or an export has come. */
export interface Progress {
  /** The number of rows accepted so far, without bad rows that were skipped. */
  readonly rows: number;
  /** The number of bytes written to files so far. */
  readonly bytes: number;
  /** The share of the source that has been read, from 0 to 1. Absent if the size of the source is unknown. */
  readonly fraction?: number;
}
