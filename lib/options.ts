import { types } from 'node:util';
import { distance } from 'fastest-levenshtein';
import { LanceError, invalidArgument, show } from './errors.js';

/** What one option takes. */
export interface Rule {
  readonly expected: string;
  readonly accepts: (value: unknown) => boolean;
  /** A wrong value is not shown. */
  readonly isSecret?: boolean;
}

/** A rule for every option of `Options`. */
export type Rules<Options> = { readonly [Name in keyof Required<Options>]: Rule };

const MAX_LISTED = 20;

/** Refuses unknown options and wrong values. `undefined` stands for a missing option. */
export function checkOptions<Options>(
  caller: string,
  options: Options | undefined,
  rules: Rules<Options>,
): Partial<Options> {
  if (options === undefined) return {};
  if (!isRecord(options)) {
    throw invalidArgument(`${caller}: expected an object of options, received ${show(options)}.`);
  }
  const known: Readonly<Record<string, Rule>> = rules;
  for (const [name, value] of Object.entries(options)) {
    const rule = Object.hasOwn(known, name) ? known[name] : undefined;
    if (!rule) {
      throw invalidArgument(`${caller}: unknown option ${show(name)}. ${suggest(name, Object.keys(known))}`);
    }
    if (value !== undefined) checkValue(`${caller}: ${name}`, value, rule);
  }
  return { ...options };
}

/** {@link checkOptions}, which also refuses an object that lacks one of `names`. */
export function checkRequired<Options>(
  caller: string,
  given: Options,
  rules: Rules<Options>,
  names: (keyof Options & string)[],
): Options {
  const checked = checkOptions(caller, given, rules);
  for (const name of names) checkValue(`${caller}: ${name}`, checked[name], rules[name]);
  return checked as Options;
}

export function checkValue(what: string, value: unknown, rule: Rule): void {
  if (rule.accepts(value)) return;
  throw invalidArgument(
    `${what} must be ${rule.expected}, received ${rule.isSecret ? `a ${typeof value}` : show(value)}.`,
  );
}

/** A sentence that names the nearest of `known`, or lists them if none is near. */
export function suggest(name: string, known: readonly string[]): string {
  const wanted = name.slice(0, 100).toLowerCase();
  const scored = known.map((candidate) => {
    const other = candidate.toLowerCase();
    const overlaps =
      Math.min(wanted.length, other.length) > 3 && (other.includes(wanted) || wanted.includes(other));
    return { candidate, score: Math.min(distance(wanted, other), overlaps ? 2 : Infinity) };
  });
  const nearest = scored.toSorted((a, b) => a.score - b.score)[0];
  if (!nearest) return 'There are none.';
  if (nearest.score <= Math.max(2, wanted.length / 3)) return `Did you mean ${show(nearest.candidate)}?`;
  const more = known.length > MAX_LISTED ? ', …' : '';
  return `The known ones are ${known.slice(0, MAX_LISTED).map(show).join(', ')}${more}.`;
}

export function isRecord(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export const aBoolean: Rule = { expected: 'true or false', accepts: (v) => typeof v === 'boolean' };
export const aFunction: Rule = { expected: 'a function', accepts: (v) => typeof v === 'function' };
export const anObject: Rule = { expected: 'an object', accepts: isRecord };

export const aString: Rule = {
  expected: 'a string',
  accepts: (value) => typeof value === 'string' && value.isWellFormed(),
};

export function areStrings(value: unknown): value is string[] {
  return Array.isArray(value) && value.every(aString.accepts);
}

export function areDistinctStrings(value: unknown): value is string[] {
  return areStrings(value) && new Set(value).size === value.length;
}

export const aName: Rule = {
  expected: 'a string that is not empty',
  accepts: (name) => name !== '' && aString.accepts(name),
};

export const aDate: Rule = {
  expected: 'a valid Date',
  accepts: (value) => types.isDate(value) && !Number.isNaN(value.getTime()),
};

export const aSignal: Rule = {
  expected: 'an AbortSignal',
  accepts: (value) => isRecord(value) && typeof value.throwIfAborted === 'function',
};

export function aWholeNumber(min: number, max = Number.MAX_SAFE_INTEGER): Rule {
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  return {
    expected: `a whole number ${range}`,
    accepts: (value) => typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max,
  };
}

/** A whole number, or `Infinity` for no limit. */
export function aLimit(min: number): Rule {
  const { expected, accepts } = aWholeNumber(min);
  return { expected, accepts: (value) => value === Infinity || accepts(value) };
}

export function oneOf(...values: readonly string[]): Rule {
  const quoted = values.map((value) => `'${value}'`);
  return {
    expected: [quoted.slice(0, -1).join(', '), quoted.at(-1)].filter(Boolean).join(' or '),
    accepts: (value) => values.includes(value as string),
  };
}

/** The bytes of `500000`, `100MB` or `1GiB`. */
export function parseSize(text: string): number | undefined {
  const [, number, unit = '', binary] =
    /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?$/.exec(text.toLowerCase()) ?? [];
  const power = ['', 'k', 'm', 'g', 't'].indexOf(unit);
  return number ? Math.round(Number(number) * (binary ? 1024 : 1000) ** power) : undefined;
}

/** Refuses a part that is not of this kind, or is of a later format. */
export function checkFormat(
  part: unknown,
  kind: string,
  what: string,
  format: number,
): asserts part is Readonly<Record<string, unknown>> {
  if (!isRecord(part) || part.kind !== kind || typeof part.format !== 'number')
    throw invalidArgument(
      `Expected ${what}, received ${show(part)}.${typeof part === 'string' ? ' Parse its JSON first.' : ''}`,
    );
  if (part.format > format) {
    const message = `This is ${what} of format ${part.format}, from a later lancewright. Use the same version on every machine.`;
    throw new LanceError('UNSUPPORTED', message);
  }
}
