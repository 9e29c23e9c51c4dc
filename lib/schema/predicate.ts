// The conditions that `where` options take, as plain data, and the functions that make them.
import type { SpeltColumn } from './column-names.js';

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

/**
 * A predicate whose type records the columns that it spells out, so that {@link Where} can check them. Any such
 * predicate can be assigned to any other, as in `where = and(where, more)`.
 */
export type PredicateOn<Column extends string> = Predicate & {
  /** The columns, for the compiler alone. The property is never set. No column has the empty name, which all share. */
  readonly '~columns'?: { readonly [Name in Column | '']?: Exclude<Name, ''> | undefined } | undefined;
};

/** A predicate that spells out no columns but these. One of the plain type `Predicate` is checked only when it runs. */
export type Where<Column extends string = string> = Predicate & {
  /** The columns that may be named, for the compiler alone. The property is never set. */
  readonly '~columns'?: Readonly<Record<string, Column | undefined>> | undefined;
};

/** The columns that the type of a predicate records. */
type ColumnsIn<Operand> = Operand extends { readonly '~columns'?: (infer Columns) | undefined }
  ? SpeltColumn<Exclude<keyof Columns, ''>>
  : never;

/** Matches the rows whose `column` equals `value`. */
export function eq<const Column extends ColumnPath>(
  column: Column,
  value: Literal,
): PredicateOn<SpeltColumn<Column>> {
  return { op: 'eq', column, value };
}

/** Matches the rows whose `column` is not null and differs from `value`. */
export function ne<const Column extends ColumnPath>(
  column: Column,
  value: Literal,
): PredicateOn<SpeltColumn<Column>> {
  return { op: 'ne', column, value };
}

/** Matches the rows whose `column` is less than `value`. */
export function lt<const Column extends ColumnPath>(
  column: Column,
  value: Literal,
): PredicateOn<SpeltColumn<Column>> {
  return { op: 'lt', column, value };
}

/** Matches the rows whose `column` is at most `value`. */
export function lte<const Column extends ColumnPath>(
  column: Column,
  value: Literal,
): PredicateOn<SpeltColumn<Column>> {
  return { op: 'lte', column, value };
}

/** Matches the rows whose `column` is greater than `value`. */
export function gt<const Column extends ColumnPath>(
  column: Column,
  value: Literal,
): PredicateOn<SpeltColumn<Column>> {
  return { op: 'gt', column, value };
}

/**
 * Matches the rows whose `column` is at least `value`.
 *
 * @example
 * events.scan({ where: and(gte('at', since), eq(['user', 'country'], 'DE')) });
 */
export function gte<const Column extends ColumnPath>(
  column: Column,
  value: Literal,
): PredicateOn<SpeltColumn<Column>> {
  return { op: 'gte', column, value };
}

/** Matches the rows whose `column` equals one of `values`. A predicate may list up to ten million values. */
export function inList<const Column extends ColumnPath>(
  column: Column,
  values: readonly Literal[],
): PredicateOn<SpeltColumn<Column>> {
  return { op: 'inList', column, values };
}

/** Matches the rows in which `column`, or a struct that contains it, is null. */
export function isNull<const Column extends ColumnPath>(column: Column): PredicateOn<SpeltColumn<Column>> {
  return { op: 'isNull', column };
}

/** Matches the rows that meet all of `operands`. Without operands it matches every row. */
export function and<Operands extends readonly Predicate[]>(
  ...operands: Operands
): PredicateOn<ColumnsIn<Operands[number]>> {
  return { op: 'and', operands };
}

/** Matches the rows that meet any of `operands`. Without operands it matches no row. */
export function or<Operands extends readonly Predicate[]>(
  ...operands: Operands
): PredicateOn<ColumnsIn<Operands[number]>> {
  return { op: 'or', operands };
}

/** Matches the rows for which `operand` is false. As in SQL, a row for which `operand` is null does not match. */
export function not<Operand extends Predicate>(operand: Operand): PredicateOn<ColumnsIn<Operand>> {
  return { op: 'not', operand };
}
