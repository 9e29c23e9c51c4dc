// Converts the values of `json` columns to and from text, without the silent losses of JSON.stringify and JSON.parse.
import { randomUUID } from 'node:crypto';
import { show } from '../../errors.js';
import { parseJson } from '../../json.js';
import { MAX_JSON_DEPTH, TOO_LARGE } from '../../schema/limits.js';
import { ValueRejection, pastLimit, withPathStep } from '../value-rejection.js';
import { isStruct, kindOf } from './kinds.js';

interface CheckState {
  /** The number of characters that the text may still take. */
  remaining: number;
  /** Whether `JSON.stringify` would write something other than the value. */
  needsOwnStringify: boolean;
}

/**
 * The JSON text of `value`, of at most about `maxLength` characters. Throws a {@link ValueRejection} where
 * `JSON.stringify` would silently change or drop something.
 */
export function jsonText(value: unknown, maxLength: number): string {
  return checkJson(value, maxLength).needsOwnStringify ? stringify(value) : JSON.stringify(value);
}

/** Throws a {@link ValueRejection} unless JSON of about `maxLength` characters can hold `value` unchanged. */
export function checkJson(value: unknown, maxLength: number): CheckState {
  const state = { remaining: maxLength, needsOwnStringify: false };
  check(value, 0, state);
  return state;
}

/** The value of JSON text, with bigints for the integers that a number would round. */
export function jsonValue(text: string): unknown {
  if (!/(?<![.\d])\d{16}/.test(text)) return parseJson(text);
  const mark = randomUUID();
  let isInString = false;
  const marked = text.replaceAll(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') isInString = !isInString;
    const isLarge = !isInString && /^-?\d{16,20}$/.test(token) && isLargeInteger(BigInt(token));
    return isLarge ? `"${mark}${token}"` : token;
  });
  return parseJson(marked, (_, value) =>
    typeof value === 'string' && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  );
}

export function loneSurrogate(text: string): ValueRejection {
  const problem = `${show(text)} has half of a surrogate pair, which UTF-8 cannot hold`;
  return new ValueRejection(text, problem, 'repair it with toWellFormed()');
}

function check(value: unknown, depth: number, state: CheckState): void {
  state.remaining -= typeof value === 'string' ? value.length + 3 : 8;
  if (state.remaining < 0) throw pastLimit(value, TOO_LARGE);
  if (value === null || value === undefined || typeof value === 'boolean') return;
  if (typeof value === 'string') {
    if (!value.isWellFormed()) throw loneSurrogate(value);
  } else if (Number.isFinite(value)) {
    state.needsOwnStringify ||= numberText(value as number) !== undefined;
  } else if (typeof value === 'bigint' && isLargeInteger(value)) {
    state.needsOwnStringify = true;
  } else if (Array.isArray(value) || isStruct(value)) {
    if (depth >= MAX_JSON_DEPTH)
      throw pastLimit(value, `is nested more than ${MAX_JSON_DEPTH} levels deep, or contains itself`);
    state.needsOwnStringify ||= 'toJSON' in value;
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      try {
        if (typeof key === 'string') check(key, depth, state);
        check(Reflect.get(value, key), depth + 1, state);
      } catch (thrown) {
        throw withPathStep(thrown, key);
      }
    }
  } else {
    throw new ValueRejection(
      value,
      `${show(value)} is ${kindOf(value)} that JSON cannot hold`,
      'convert it to a number or a string',
    );
  }
}

function stringify(value: unknown): string {
  if (Array.isArray(value)) return `[${Array.from(value, stringify).join(',')}]`;
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'number') return numberText(value) ?? String(value);
  if (typeof value !== 'object' || value === null) return JSON.stringify(value ?? null);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${entries.map(([key, item]) => `${JSON.stringify(key)}:${stringify(item)}`).join(',')}}`;
}

/** The JSON text for -0 or a number past 2^53, whose usual text would read back as an integer; else `undefined`. */
function numberText(value: number): string | undefined {
  if (Object.is(value, -0)) return '-0.0';
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : undefined;
}

/** Whether a `json` column can hold this integer exactly, but a JavaScript number cannot. */
export function isLargeInteger(value: bigint): boolean {
  return !Number.isSafeInteger(Number(value)) && value >= -(2n ** 63n) && value < 2n ** 64n;
}
