import type { StorageOptions } from '../storage/options.js';
import { ColumnsSource, type ColumnValues } from './columns.js';
import { type BlobFile, blobFiles } from './files/blobs.js';
import type { FileInput } from './files/inputs.js';
import {
  type AnyFileOptions,
  type CsvOptions,
  type FileOptions,
  type JsonOptions,
  type TextOptions,
  type WorkbookOptions,
  anyFileRules,
  csvRules,
  fileRules,
  jsonRules,
  textRules,
  workbookRules,
} from './files/options.js';
import { FileSource } from './files/source.js';

/**
 * Makes sources from files and from columns. Each function throws `INVALID_ARGUMENT` for a wrong input or option.
 * Files are not touched until the source is used, so `NOT_FOUND` and errors in their content come from the write.
 */
export const from = Object.freeze({
  /**
   * Makes a source of rows that are given column by column. A typed array keeps its type, and `{ data, shape:
   * [rows, size] }` is a column of vectors. Throws `INVALID_ARGUMENT` unless all columns are equally long.
   *
   * @example
   * from.columns({ id: Int32Array.of(1, 2), name: ['a', 'b'], vec: { data: floats, shape: [2, 384] } });
   */
  columns: (columns: Readonly<Record<string, ColumnValues | ArrayLike<unknown>>>): ColumnsSource =>
    new ColumnsSource(columns),

  /**
   * Makes a source of CSV or other delimited text. By default the encoding, delimiter, header and types are
   * detected. Throws `INVALID_ARGUMENT` for a wrong input or option.
   *
   * @example
   * await write('sales.lance', from.csv('exports/*.csv.gz', { dateFormat: 'DD/MM/YYYY' }));
   */
  csv: (input: FileInput, options?: CsvOptions): FileSource =>
    new FileSource('csv', input, options, csvRules),

  /**
   * Makes a source of files with one JSON object on each line. The types are detected. Throws `INVALID_ARGUMENT`
   * for a wrong input or option.
   */
  ndjson: (input: FileInput, options?: TextOptions): FileSource =>
    new FileSource('ndjson', input, options, textRules),

  /**
   * Makes a source of files that hold a JSON array of objects, of any size. The array may lie inside an object.
   * Throws `INVALID_ARGUMENT` for a wrong input or option.
   *
   * @example
   * from.json('response.json', { at: 'data.items' });
   */
  json: (input: FileInput, options?: JsonOptions): FileSource =>
    new FileSource('json', input, options, jsonRules),

  /** Makes a source of Parquet files. Throws `INVALID_ARGUMENT` for a wrong input or option. */
  parquet: (input: FileInput, options?: FileOptions): FileSource =>
    new FileSource('parquet', input, options, fileRules),

  /** Makes a source of Avro container files. Throws `INVALID_ARGUMENT` for a wrong input or option. */
  avro: (input: FileInput, options?: FileOptions): FileSource =>
    new FileSource('avro', input, options, fileRules),

  /**
   * Makes a source of Arrow IPC files, which are also called Feather, or of IPC streams. Throws `INVALID_ARGUMENT`
   * for a wrong input or option.
   */
  arrow: (input: FileInput, options?: FileOptions): FileSource =>
    new FileSource('arrow', input, options, fileRules),

  /**
   * Makes a source of Excel workbooks (`.xlsx` or `.xlsm`), one sheet of each. By default the sheet, the header and
   * the types are detected. Throws `INVALID_ARGUMENT` for a wrong input or option.
   *
   * @example
   * from.xlsx('budget.xlsx', { sheet: 'March' });
   */
  xlsx: (input: FileInput, options?: WorkbookOptions): FileSource =>
    new FileSource('xlsx', input, options, workbookRules),

  /**
   * Makes a source of CSV, NDJSON, JSON, Parquet, Avro, Arrow or Excel files. By default each file's format is detected
   * from its content or its name. Throws `INVALID_ARGUMENT` for a wrong input or option.
   */
  file: (input: FileInput, options?: AnyFileOptions): FileSource =>
    new FileSource(undefined, input, options, anyFileRules),

  /**
   * Makes a source with a row for each file: its `path`, `size`, `modified` time, and `content` as a blob. It takes a
   * path, a folder, a glob, a URL or a list of those, and leaves out hidden files. Iterate over it to add columns.
   *
   * @example
   * await write('media.lance', from.blobs('clips/*.wav'));
   */
  blobs: (
    input: string | URL | readonly (string | URL)[],
    options?: StorageOptions,
  ): AsyncIterable<BlobFile> => blobFiles(input, options),
});
