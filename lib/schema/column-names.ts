// Checks the column names in a call against the type of its rows. Nothing here exists at run time.
// Only names that are spelt out are checked. A `string` passes, and is checked when the call runs.

/** The names of the columns of `Row`, or any string if its type names none. */
export type ColumnOf<Row> =
  | (keyof Row & string)
  | (Row extends unknown
      ? [keyof Row] extends [never]
        ? string
        : `${keyof Row & (string | number)}`
      : never);

/** The names that may stand where a call has `Name`: the columns of `Row`, and `Name` unless it is spelt out. */
export type KnownColumn<Row, Name extends string> = ColumnOf<Row> | DynamicName<Name>;

/** The paths that may stand where a call has `Path`: those into a column of `Row`, and `Path` unless it spells one out. */
export type KnownPath<Row, Path extends string | readonly string[]> =
  | ColumnOf<Row>
  | `${ColumnOf<Row>}.${string}`
  | readonly [ColumnOf<Row>, ...string[]]
  | ([SpeltColumn<Path>] extends [never] ? Path : never);

/** The column with which `Path` begins, if it is spelt out as a literal; else `never`. */
export type SpeltColumn<Path> = Path extends readonly [infer First, ...unknown[]]
  ? SpeltColumn<First>
  : Path extends string
    ? Exclude<Path, DynamicName<Path>>
    : never;

/** `Name` if it stands for any number of names, as `string` and template literal types do; else `never`. */
type DynamicName<Name extends string> = Name extends unknown
  ? {} extends Record<Name, true>
    ? Name
    : never
  : never;
