// What a write's key asks of its columns and its rows.
import { ValueRejection } from '../columns/value-rejection.js';
import { invalidArgument } from '../errors.js';
import { type Field, withNullable } from '../schema/types.js';
import { primaryKeyOf, withPrimaryKey } from '../table/fields.js';
import type { Snapshot } from '../table/snapshot.js';
import { option, phrase } from '../wording.js';
import type { SchemaOptions } from './options.js';

/**
 * The names of the key's columns; empty if the write has no key. `base` is the version that the rows are
 * added to.
 */
export function keyOf({ mode, key }: SchemaOptions, base: Snapshot | undefined): string[] {
  if (key !== undefined && base && mode !== 'upsert' && mode !== 'replace')
    throw invalidArgument(
      phrase`${option('key')} is given, but the dataset exists and the write only appends.`,
      { remedy: [phrase`add ${option('mode', { value: 'upsert' })}`, phrase`leave ${option('key')} out`] },
    );
  if (key !== undefined || mode !== 'upsert') return [key ?? []].flat();
  const primary = primaryKeyOf(base?.fields ?? []).map(({ name }) => name);
  if (primary.length > 0) return primary;
  throw invalidArgument(
    phrase`An upsert needs ${option('key', { text: 'the option key' })}, unless the dataset has a primary key.`,
  );
}

/**
 * Makes the key's columns non-nullable, and with `isPrimary` marks them as the primary key. Gives the same
 * array if nothing changes.
 */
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
    'supply a value',
  );
}

/** The ways out for a row that lacks a column, when an upsert has no `onMatch`. */
export const CHOOSE_ON_MATCH = [
  phrase`keep such values with ${option('onMatch', { value: 'patch' })}`,
  phrase`erase them with ${option('onMatch', { value: 'replace' })}`,
];
