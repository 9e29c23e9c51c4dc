// A statement's text with its parameters, in whichever form the caller gave them.
import { invalidArgument, show } from '../errors.js';
import { aName, aString, checkValue, isRecord } from '../options.js';
import { caller, method, phrase } from '../wording.js';

/** The name of a table, a column or a schema, as a parameter. Make one with {@link identifier}. */
export class Identifier {
  /** @internal */
  constructor(
    /** The parts of the name, such as a schema and a table. */
    readonly parts: readonly string[],
  ) {}

  /** Exists only for the type checker, so that no other object passes for an `Identifier`. */
  declare protected readonly isIdentifier: true;
}

/** SQL text with its parameters. Make one with {@link sql}. */
export class Sql {
  /** @internal */
  constructor(
    /** The text before, between and after the values, so there is one more piece than there are values. */
    readonly pieces: readonly string[],
    /** The values of the parameters, in order. */
    readonly values: readonly unknown[],
  ) {}

  /** Exists only for the type checker, so that no other object passes for a `Sql`. */
  declare protected readonly isSql: true;
}

/** A statement's text, with placeholders such as `$1`, and the values for them. */
export interface BoundText {
  readonly text: string;
  readonly values: readonly unknown[];
}

/**
 * Passes the name of a table, a column or a schema as a parameter. The name matches exactly, and no character
 * in it has a meaning, so it may come from untrusted input. Throws `INVALID_ARGUMENT` for a part that is
 * empty or holds a NUL.
 *
 * @example
 * db.query`SELECT ${identifier(column)} FROM ${identifier('sales', table)}`;
 */
export function identifier(...parts: [string, ...string[]]): Identifier {
  for (const part of parts.length > 0 ? parts : [undefined])
    checkValue(phrase`${caller('identifier')}each part`, part, aName);
  if (parts.some((part) => part.includes('\0')))
    throw invalidArgument(phrase`${caller('identifier')}a name cannot hold a NUL.`);
  return new Identifier(parts);
}

/**
 * Tags a template as a statement or a piece of one, to pass with options or to put inside another. Its values
 * become parameters, never text. Throws `INVALID_ARGUMENT` if it is called as a plain function.
 *
 * @example
 * const late = sql`delay > ${minutes}`;
 * db.query(sql`SELECT * FROM flights WHERE ${late}`, { signal });
 */
export function sql(template: TemplateStringsArray, ...given: unknown[]): Sql {
  if (!isTemplate(template))
    throw invalidArgument(
      phrase`${method('sql')} is a tag for templates, as in sql\`SELECT 1\`; received ${show(template)}.`,
    );
  // An escape that JavaScript cannot read, such as the \1 of a regular expression, stays as it is.
  const textAt = (index: number): string => template[index] ?? template.raw[index]!;
  const [pieces, values] = [[textAt(0)], [] as unknown[]];
  for (const [index, value] of given.entries()) {
    const inner = value instanceof Sql ? value : new Sql(['', ''], [value]);
    pieces[pieces.length - 1] += inner.pieces[0]!;
    for (const [position, innerValue] of inner.values.entries()) {
      values.push(innerValue);
      pieces.push(inner.pieces[position + 1]!);
    }
    pieces[pieces.length - 1] += textAt(index + 1);
  }
  return new Sql(pieces, values);
}

/**
 * Reads the arguments of `execute`, `query` or `describe`. Gives the statement and its options, still
 * unchecked.
 */
export function bind(methodName: string, [first, ...rest]: readonly unknown[]): [BoundText, unknown] {
  if (isTemplate(first)) return [withPlaceholders(methodName, sql(first, ...rest)), undefined];
  if (first instanceof Sql) return [withPlaceholders(methodName, first), rest[0]];
  checkValue(phrase`${caller(methodName)}the statement`, first, aString);
  const [values = [], options] = isRecord(rest[0]) && rest.length === 1 ? [undefined, rest[0]] : rest;
  if (!Array.isArray(values) || rest.length > 2)
    throw invalidArgument(
      phrase`${caller(methodName)}parameters go in one array, as in ('… WHERE id = $1', [id]); received ${show(values)}.`,
    );
  return [{ text: first as string, values: [...values] }, options];
}

/**
 * Joins the pieces with the placeholders `$1`, `$2` and so on. A space keeps each from running into what
 * follows.
 */
function withPlaceholders(methodName: string, { pieces, values }: Sql): BoundText {
  const text = pieces.reduce(
    (before, piece, number) => `${before}$${number}${/^[\p{L}\p{N}_$]|^$/u.test(piece) ? ' ' : ''}${piece}`,
  );
  checkValue(phrase`${caller(methodName)}the statement`, text, aString);
  return { text, values };
}

function isTemplate(value: unknown): value is TemplateStringsArray {
  return Array.isArray(value) && 'raw' in value;
}
