import { inspect } from 'node:util';

/** What went wrong, sorted by what the caller should do about it. */
export type ErrorCode =
  | 'INVALID_ARGUMENT'
  | 'INVALID_VALUE'
  | 'SCHEMA_MISMATCH'
  | 'NOT_FOUND'
  | 'ALREADY_EXISTS'
  | 'CONFLICT'
  | 'COMMIT_UNKNOWN'
  | 'STORAGE'
  | 'CORRUPT'
  | 'UNSUPPORTED'
  | 'LIMIT_EXCEEDED'
  | 'CLOSED'
  | 'INTERNAL';

/** Column names and list indexes that lead to a value. */
export type Path = readonly (string | number)[];

/** Where an error happened, as far as that applies. */
export interface ErrorDetails {
  /** The row's number in the whole source, from 0. */
  readonly row?: number;
  readonly path?: Path;
  /** The value that was refused. */
  readonly value?: unknown;
  readonly file?: string;
  /** From 1. */
  readonly line?: number;
  /** In that line of a SQL statement, from 1. */
  readonly column?: number;
  /** In `writeParts`, the part within which `row` counts. */
  readonly part?: number;
  readonly cause?: unknown;
}

/**
 * The one error that lancewright throws. What your own source or callback throws comes back as it
 * was thrown.
 *
 * @example
 * try { await write(path, rows); } catch (error) {
 *   if (error instanceof LanceError && error.code === 'INVALID_VALUE') log(error.row, error.path);
 * }
 */
export class LanceError extends Error implements ErrorDetails {
  readonly code: ErrorCode;
  declare readonly row?: number;
  declare readonly path?: Path;
  declare readonly value?: unknown;
  declare readonly file?: string;
  declare readonly line?: number;
  declare readonly column?: number;
  declare readonly part?: number;

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    const { cause, ...place } = details;
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    Object.assign(this, place);
  }

  /** A value that JSON cannot hold, or that is large, is given as a short description. */
  toJSON(): ErrorDetails & { name: string; code: ErrorCode; message: string } {
    const { name, code, message, row, path, file, line, column, part, cause } = this;
    const summary = cause === undefined || cause instanceof LanceError ? cause : messageOf(cause);
    return {
      name,
      code,
      message,
      row,
      path,
      value: forJson(this.value),
      file,
      line,
      column,
      part,
      cause: summary,
    };
  }

  static {
    this.prototype.name = 'LanceError';
  }
}

const MAX_SHOWN = 80;
const MAX_JSON_VALUE = 1000;
const MAX_SHOWN_STEPS = 12;

/** A value as a message shows it: short, on one line, with control characters escaped. */
export function show(value: unknown): string {
  const text =
    typeof value === 'string'
      ? JSON.stringify(value.slice(0, MAX_SHOWN))
      : inspect(value, { depth: 1, maxArrayLength: 5, maxStringLength: 20, breakLength: Infinity });
  const escaped = text.replaceAll(/\p{Cc}/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return escaped.length > MAX_SHOWN ? `${escaped.slice(0, MAX_SHOWN).toWellFormed()}…` : escaped;
}

/** A path as it would be written in code: `items[2].qty`. */
export function showPath(path: Path): string {
  const steps = path.slice(0, MAX_SHOWN_STEPS).map((step, index) => {
    if (typeof step === 'number') return `[${step}]`;
    const isPlain = /^[\p{L}_$][\p{L}\p{N}_$]{0,79}$/u.test(step);
    if (index === 0) return isPlain ? step : show(step);
    return isPlain ? `.${step}` : `[${show(step)}]`;
  });
  return steps.join('') + (path.length > MAX_SHOWN_STEPS ? '…' : '');
}

/** The message of anything that was thrown. */
export function messageOf(error: unknown): string {
  const message = propertyOf(error, 'message');
  return typeof message === 'string' ? message : show(error);
}

/** Whether `error` has this code, be it ours, Node's or that of a caller's own store. */
export function hasCode(error: unknown, code: string): boolean {
  return propertyOf(error, 'code') === code;
}

export function invalidArgument(message: string, details?: ErrorDetails): LanceError {
  return new LanceError('INVALID_ARGUMENT', message, details);
}

export function corrupt(file: string, what: string, cause?: unknown): LanceError {
  return new LanceError('CORRUPT', `${file} is damaged: ${what}.`, { file, cause });
}

function propertyOf(error: unknown, name: string): unknown {
  return typeof error === 'object' && error !== null ? Reflect.get(error, name) : undefined;
}

function forJson(value: unknown): unknown {
  const isExact =
    value === undefined ||
    value === null ||
    typeof value === 'boolean' ||
    Number.isFinite(value) ||
    (typeof value === 'string' && value.length <= MAX_JSON_VALUE);
  return isExact ? value : show(value);
}
