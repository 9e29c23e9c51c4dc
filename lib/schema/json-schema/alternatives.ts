// Expands references, unions and intersections, so that a schema becomes a flat list of the forms of its values.
// Keywords that only narrow a schema further, such as `not`, `if` and `pattern`, are ignored: a column that holds
// the wider set of values also holds the narrower.
import { type Path, show } from '../../errors.js';
import { isRecord } from '../../options.js';
import { unbounded, unconvertible } from './errors.js';
import { type Keywords, References } from './references.js';

/** One form that a value may have. */
export interface Alternative {
  /** The name of its type, such as `'integer'`; `'any'` if the schema gives none. */
  readonly type: string;
  /** The schemas that such a value meets all of. */
  readonly parts: readonly Keywords[];
  /** A reference that names nothing in the document, so that the form is not really known. */
  readonly unresolved?: string | undefined;
}

/** The most work for one document. References can make a short document expand exponentially. */
const MAX_STEPS = 1_000_000;
/** The most references, unions and intersections directly inside each other. */
const MAX_NESTING = 200;

const ANY: Alternative = { type: 'any', parts: [] };
const NULL: Alternative = { type: 'null', parts: [] };

/** Expands the schemas of one document, within one limit on the work. */
export class Expander {
  readonly #document: Keywords;
  #references: References | undefined;
  #steps = 0;

  constructor(document: Keywords) {
    this.#document = document;
  }

  /** The forms that a value of `schema` may have. It does not look inside objects and arrays. */
  alternativesOf(schema: unknown, path: Path, nesting = 0): Alternative[] {
    this.spend(1, path);
    if (typeof schema === 'boolean') return schema ? [ANY] : [];
    if (!isRecord(schema))
      throw unconvertible(
        path,
        `has ${show(schema)} where a schema, which is an object or a boolean, belongs`,
      );
    if (nesting > MAX_NESTING)
      throw unbounded(path, `refers to itself, or nests more than ${MAX_NESTING} references and unions`);

    const expand = (inner: unknown): Alternative[] => this.alternativesOf(inner, path, nesting + 1);
    const constraints = (listIn(schema, 'allOf', path) ?? []).map(expand);
    for (const keyword of ['anyOf', 'oneOf']) {
      const members = listIn(schema, keyword, path);
      if (members) constraints.push(members.flatMap(expand));
    }
    const values = schema.const === undefined ? listIn(schema, 'enum', path) : [schema.const];
    if (values) constraints.push(values.map(alternativeFor));
    const reference = schema.$ref ?? schema.$dynamicRef ?? schema.$recursiveRef;
    if (reference !== undefined) {
      const target = this.#resolve(schema);
      constraints.push(target === undefined ? [{ ...ANY, unresolved: show(reference) }] : expand(target));
    }

    const own = typesOf(schema, path).map((type): Alternative => ({ type, parts: [schema] }));
    const all = constraints.reduce((left, right) => this.#intersect(left, right, path), own);
    // OpenAPI 3.0 has this keyword in place of the type "null".
    return schema.nullable === true ? [...all, NULL] : all;
  }

  /** Counts work, and throws `LIMIT_EXCEEDED` once there has been too much. */
  spend(steps: number, path: Path): void {
    if ((this.#steps += steps) > MAX_STEPS) throw unbounded(path, 'is too large once it is expanded');
  }

  #resolve(schema: Keywords): unknown {
    if (typeof schema.$ref !== 'string') return undefined;
    return (this.#references ??= new References(this.#document)).resolve(schema.$ref, schema);
  }

  #intersect(left: readonly Alternative[], right: readonly Alternative[], path: Path): Alternative[] {
    return left.flatMap((a) =>
      right.flatMap((b) => {
        this.spend(a.parts.length + b.parts.length + 1, path);
        const type = commonType(a.type, b.type);
        return type
          ? { type, parts: [...a.parts, ...b.parts], unresolved: a.unresolved ?? b.unresolved }
          : [];
      }),
    );
  }
}

/** The value of a keyword that takes an array. Throws `INVALID_ARGUMENT` if it has another. */
export function listIn(schema: Keywords, keyword: string, path: Path): readonly unknown[] | undefined {
  const value = schema[keyword];
  if (value === undefined || Array.isArray(value)) return value;
  throw unconvertible(path, `has ${show(value)} for "${keyword}", which must be an array`);
}

function typesOf({ type = 'any' }: Keywords, path: Path): string[] {
  return [type].flat().map((name) => {
    if (typeof name !== 'string') throw unconvertible(path, `has ${show(name)} for the name of a type`);
    return name === 'undefined' ? 'null' : name;
  });
}

/** The form of one value of an `enum` or a `const`. */
function alternativeFor(value: unknown): Alternative {
  if (value === null) return NULL;
  if (Array.isArray(value)) return { type: 'array', parts: [] };
  const type = Number.isSafeInteger(value) ? 'integer' : typeof value;
  return { type, parts: [{ minimum: value, maximum: value }] };
}

/** The type of the values that have both types; `undefined` if there are none. */
function commonType(a: string, b: string): string | undefined {
  if (a === b || b === 'any') return a;
  if (a === 'any') return b;
  return [a, b].every((type) => type === 'integer' || type === 'number') ? 'integer' : undefined;
}
