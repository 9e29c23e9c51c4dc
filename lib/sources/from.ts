import { ColumnsSource, type ColumnValues } from './columns.js';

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
});
