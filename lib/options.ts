// Checks the options and arguments of public functions against rules, so that all their errors have one shape.
import { types } from 'node:util';
import { distance } from 'fastest-levenshtein';
import { LanceError, invalidArgument, show } from './errors.js';
import { type Phrase, caller, option, phrase } from './wording.js';

/** The values that one option or argument accepts. */
export interface Rule {
  /** Describes the accepted values. It completes "… must be", as in `'a whole number'`. */
  readonly expected: string;
  readonly accepts: (value: unknown) => boolean;
  /** Whether the value may hold credentials. An error then shows only the type of a wrong value. */
  readonly isSecret?: boolean;
}

/** A rule for every option of `Options`. */
export type Rules<Options> = { readonly [Name in keyof Required<Options>]: Rule };

const MAX_LISTED = 20;

/**
 * Gives a shallow copy of `options`. Throws `INVALID_ARGUMENT` for an unknown option or a wrong value, with the
 * option's name in the error's `option`. A value of `undefined` counts as a missing option, and is left out.
 */
export function checkOptions<Options>(
  callerName: string,
  options: Options | undefined,
  rules: Rules<Options>,
): Partial<Options> {
  if (options === undefined) return {};
  if (!isRecord(options)) {
    throw invalidArgument(
      phrase`${caller(callerName)}expected an object of options, received ${show(options)}.`,
    );
  }
  const known: Readonly<Record<string, Rule>> = rules;
  for (const [name, value] of Object.entries(options)) {
    const rule = Object.hasOwn(known, name) ? known[name] : undefined;
    if (!rule) {
      const unknown = option(name, { text: show(name) });
      throw invalidArgument(
        phrase`${caller(callerName)}unknown option ${unknown}. ${suggest(name, Object.keys(known))}`,
        { option: name },
      );
    }
    if (value !== undefined) checkOption(callerName, name, value, rule);
  }
  const entries = Object.entries(options).filter(([, value]) => value !== undefined);
  return Object.fromEntries(entries) as Partial<Options>;
}

/** Like {@link checkOptions}, but also refuses an object that lacks one of the options in `names`. */
export function checkRequired<Options>(
  callerName: string,
  given: Options,
  rules: Rules<Options>,
  names: (keyof Options & string)[],
): Options {
  const checked = checkOptions(callerName, given, rules);
  for (const name of names) checkOption(callerName, name, checked[name], rules[name]);
  return checked as Options;
}

/** Throws `INVALID_ARGUMENT` unless `rule` accepts the value of the option `name` of the function `callerName`. */
export function checkOption(callerName: string, name: string, value: unknown, rule: Rule): void {
  if (!rule.accepts(value)) throw wrongValue(phrase`${caller(callerName)}${option(name)}`, value, rule);
}

/** Throws `INVALID_ARGUMENT` unless `rule` accepts `value`. The message starts with `subject`. */
export function checkValue(subject: Phrase, value: unknown, rule: Rule): void {
  if (!rule.accepts(value)) throw wrongValue(subject, value, rule);
}

function wrongValue(subject: Phrase, value: unknown, { expected, isSecret }: Rule): LanceError {
  const received = isSecret ? `a ${typeof value}` : show(value);
  return invalidArgument(phrase`${subject} must be ${expected}, received ${received}.`);
}

/** A sentence for a misspelt `name`: it proposes the nearest of `known`, or lists them if none is near. */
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

/** The rule for a whole number of at least `min`, or `Infinity` for no limit. */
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

/** Parses a size such as `500000`, `100MB` or `1GiB` into bytes. Gives `undefined` for any other text. */
export function parseSize(text: string): number | undefined {
  const [, number, unit = '', binary] =
    /^(\d+(?:\.\d+)?) ?(?:([kmgt])(i)?)?b?$/.exec(text.toLowerCase()) ?? [];
  const power = ['', 'k', 'm', 'g', 't'].indexOf(unit);
  return number ? Math.round(Number(number) * (binary ? 1024 : 1000) ** power) : undefined;
}

/**
 * Checks the header of JSON that was passed between machines, such as a shard. Throws `INVALID_ARGUMENT` unless
 * its `kind` is this one, and `UNSUPPORTED` if its `format` is later than this one. `what` names it in messages.
 */
export function checkFormat(
  part: unknown,
  kind: string,
  what: string,
  format: number,
): asserts part is Readonly<Record<string, unknown>> {
  if (!isRecord(part) || part.kind !== kind || typeof part.format !== 'number')
    throw invalidArgument(`Expected ${what}, received ${show(part)}.`, {
      remedy: typeof part === 'string' ? 'parse its JSON first' : [],
    });
  if (part.format > format) {
    throw new LanceError(
      'UNSUPPORTED',
      `This is ${what} of format ${part.format}, from a later lancewright.`,
      { remedy: 'use the same version on every machine' },
    );
  }
}
