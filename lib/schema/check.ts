// Validates types and schemas. They are plain data, so they may come from anywhere, and not only from `t`.
import { LanceError, type Path, invalidArgument, show, showPath } from '../errors.js';
import {
  type Rule,
  aBoolean,
  aString,
  aWholeNumber,
  checkValue,
  isRecord,
  oneOf,
  suggest,
} from '../options.js';
import { method, phrase } from '../wording.js';
import { MAX_DEPTH, MAX_FIELDS, MAX_ROW_BYTES, problemWithName, tooDeep, tooManyFields } from './limits.js';
import { type DataType, type Field, type Schema, childrenOf, contains, describeType } from './types.js';

const aUnit = oneOf('s', 'ms', 'us', 'ns');
const aSize = aWholeNumber(1, MAX_ROW_BYTES / 8);
const checkedLater: Rule = { expected: 'a type', accepts: () => true };

const aZone: Rule = {
  expected: "null or a zone such as 'UTC', 'Europe/Paris' or '+05:30'",
  accepts: (zone) => zone === null || zone === 'UTC' || (typeof zone === 'string' && isZone(zone)),
};

const SIMPLE_KINDS =
  'null bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 bfloat16 string binary blob date json';

/** The rules for the parameters of each kind of type. */
const PARAMETERS = new Map<string, Readonly<Record<string, Rule>>>([
  ...SIMPLE_KINDS.split(' ').map((kind) => [kind, {}] as const),
  ['decimal', { precision: aWholeNumber(1, 76), scale: aWholeNumber(-76, 76) }],
  ['fixedBinary', { size: aSize }],
  ['timestamp', { unit: aUnit, zone: aZone }],
  ['time', { unit: aUnit }],
  ['duration', { unit: aUnit }],
  ['vector', { size: aSize, item: checkedLater }],
  ['list', { item: checkedLater }],
  ['map', { key: checkedLater, value: checkedLater }],
  ['struct', { fields: { expected: 'an array', accepts: Array.isArray } }],
]);

const NOT_IN_VECTORS = new Set(['null', 'string', 'binary', 'json', 'list', 'map']);

/** The `INVALID_ARGUMENT` error for a name that Lance forbids. SQL recognises the class, and advises `AS`. */
export class InvalidColumnName extends LanceError {
  constructor(reason: string, path: Path) {
    super('INVALID_ARGUMENT', `A column must be renamed: ${reason}.`, { path });
  }
}

/** Throws `INVALID_ARGUMENT` unless Lance can store `type`, and `LIMIT_EXCEEDED` if it is too deep or too wide. */
export function checkType(type: unknown, path: Path = []): asserts type is DataType {
  checkNested(type, path, path.length, { fields: 0 });
}

/** Like {@link checkType}, for all columns of a schema. It also checks their names and the metadata. */
export function checkSchema(schema: unknown): asserts schema is Schema {
  if (!isRecord(schema) || !Array.isArray(schema.fields)) {
    throw invalidArgument(
      phrase`Expected a schema made by ${method('t.schema', 't.schema({ ... })')} or apache-arrow, received ${show(schema)}.`,
    );
  }
  if (schema.fields.length === 0) throw invalidArgument('A schema needs at least one column.');
  checkMetadata(schema.metadata, 'The schema');
  checkNested({ kind: 'struct', fields: schema.fields }, [], 0, { fields: 0 });
  for (const { name } of schema.fields as Field[]) checkName(name, [], true);
}

/** Throws {@link InvalidColumnName} if Lance forbids this name for a column, or for a field inside `parent`. */
export function checkName(name: string, parent: Path, isTopLevel: boolean): void {
  const problem = problemWithName(name, isTopLevel);
  if (problem) throw new InvalidColumnName(problem, [...parent, name]);
}

/** Checks a type and, recursively, its children. `seen` counts the fields of the whole schema. */
function checkNested(value: unknown, path: Path, depth: number, seen: { fields: number }): void {
  const where = path.length > 0 ? `The type of ${showPath(path)}` : 'The type';
  if (depth > MAX_DEPTH) throw tooDeep(path);
  if (!isRecord(value) || typeof value.kind !== 'string') {
    const example = method('t.int32', 't.int32()');
    const received =
      typeof value === 'function' ? phrase`a function: call it, as in ${example}` : show(value);
    throw invalidArgument(
      phrase`${where} must be made by ${method('t')}, such as ${example}; received ${received}.`,
      { path },
    );
  }
  const parameters = PARAMETERS.get(value.kind);
  if (!parameters) {
    throw invalidArgument(
      `${where} has the unknown kind ${show(value.kind)}. ${suggest(value.kind, [...PARAMETERS.keys()])}`,
      { path },
    );
  }
  for (const [name, rule] of Object.entries(parameters))
    checkValue(`${where}: ${value.kind}'s ${name}`, value[name], rule);
  checkValue(`${where}: nullable`, value.nullable ?? false, aBoolean);

  const type = value as unknown as DataType;
  const names = new Set<string>();
  for (const child of childrenOf(type)) {
    checkValue(`${where}: a field's name`, isRecord(child) ? child.name : child, aString);
    if (names.has(child.name))
      throw invalidArgument(`Two columns are named ${showPath([...path, child.name])}.`, { path });
    names.add(child.name);
    if (type.kind !== 'vector' && ++seen.fields > MAX_FIELDS) throw tooManyFields();
    checkMetadata(child.metadata, where);
    checkNested(child.type, [...path, child.name], depth + (type.kind === 'map' ? 2 : 1), seen);
  }
  const problem = problemWithType(type);
  if (problem)
    throw invalidArgument(`${where}, ${describeType(type)}, cannot be stored: ${problem}.`, { path });
}

function problemWithType(type: DataType): string | undefined {
  if (type.kind === 'decimal' && type.scale > type.precision) return 'its scale exceeds its precision';
  if (type.kind === 'map' && type.key.nullable && type.key.kind !== 'null') return 'keys cannot be null';
  if (type.kind === 'vector' && NOT_IN_VECTORS.has(type.item.kind))
    return 'its items must have one size; use a list';
  if ((type.kind === 'map' || type.kind === 'vector') && contains(type, 'blob'))
    return 'it cannot hold blobs; use a list';
  const hasBfloat16Child =
    type.kind !== 'vector' && childrenOf(type).some((child) => child.type.kind === 'bfloat16');
  return hasBfloat16Child ? "bfloat16 can only be a vector's item" : undefined;
}

function checkMetadata(metadata: unknown, where: string): void {
  if (metadata === undefined || (isRecord(metadata) && Object.values(metadata).every(aString.accepts)))
    return;
  throw invalidArgument(`${where} has metadata that is not an object of strings: ${show(metadata)}.`);
}

export function isZone(zone: string): boolean {
  if (/^[+-]\d\d(:?\d\d)?$/.test(zone)) return true;
  try {
    return Boolean(new Intl.DateTimeFormat('en', { timeZone: zone }));
  } catch {
    return false;
  }
}
