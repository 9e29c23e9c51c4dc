// Converts a JSON Schema document to a schema: objects to columns, structs and maps, and arrays to lists and vectors.
import { type Path, invalidArgument, show } from '../../errors.js';
import { isRecord, suggest } from '../../options.js';
import { option, phrase } from '../../wording.js';
import { checkSchema, checkType } from '../check.js';
import { MAX_DEPTH, MAX_FIELDS, tooDeep, tooManyFields } from '../limits.js';
import { type DataType, type Field, type Schema, isFloat, isInteger, withNullable } from '../types.js';
import { type Alternative, Expander, listIn } from './alternatives.js';
import { unbounded, unconvertible } from './errors.js';
import type { Keywords } from './references.js';
import { scalarTypeOf } from './scalars.js';

/** A key of an object, with the schema of its values. */
interface Property {
  readonly name: string;
  readonly schema: Keywords;
  readonly isRequired: boolean;
}

/** The keywords by which a schema of an object or array can lead back to itself. */
const CONTENT_KEYWORDS = ['properties', 'additionalProperties', 'patternProperties', 'items', 'prefixItems'];

/** The schema whose rows are the objects that `document` describes. `types` overrides the types of some columns. */
export function convertJsonSchema(document: Keywords, types: ReadonlyMap<string, DataType>): Schema {
  const schema = { fields: new Converter(document).columns(types) };
  checkSchema(schema);
  return schema;
}

class Converter {
  readonly #document: Keywords;
  readonly #expander: Expander;
  /** The schemas of the objects and arrays around the value that is being converted. */
  readonly #enclosing = new Set<Keywords>();
  #fields = 0;

  constructor(document: Keywords) {
    this.#document = document;
    this.#expander = new Expander(document);
  }

  columns(types: ReadonlyMap<string, DataType>): Field[] {
    const [row, ...others] = nonNull(this.#expander.alternativesOf(this.#document, []), []);
    const isObject = others.length === 0 && (row?.type === 'object' || row?.type === 'any');
    const properties = isObject ? this.#propertiesOf(row.parts, []) : [];
    if (properties.length === 0)
      throw unconvertible([], 'must describe one object with "properties", which become the columns');
    const names = properties.map(({ name }) => name);
    const unknown = [...types.keys()].find((name) => !names.includes(name));
    if (unknown !== undefined) {
      const problem = `the JSON Schema has no property ${show(unknown)}. ${suggest(unknown, names)}`;
      throw invalidArgument(phrase`${option('types')}: ${problem}`, { path: [unknown] });
    }
    return this.#inside(row!.parts, [], () =>
      properties.map((property) =>
        types.has(property.name)
          ? this.#overridden(property, types.get(property.name))
          : this.#fieldOf(property, []),
      ),
    );
  }

  #overridden({ name, schema, isRequired }: Property, type: unknown): Field {
    checkType(type, [name]);
    const isNullable =
      type.nullable || !isRequired || allowsNull(this.#expander.alternativesOf(schema, [name]));
    return { name, type: withNullable(type, isNullable) };
  }

  #fieldOf({ name, schema, isRequired }: Property, parent: Path): Field {
    if (++this.#fields > MAX_FIELDS) throw tooManyFields();
    const type = this.#typeOf(schema, [...parent, name]);
    return { name, type: isRequired ? type : withNullable(type, true) };
  }

  #typeOf(schema: unknown, path: Path): DataType {
    if (path.length > MAX_DEPTH) throw tooDeep(path);
    const all = this.#expander.alternativesOf(schema, path);
    return withNullable(this.#nonNullTypeOf(nonNull(all, path), path), allowsNull(all));
  }

  #nonNullTypeOf(alternatives: readonly Alternative[], path: Path): DataType {
    const only = alternatives.length === 1 ? alternatives[0] : undefined;
    if (only?.type === 'object')
      return this.#inside(only.parts, path, () => this.#objectType(only.parts, path));
    if (only?.type === 'array')
      return this.#inside(only.parts, path, () => this.#arrayType(only.parts, path));
    return scalarTypeOf(alternatives, path);
  }

  /** Converts the contents of an object or array. Throws `LIMIT_EXCEEDED` if it is inside itself. */
  #inside<T>(parts: readonly Keywords[], path: Path, convert: () => T): T {
    const containers = parts.filter((part) =>
      CONTENT_KEYWORDS.some((keyword) => typeof part[keyword] === 'object'),
    );
    if (containers.some((part) => this.#enclosing.has(part)))
      throw unbounded(path, 'is recursive, and a column has a fixed depth');
    for (const part of containers) this.#enclosing.add(part);
    const converted = convert();
    for (const part of containers) this.#enclosing.delete(part);
    return converted;
  }

  /** A struct if the schema names all keys, a map if it names none but gives their values a type, and else `json`. */
  #objectType(parts: readonly Keywords[], path: Path): DataType {
    const hasProperties = parts.some((part) => entriesIn(part, 'properties', path).length > 0);
    const others = parts.flatMap((part) => otherValuesOf(part, path));
    if (hasProperties && others.length === 0) {
      const fields = this.#propertiesOf(parts, path).map((property) => this.#fieldOf(property, path));
      return { kind: 'struct', fields };
    }
    if (hasProperties || others.length === 0) return { kind: 'json' };
    const value = this.#typeOf({ anyOf: others }, [...path, 'value']);
    return value.kind === 'json' ? { kind: 'json' } : { kind: 'map', key: { kind: 'string' }, value };
  }

  #arrayType(parts: readonly Keywords[], path: Path): DataType {
    const arrays = parts.map((part) => arrayOf(part, path));
    const item = this.#typeOf({ allOf: arrays.map(({ items }) => ({ anyOf: items })) }, [...path, 'item']);
    const size = arrays.reduce((most, { minItems }) => Math.max(most, minItems), 0);
    const isFixed = size > 0 && arrays.some(({ maxItems }) => maxItems === size);
    const holdsNumbers = !item.nullable && (isFloat(item) || isInteger(item));
    return isFixed && holdsNumbers ? { kind: 'vector', size, item } : { kind: 'list', item };
  }

  /** The keys that any of `parts` names. One that is required, but not described, may have any value. */
  #propertiesOf(parts: readonly Keywords[], path: Path): Property[] {
    const described = parts.flatMap((part) => entriesIn(part, 'properties', path));
    const required = parts.flatMap((part) => listIn(part, 'required', path) ?? []).map(String);
    this.#expander.spend(described.length + required.length, path);
    const schemas = new Map(
      [...described.map(([name]) => name), ...required].map((name) => [name, [] as unknown[]]),
    );
    for (const [name, schema] of described) schemas.get(name)!.push(schema);
    const isRequired = new Set(required);
    return [...schemas].map(([name, allOf]) => ({
      name,
      schema: { allOf },
      isRequired: isRequired.has(name),
    }));
  }
}

function allowsNull(alternatives: readonly Alternative[]): boolean {
  return alternatives.some(({ type }) => type === 'null' || type === 'any');
}

/** The alternatives other than null. Throws `INVALID_ARGUMENT` if one has a reference that names nothing. */
function nonNull(alternatives: readonly Alternative[], path: Path): Alternative[] {
  const reference = alternatives.find(({ unresolved }) => unresolved)?.unresolved;
  if (reference)
    throw unconvertible(path, `refers to ${reference}, which is not one schema of this document`);
  return alternatives.filter(({ type }) => type !== 'null');
}

function entriesIn(schema: Keywords, keyword: string, path: Path): [string, unknown][] {
  const value = schema[keyword] ?? {};
  if (isRecord(value)) return Object.entries(value);
  throw unconvertible(path, `has ${show(value)} for "${keyword}", which must be an object`);
}

/**
 * The schemas of the values of keys that an object does not name. An object that says nothing of such keys is taken
 * to have none, as TypeBox means it. A write refuses one that appears after all.
 */
function otherValuesOf(object: Keywords, path: Path): unknown[] {
  const patterned = entriesIn(object, 'patternProperties', path).map(([, schema]) => schema);
  return [...patterned, object.additionalProperties ?? object.unevaluatedProperties].filter(Boolean);
}

/** The schemas that an array's items may have, and the bounds of its length. Before 2020, a tuple was an array in `items`. */
function arrayOf(array: Keywords, path: Path): { items: unknown[]; minItems: number; maxItems: number } {
  const [leading, rest = true] = Array.isArray(array.items)
    ? [array.items as unknown[], array.additionalItems]
    : [listIn(array, 'prefixItems', path) ?? [], array.items];
  const minItems = typeof array.minItems === 'number' ? array.minItems : 0;
  const stated = typeof array.maxItems === 'number' ? array.maxItems : Infinity;
  const maxItems = rest === false ? Math.min(stated, leading.length) : stated;
  return { items: maxItems > leading.length ? [...leading, rest] : [...leading], minItems, maxItems };
}
