import { show } from '../../errors.js';
import { MAX_JSON_DEPTH, TOO_LARGE } from '../../schema/limits.js';
import { Refusal, pastLimit, within } from '../refusal.js';
import { isStruct, kindOf } from './kinds.js';

interface Walk {
  /** Characters that the text may still take. */
  room: number;
  /** Whether `JSON.stringify` would write something other than the value. */
  isUnusual: boolean;
}

/**
 * The JSON text of `value`, of at most about `room` characters. Throws a refusal where
 * `JSON.stringify` would silently change or drop something.
 */
export function jsonText(value: unknown, room: number): string {
  const walk = { room, isUnusual: false };
  check(value, 0, walk);
  return walk.isUnusual ? stringify(value) : JSON.stringify(value);
}

export function loneSurrogate(text: string): Refusal {
  const problem = `${show(text)} has half of a surrogate pair, which UTF-8 cannot hold`;
  return new Refusal(text, problem, 'Repair it with toWellFormed()');
}

function check(value: unknown, depth: number, walk: Walk): void {
  walk.room -= typeof value === 'string' ? value.length + 3 : 8;
  if (walk.room < 0) throw pastLimit(value, TOO_LARGE);
  if (value === null || value === undefined || typeof value === 'boolean') return;
  if (typeof value === 'string') {
    if (!value.isWellFormed()) throw loneSurrogate(value);
  } else if (Number.isFinite(value)) {
    walk.isUnusual ||= Object.is(value, -0);
  } else if (Array.isArray(value) || isStruct(value)) {
    if (depth >= MAX_JSON_DEPTH)
      throw pastLimit(value, `is nested more than ${MAX_JSON_DEPTH} levels deep, or contains itself`);
    walk.isUnusual ||= 'toJSON' in value;
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      try {
        if (typeof key === 'string') check(key, depth, walk);
        check(Reflect.get(value, key), depth + 1, walk);
      } catch (thrown) {
        throw within(thrown, key);
      }
    }
  } else {
    throw new Refusal(
      value,
      `${show(value)} is ${kindOf(value)} that JSON cannot hold`,
      'Convert it to a string',
    );
  }
}

function stringify(value: unknown): string {
  if (Array.isArray(value)) return `[${Array.from(value, stringify).join(',')}]`;
  if (typeof value !== 'object' || value === null)
    return Object.is(value, -0) ? '-0.0' : JSON.stringify(value ?? null);
  const entries = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${entries.map(([key, item]) => `${JSON.stringify(key)}:${stringify(item)}`).join(',')}}`;
}
