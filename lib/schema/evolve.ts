import { LanceError, type Path, showPath } from '../errors.js';
import { suggest } from '../options.js';
import { MAX_FIELDS, countFields, tooManyFields } from './limits.js';
import {
  type DataType,
  type Field,
  childrenOf,
  describeType,
  isFloat,
  isInteger,
  withChildren,
  withNullable,
} from './types.js';

/** What to do with a key or column that the schema lacks. */
export type NewColumns = 'error' | 'add' | 'ignore';

interface Policy {
  /** What messages call the side that must fit. */
  readonly subject: string;
  readonly newColumns: NewColumns;
  readonly fits: (given: DataType, held: DataType) => boolean;
  readonly nullable: (given: boolean, held: boolean) => boolean;
}

/**
 * The columns in which to store columnar input: `held`, with what `given` adds. The input's values
 * are cast to these types, and those that do not survive are refused one by one.
 *
 * With `isProvisional`, the same write inferred `held`, so a column may still become nullable.
 */
export function evolveSchema(
  held: readonly Field[],
  given: readonly Field[],
  newColumns: NewColumns,
  isProvisional: boolean,
): Field[] {
  const nullable = (isGiven: boolean, isHeld: boolean): boolean => isHeld || (isProvisional && isGiven);
  return evolve(held, given, { subject: 'the source', newColumns, fits: isCastable, nullable });
}

/**
 * The columns in which to store rows of a declared schema. Types must be the same; the dataset may
 * have more nullable columns, and a column is required if either side requires it.
 */
export function reconcileFields(
  held: readonly Field[],
  declared: readonly Field[],
  newColumns: NewColumns,
): Field[] {
  const nullable = (isDeclared: boolean, isHeld: boolean): boolean => isDeclared && isHeld;
  return evolve(held, declared, { subject: 'the declared schema', newColumns, fits: isSameKind, nullable });
}

function evolve(held: readonly Field[], given: readonly Field[], policy: Policy): Field[] {
  const fields = evolveFields(held, given, [], policy);
  if (countFields(fields) > MAX_FIELDS) throw tooManyFields();
  return fields;
}

function evolveFields(held: readonly Field[], given: readonly Field[], path: Path, policy: Policy): Field[] {
  const unmatched = new Map(given.map((field) => [field.name, field]));
  const heldNames = new Set(held.map((field) => field.name));
  const extra = given.filter((field) => !heldNames.has(field.name));
  if (extra[0] && policy.newColumns === 'error') {
    const hint = `${suggest(extra[0].name, [...heldNames])} To add or drop new columns, set newColumns to 'add' or 'ignore'.`;
    throw mismatch([...path, extra[0].name], `is in ${policy.subject} but not in the dataset. ${hint}`);
  }

  const fields = held.map((field): Field => {
    const match = unmatched.get(field.name);
    if (match) return { ...field, type: evolveType(field.type, match.type, [...path, field.name], policy) };
    if (field.type.nullable || policy.nullable(true, false))
      return { ...field, type: withNullable(field.type, true) };
    throw mismatch([...path, field.name], `is required, but ${policy.subject} lacks it. Add it there.`);
  });
  if (policy.newColumns === 'ignore') return fields;
  return [...fields, ...extra.map((field) => ({ ...field, type: withNullable(field.type, true) }))];
}

function evolveType(held: DataType, given: DataType, path: Path, policy: Policy): DataType {
  if (held.kind === 'null') return withNullable(given, true);
  const nullable = policy.nullable(given.nullable === true, held.nullable === true);
  if (given.kind === 'null') return withNullable(held, nullable);
  if (!policy.fits(given, held)) {
    const types = `is ${describeType(held)} in the dataset, but ${describeType(given)} in ${policy.subject}`;
    throw mismatch(path, `${types}. Convert it, or replace the dataset with mode 'overwrite'.`);
  }
  const children = evolveFields(childrenOf(held), childrenOf(given), path, policy);
  return withNullable(withChildren(held, children), nullable);
}

/** Whether two types are the same, apart from their nullability, layout and children. */
export function isSameKind(a: DataType, b: DataType): boolean {
  const bare = (type: DataType): string => {
    if (type.kind === 'vector') return `${type.size}`;
    return childrenOf(type).length > 0 || type.kind === 'struct' ? '' : describeType(type);
  };
  return a.kind === b.kind && bare(a) === bare(b);
}

function isCastable(given: DataType, held: DataType): boolean {
  const isNumber = (type: DataType): boolean =>
    isInteger(type) || (isFloat(type) && type.kind !== 'bfloat16');
  const isExact = (type: DataType): boolean => isInteger(type) || type.kind === 'decimal';
  const isBytes = (type: DataType): boolean => type.kind === 'binary' || type.kind === 'fixedBinary';
  const isList = (type: DataType): boolean => type.kind === 'list' || type.kind === 'vector';
  if (given.kind === 'timestamp' && held.kind === 'timestamp')
    return (given.zone === null) === (held.zone === null);
  if (given.kind === 'string' && held.kind === 'json') return true;
  return given.kind === held.kind || [isNumber, isExact, isBytes, isList].some((is) => is(given) && is(held));
}

function mismatch(path: Path, problem: string): LanceError {
  return new LanceError('SCHEMA_MISMATCH', `Column ${showPath(path)} ${problem}`, { path });
}
