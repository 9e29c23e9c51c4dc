// Schema evolution: merges the columns that a write brings with those that the dataset has.
import { LanceError, type Path, showPath } from '../errors.js';
import { suggest } from '../options.js';
import { type Phrase, method, option, phrase } from '../wording.js';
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

/** What a write does with a key or column that the dataset's schema lacks: fail, add it, or drop it. */
export type NewColumns = 'error' | 'add' | 'ignore';

/** The error for input of another type than its column. Its first way out is to convert the input, which SQL words as `CAST`. */
export class WrongColumnType extends LanceError {}

interface EvolutionPolicy {
  /** What messages call the incoming columns, such as `'the source'`. */
  readonly subject: string;
  readonly newColumns: NewColumns;
  /**
   * Whether values of the incoming type may go into a column of the existing type. Children are checked
   * separately.
   */
  readonly fits: (incoming: DataType, existing: DataType) => boolean;
  /** Whether the merged field is nullable, given whether the incoming and the existing field are. */
  readonly nullable: (incoming: boolean, existing: boolean) => boolean;
}

/**
 * The columns in which to store columnar input: `existing`, plus what `incoming` adds. The input's values are cast
 * to these types later, and each that the cast would change is refused. Throws `SCHEMA_MISMATCH` if a column does
 * not fit.
 *
 * `isProvisional` says that the same write inferred `existing`, so a column may still become nullable.
 */
export function evolveSchema(
  existing: readonly Field[],
  incoming: readonly Field[],
  newColumns: NewColumns,
  isProvisional: boolean,
): Field[] {
  const nullable = (inSource: boolean, inDataset: boolean): boolean =>
    inDataset || (isProvisional && inSource);
  return evolve(existing, incoming, { subject: 'the source', newColumns, fits: isCastable, nullable });
}

/**
 * The columns in which to store rows of a declared schema. Types must be the same; the dataset may
 * have more nullable columns, and a column is required if either side requires it.
 */
export function reconcileFields(
  existing: readonly Field[],
  declared: readonly Field[],
  newColumns: NewColumns,
): Field[] {
  const nullable = (inDeclared: boolean, inDataset: boolean): boolean => inDeclared && inDataset;
  return evolve(existing, declared, {
    subject: 'the declared schema',
    newColumns,
    fits: isSameKind,
    nullable,
  });
}

function evolve(existing: readonly Field[], incoming: readonly Field[], policy: EvolutionPolicy): Field[] {
  const fields = evolveFields(existing, incoming, [], policy);
  if (countFields(fields) > MAX_FIELDS) throw tooManyFields();
  return fields;
}

function evolveFields(
  existing: readonly Field[],
  incoming: readonly Field[],
  path: Path,
  policy: EvolutionPolicy,
): Field[] {
  const incomingByName = new Map(incoming.map((field) => [field.name, field]));
  const existingNames = new Set(existing.map((field) => field.name));
  const extra = incoming.filter((field) => !existingNames.has(field.name));
  if (extra[0] && policy.newColumns === 'error') {
    throw mismatch(
      [...path, extra[0].name],
      `is in ${policy.subject} but not in the dataset. ${suggest(extra[0].name, [...existingNames])}`,
      phrase`to add or drop new columns, set ${option('newColumns')} to 'add' or 'ignore'`,
    );
  }

  const fields = existing.map((field): Field => {
    const match = incomingByName.get(field.name);
    if (match) return { ...field, type: evolveType(field.type, match.type, [...path, field.name], policy) };
    if (field.type.nullable || policy.nullable(true, false))
      return { ...field, type: withNullable(field.type, true) };
    throw mismatch(
      [...path, field.name],
      `is required, but ${policy.subject} lacks it.`,
      'add it there',
      phrase`make it nullable with ${method('alterColumn')}`,
    );
  });
  if (policy.newColumns === 'ignore') return fields;
  return [...fields, ...extra.map((field) => ({ ...field, type: withNullable(field.type, true) }))];
}

function evolveType(existing: DataType, incoming: DataType, path: Path, policy: EvolutionPolicy): DataType {
  if (existing.kind === 'null') return withNullable(incoming, true);
  const nullable = policy.nullable(incoming.nullable === true, existing.nullable === true);
  if (incoming.kind === 'null') return withNullable(existing, nullable);
  if (!policy.fits(incoming, existing)) {
    const types = `is ${describeType(existing)} in the dataset, but ${describeType(incoming)} in ${policy.subject}`;
    const overwrite = option('mode', { value: 'overwrite', text: "mode 'overwrite'" });
    const change = isAlterable(existing, incoming)
      ? phrase`change the column's type with ${method('alterColumn')}`
      : phrase`replace the dataset with ${overwrite}`;
    throw new WrongColumnType('SCHEMA_MISMATCH', `Column ${showPath(path)} ${types}.`, {
      path,
      remedy: ['convert it', change],
    });
  }
  const children = evolveFields(childrenOf(existing), childrenOf(incoming), path, policy);
  return withNullable(withChildren(existing, children), nullable);
}

/** Whether two types are the same, apart from their nullability, layout and children. */
export function isSameKind(a: DataType, b: DataType): boolean {
  const parametersOf = (type: DataType): string => {
    if (type.kind === 'vector') return `${type.size}`;
    return childrenOf(type).length > 0 || type.kind === 'struct' ? '' : describeType(type);
  };
  return a.kind === b.kind && parametersOf(a) === parametersOf(b);
}

/** Whether two types are the same at every depth, apart from their nullability and layout. */
export function isSameType(a: DataType, b: DataType): boolean {
  const [some, others] = [childrenOf(a), childrenOf(b)];
  const isSame = ({ name, type }: Field, index: number): boolean =>
    name === others[index]!.name && isSameType(type, others[index]!.type);
  return isSameKind(a, b) && some.length === others.length && some.every(isSame);
}

/** Whether values of one type can be cast to another, if they fit. Children are checked separately. */
export function isCastable(incoming: DataType, existing: DataType): boolean {
  const isNumber = (type: DataType): boolean =>
    isInteger(type) || (isFloat(type) && type.kind !== 'bfloat16');
  const isExact = (type: DataType): boolean => isInteger(type) || type.kind === 'decimal';
  const isBytes = (type: DataType): boolean => type.kind === 'binary' || type.kind === 'fixedBinary';
  const isList = (type: DataType): boolean => type.kind === 'list' || type.kind === 'vector';
  if (incoming.kind === 'timestamp' && existing.kind === 'timestamp')
    return (incoming.zone === null) === (existing.zone === null);
  if (incoming.kind === 'string' && existing.kind === 'json') return true;
  if (isBytes(incoming) && existing.kind === 'blob') return true;
  return (
    incoming.kind === existing.kind ||
    [isNumber, isExact, isBytes, isList].some((is) => is(incoming) && is(existing))
  );
}

/** Whether a column's type can be changed in place, if its values fit. Children are checked separately. */
export function isAlterable(from: DataType, to: DataType): boolean {
  const areDigits = (text: DataType, number: DataType): boolean =>
    text.kind === 'string' && isInteger(number);
  return from.kind === 'null' || isCastable(from, to) || areDigits(from, to) || areDigits(to, from);
}

function mismatch(path: Path, problem: string, ...remedy: Phrase[]): LanceError {
  return new LanceError('SCHEMA_MISMATCH', `Column ${showPath(path)} ${problem}`, { path, remedy });
}
