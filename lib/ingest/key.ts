// What a write's key asks of its columns and its rows.
import { ValueRejection } from '../columns/value-rejection.js';
import { LanceError, invalidArgument, showPath } from '../errors.js';
import { type Field, withNullable } from '../schema/types.js';
import { primaryKeyOf, withPrimaryKey } from '../table/fields.js';
import type { Snapshot } from '../table/snapshot.js';
import type { SchemaOptions } from './options.js';

/** The names of a write's key; none if it has no key. `base` is the version that its rows join. */
export function keyOf({ mode, key }: SchemaOptions, base: Snapshot | undefined): string[] {
  if (key !== undefined && base && mode !== 'upsert')
    throw invalidArgument(
      "key is given, but the dataset exists and the write only appends. Add mode: 'upsert', or leave key out.",
    );
  if (key !== undefined || mode !== 'upsert') return [key ?? []].flat();
  const primary = primaryKeyOf(base?.fields ?? []).map(({ name }) => name);
  if (primary.length > 0) return primary;
  throw invalidArgument('An upsert needs the option key, unless the dataset has a primary key.');
}

/** `columns` with the key's required, and with `isPrimary` marked so. The same array if they are. */
export function withKeyRequired(
  columns: readonly Field[],
  key: readonly string[],
  isPrimary: boolean,
): readonly Field[] {
  if (key.length === 0) return columns;
  const changed = columns.map((given) => {
    const index = key.indexOf(given.name);
    const column = isPrimary ? withPrimaryKey(given, index) : given;
    const { type } = column;
    return index >= 0 && type.nullable && type.kind !== 'null'
      ? { ...column, type: withNullable(type, false) }
      : column;
  });
  return changed.every((column, index) => column === columns[index]) ? columns : changed;
}

export function nullKey(value: unknown): ValueRejection {
  return new ValueRejection(
    value,
    `it is part of the key, but the value is ${value === null ? 'null' : 'missing'}`,
    'Supply a value',
  );
}

/** An upsert replaces whole rows, so a source without a column would erase that column's values. */
export function lacksColumn(name: string): LanceError {
  return new LanceError(
    'SCHEMA_MISMATCH',
    `Column ${showPath([name])} is in the dataset, but nowhere in the source. An upsert replaces whole rows: add the column, as null if its values are to go.`,
    { path: [name] },
  );
}
