// What passes between a coordinator and the threads or processes that run its parts. All of it is JSON.
import { deserialize, serialize } from 'node:v8';
import { types } from 'node:util';
import { LanceError, show } from '../errors.js';

/** What every part of one run is given. */
export interface Task {
  readonly id: string;
  /** The URL of the job's module. */
  readonly job: string;
  /** The URL of the module that gives the workers their storage options. */
  readonly setup: string | undefined;
  /** The `WriteTask` of `writeParts`. It is absent for `mapParts`, whose job gives a JSON value. */
  readonly write?: unknown;
  /** The `FillTask` of `fillColumns`, whose job is given batches of rows. */
  readonly fill?: unknown;
}

/** One part of a run, as its worker is given it. */
export interface Assignment {
  readonly task: Task;
  readonly index: number;
  /** The part's JSON. */
  readonly part: string;
}

/**
 * What a part reports while it runs. `number` counts its bad rows, so that those which a retry reports again
 * are ignored.
 */
export type PartEvent =
  | { readonly kind: 'progress'; readonly rows: number; readonly bytes: number }
  /** The JSON that describes a file of a fill's values. */
  | { readonly kind: 'values'; readonly values: string }
  | { readonly kind: 'badRow'; readonly number: number; readonly error: string; readonly row: string };

/** The JSON of a part's result, or what it threw. */
export type PartOutcome = { readonly value: string } | { readonly error: string };

interface SerializedError {
  readonly isError: true;
  readonly name: string;
  readonly message: string;
  readonly stack: string | undefined;
  readonly own: [string, string][];
}

const MAX_CAUSES = 8;
const CLASSES = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

/**
 * Serialises any value as text. An error keeps its name, stack, cause and properties. What cannot be cloned
 * is replaced by a description.
 */
export function toWire(value: unknown, depth = 0): string {
  try {
    if (!types.isNativeError(value) || depth > MAX_CAUSES) return serialize([value]).toString('base64');
    const { name, message, stack } = value;
    const keys = [...new Set([...Object.keys(value), ...['cause', 'wording'].filter((key) => key in value)])];
    const own = keys.map((key): [string, string] => [key, toWire(Reflect.get(value, key), depth + 1)]);
    return serialize({ isError: true, name, message, stack, own } satisfies SerializedError).toString(
      'base64',
    );
  } catch {
    return toWire(show(value));
  }
}

export function fromWire(text: string): unknown {
  const sent = deserialize(Buffer.from(text, 'base64')) as SerializedError | [unknown];
  if (Array.isArray(sent)) return sent[0];
  const { name, message, stack, own } = sent;
  const Class = CLASSES.find((candidate) => candidate.name === name) ?? Error;
  const error = name === 'LanceError' ? new LanceError('INTERNAL', message) : new Class(message);
  for (const [key, value] of [
    ...own.map(([key, inner]) => [key, fromWire(inner)] as const),
    ['name', name],
    ['stack', stack],
  ] as const)
    Object.defineProperty(error, key, {
      value,
      writable: true,
      configurable: true,
      enumerable: !['name', 'stack', 'cause', 'wording'].includes(key),
    });
  return error;
}
