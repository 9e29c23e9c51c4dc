// A statement's text with its parameters, in whichever form the caller gave them.
import { invalidArgument, show } from '../errors.js';
import { aName, aString, checkValue, isRecord } from '../options.js';

/** The name of a table, a column or a schema, as a parameter. Make one with {@link identifier}. */
export class Identifier {
  /** @internal */
  constructor(readonly parts: readonly string[]) {}

  // Keeps other objects from passing for one in the type checker.
  declare protected readonly isIdentifier: true;
}

/** Text with parameters. Make one with {@link sql}. */
export class Sql {
  /** @internal */
  constructor(
    /** One more than there are values. */
    readonly pieces: readonly string[],
    readonly values: readonly unknown[],
  ) {}

  declare protected readonly isSql: true;
}

export interface BoundText {
  readonly text: string;
  readonly values: readonly unknown[];
}

/**
 * A name that may come from anywhere. It matches exactly, and no character in it has a meaning.
 *
 * @example
 * db.query`SELECT ${identifier(column)} FROM ${identifier('sales', table)}`;
 */
export function identifier(...parts: [string, ...string[]]): Identifier {
  for (const part of parts.length > 0 ? parts : [undefined]) checkValue('identifier: each part', part, aName);
  if (parts.some((part) => part.includes('\0')))
    throw invalidArgument('identifier: a name cannot hold a NUL.');
  return new Identifier(parts);
}

/**
 * A statement or a piece of one, to pass with options or to put inside another.
 *
 * @example
 * const late = sql`delay > ${minutes}`;
 * db.query(sql`SELECT * FROM flights WHERE ${late}`, { signal });
 */
export function sql(template: TemplateStringsArray, ...given: unknown[]): Sql {
  if (!isTemplate(template))
    throw invalidArgument(`sql is a tag for templates, as in sql\`SELECT 1\`; received ${show(template)}.`);
  // An escape that JavaScript cannot read, such as the \1 of a regular expression, stays as it is.
  const textAt = (index: number): string => template[index] ?? template.raw[index]!;
  const [pieces, values] = [[textAt(0)], [] as unknown[]];
  for (const [index, value] of given.entries()) {
    const inner = value instanceof Sql ? value : new Sql(['', ''], [value]);
    pieces[pieces.length - 1] += inner.pieces[0]!;
    for (const [place, each] of inner.values.entries()) {
      values.push(each);
      pieces.push(inner.pieces[place + 1]!);
    }
    pieces[pieces.length - 1] += textAt(index + 1);
  }
  return new Sql(pieces, values);
}

/** Reads the arguments of `query` and its like. Also gives their options, unchecked. */
export function bind(caller: string, [first, ...rest]: readonly unknown[]): [BoundText, unknown] {
  if (isTemplate(first)) return [numbered(caller, sql(first, ...rest)), undefined];
  if (first instanceof Sql) return [numbered(caller, first), rest[0]];
  checkValue(`${caller}: the statement`, first, aString);
  const [values = [], options] = isRecord(rest[0]) && rest.length === 1 ? [undefined, rest[0]] : rest;
  if (!Array.isArray(values) || rest.length > 2)
    throw invalidArgument(
      `${caller}: parameters go in one array, as in ('… WHERE id = $1', [id]); received ${show(values)}.`,
    );
  return [{ text: first as string, values: [...values] }, options];
}

function numbered(caller: string, { pieces, values }: Sql): BoundText {
  const text = pieces.reduce(
    (before, piece, number) => `${before}$${number}${/^[\p{L}\p{N}_$]|^$/u.test(piece) ? ' ' : ''}${piece}`,
  );
  checkValue(`${caller}: the statement`, text, aString);
  return { text, values };
}

function isTemplate(value: unknown): value is TemplateStringsArray {
  return Array.isArray(value) && 'raw' in value;
}
