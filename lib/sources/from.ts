import { ColumnsSource, type ColumnValues } from './columns.js';
import type { FileInput } from './files/inputs.js';
import {
  type AnyFileOptions,
  type CsvOptions,
  type FileOptions,
  type JsonOptions,
  type TextOptions,
  anyFileRules,
  csvRules,
  fileRules,
  jsonRules,
  textRules,
} from './files/options.js';
import { FileSource } from './files/source.js';

/** Sources that are neither rows nor Arrow. */
export const from = Object.freeze({
  /**
   * Rows given column by column. A typed array keeps its type; `{ data, shape: [rows, size] }` is a
   * column of vectors.
   *
   * @example
   * from.columns({ id: Int32Array.of(1, 2), name: ['a', 'b'], vec: { data: floats, shape: [2, 384] } });
   */
  columns: (columns: Readonly<Record<string, ColumnValues | ArrayLike<unknown>>>): ColumnsSource =>
    new ColumnsSource(columns),

  /**
   * Delimited text. Its encoding, delimiter, header and types are detected.
   *
   * @example
   * await write('sales.lance', from.csv('exports/*.csv.gz', { dateFormat: 'DD/MM/YYYY' }));
   */
  csv: (input: FileInput, options?: CsvOptions): FileSource =>
    new FileSource('csv', input, options, csvRules),

  /** One JSON object to a line. */
  ndjson: (input: FileInput, options?: TextOptions): FileSource =>
    new FileSource('ndjson', input, options, textRules),

  /**
   * An array of JSON objects, of any size. It may lie inside an object.
   *
   * @example
   * from.json('response.json', { at: 'data.items' });
   */
  json: (input: FileInput, options?: JsonOptions): FileSource =>
    new FileSource('json', input, options, jsonRules),

  /** Parquet files. */
  parquet: (input: FileInput, options?: FileOptions): FileSource =>
    new FileSource('parquet', input, options, fileRules),

  /** Avro container files. */
  avro: (input: FileInput, options?: FileOptions): FileSource =>
    new FileSource('avro', input, options, fileRules),

  /** Arrow IPC files, which are also called Feather, and IPC streams. */
  arrow: (input: FileInput, options?: FileOptions): FileSource =>
    new FileSource('arrow', input, options, fileRules),

  /** Files of any of these formats, which their content or their name tells. */
  file: (input: FileInput, options?: AnyFileOptions): FileSource =>
    new FileSource(undefined, input, options, anyFileRules),
});
