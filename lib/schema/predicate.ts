// The conditions that `where` options take, as plain data, and the functions that make them.

/** A column's name, or the names that lead to a field inside structs. */
export type ColumnPath = string | readonly string[];

/** A value to compare with, in any form that its column takes. */
export type Literal = null | boolean | number | bigint | string | Date | Uint8Array;

/**
 * A condition on rows, as plain data. Null is treated as in SQL: comparing with it is neither true
 * nor false, so only {@link isNull} finds it.
 */
export type Predicate =
  | {
      readonly op: 'eq' | 'ne' | 'lt' | 'lte' | 'gt' | 'gte';
      readonly column: ColumnPath;
      readonly value: Literal;
    }
  | { readonly op: 'inList'; readonly column: ColumnPath; readonly values: readonly Literal[] }
  | { readonly op: 'isNull'; readonly column: ColumnPath }
  | { readonly op: 'and' | 'or'; readonly operands: readonly Predicate[] }
  | { readonly op: 'not'; readonly operand: Predicate };

/** Matches the rows whose `column` equals `value`. */
export function eq(column: ColumnPath, value: Literal): Predicate {
  return { op: 'eq', column, value };
}

/** Matches the rows whose `column` is not null and differs from `value`. */
export function ne(column: ColumnPath, value: Literal): Predicate {
  return { op: 'ne', column, value };
}

/** Matches the rows whose `column` is less than `value`. */
export function lt(column: ColumnPath, value: Literal): Predicate {
  return { op: 'lt', column, value };
}

/** Matches the rows whose `column` is at most `value`. */
export function lte(column: ColumnPath, value: Literal): Predicate {
  return { op: 'lte', column, value };
}

/** Matches the rows whose `column` is greater than `value`. */
export function gt(column: ColumnPath, value: Literal): Predicate {
  return { op: 'gt', column, value };
}

/**
 * Matches the rows whose `column` is at least `value`.
 *
 * @example
 * events.scan({ where: and(gte('at', since), eq(['user', 'country'], 'DE')) });
 */
export function gte(column: ColumnPath, value: Literal): Predicate {
  return { op: 'gte', column, value };
}

/** Matches the rows whose `column` equals one of `values`. A predicate may list up to ten million values. */
export function inList(column: ColumnPath, values: readonly Literal[]): Predicate {
  return { op: 'inList', column, values };
}

/** Matches the rows in which `column`, or a struct that contains it, is null. */
export function isNull(column: ColumnPath): Predicate {
  return { op: 'isNull', column };
}

/** Matches the rows that meet all of `operands`. Without operands it matches every row. */
export function and(...operands: readonly Predicate[]): Predicate {
  return { op: 'and', operands };
}

/** Matches the rows that meet any of `operands`. Without operands it matches no row. */
export function or(...operands: readonly Predicate[]): Predicate {
  return { op: 'or', operands };
}

/** Matches the rows for which `operand` is false. As in SQL, a row for which `operand` is null does not match. */
export function not(operand: Predicate): Predicate {
  return { op: 'not', operand };
}
