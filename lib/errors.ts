import { inspect } from 'node:util';
import { type Phrase, type Vocabulary, termsOf, textOf, translate } from './wording.js';

/** The kind of a `LanceError`. The kinds are sorted by what the caller should do next. */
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

/** The column name, then the field names and list indexes, that lead to a value inside a row. */
export type Path = readonly (string | number)[];

/** Where an error happened. Each field is present only where it applies. */
export interface ErrorDetails {
  /** The number of the row in the whole source, from 0. */
  readonly row?: number;
  /** The column name, then the field names and list indexes, that lead to the value at fault. */
  readonly path?: Path;
  /** The value that was refused. */
  readonly value?: unknown;
  /** The path or URL of the file at fault. */
  readonly file?: string;
  /** The line of a text file or a SQL statement, from 1. */
  readonly line?: number;
  /** The position within `line` of a SQL statement, from 1. */
  readonly column?: number;
  /** The number of the part of a parallel job that failed. `row` then counts within that part. */
  readonly part?: number;
  /** The error that led to this error, such as that of a store. */
  readonly cause?: unknown;
}

/** The details of a new error, with its remedy and option. */
export interface ErrorInit extends ErrorDetails {
  /**
   * The ways out, the likeliest first. Each is a clause in lower case without a full stop, and they are joined by
   * "or". Give a way out that needs its own term an element of its own, so that a front end can leave it out.
   */
  readonly remedy?: Phrase | readonly Phrase[];
  /** The name of the option at fault. Default: the first option that the problem or the remedy has a term for. */
  readonly option?: string;
}

/** @internal An error's problem and ways out with their terms still marked, so that a front end can respell them. */
export interface Wording {
  readonly problem: Phrase;
  readonly remedy: readonly Phrase[];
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
  /** What kind of failure it is. Branch on this, and never on the message. */
  readonly code: ErrorCode;
  /** What is wrong, in whole sentences. `message` is `problem` followed by `remedy`. */
  readonly problem: string;
  /** What to do about the problem, as a sentence. Absent if there is no advice to give. */
  declare readonly remedy?: string;
  /** The name of the option that was wrong or unknown, or that would solve the problem. */
  declare readonly option?: string;
  /** @internal */
  declare readonly wording: Wording;
  /** The number of the row in the whole source, from 0. */
  declare readonly row?: number;
  /** The column name, then the field names and list indexes, that lead to the value at fault. */
  declare readonly path?: Path;
  /** The value that was refused. */
  declare readonly value?: unknown;
  /** The path or URL of the file at fault. */
  declare readonly file?: string;
  /** The line of a text file or a SQL statement, from 1. */
  declare readonly line?: number;
  /** The position within `line` of a SQL statement, from 1. */
  declare readonly column?: number;
  /** The number of the part of a parallel job that failed. `row` then counts within that part. */
  declare readonly part?: number;

  /** Makes an error whose message is `problem`, for a store of your own to throw. */
  constructor(code: ErrorCode, problem: string, details?: ErrorDetails);
  /** @internal `problem` is one or more whole sentences. */
  constructor(code: ErrorCode, problem: Phrase, init?: ErrorInit);
  constructor(code: ErrorCode, problem: Phrase, init: ErrorInit = {}) {
    const { cause, remedy: given = [], option: named, ...details } = init;
    const wording = { problem, remedy: [given].flat() };
    const advice = spellRemedy(wording.remedy);
    const remedy = advice && `${advice}.`;
    super(
      remedy ? `${textOf(problem)} ${remedy}` : textOf(problem),
      cause === undefined ? undefined : { cause },
    );
    const option = named ?? optionsIn([problem, ...wording.remedy])[0];
    this.code = code;
    this.problem = textOf(problem);
    Object.assign(this, remedy && { remedy }, option && { option }, details);
    Object.defineProperty(this, 'wording', { value: wording, configurable: true });
  }

  /**
   * Gives the error's fields for `JSON.stringify`. A `value` that is large, or that JSON cannot hold, becomes a
   * short description, and a `cause` that is no `LanceError` becomes its message.
   */
  toJSON(): ErrorDetails & Pick<LanceError, 'name' | 'code' | 'message' | 'problem' | 'remedy' | 'option'> {
    const { name, code, message, problem, remedy, option, row, path, file, line, column, part, cause } = this;
    const summary = cause === undefined || cause instanceof LanceError ? cause : messageOf(cause);
    return {
      name,
      code,
      message,
      problem,
      remedy,
      option,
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

/** Whether `error.code` is `code`. The error may be a `LanceError`, one of Node's, or one from a caller's store. */
export function hasCode(error: unknown, code: string): boolean {
  return propertyOf(error, 'code') === code;
}

export function invalidArgument(problem: Phrase, init?: ErrorInit): LanceError {
  return new LanceError('INVALID_ARGUMENT', problem, init);
}

/** Copies `error` with `changes` applied. The copy keeps the code, terms, details and cause that `changes` lacks. */
export function amended(
  error: LanceError,
  changes: ErrorInit & { readonly code?: ErrorCode; readonly problem?: Phrase },
): LanceError {
  const { remedy: _, problem: __, ...details } = error;
  const { code, problem, ...init } = { ...details, cause: error.cause, ...error.wording, ...changes };
  return new LanceError(code, problem, init);
}

/**
 * Respells the terms of `error` for a front end, such as the command or SQL. A way out with a term that the front
 * end lacks is left out, and `option` no longer names an option that only such a way out had.
 */
export function inVocabulary(error: LanceError, vocabulary: Vocabulary): LanceError {
  const { problem, remedy } = error.wording;
  if ([problem, ...remedy].flatMap(termsOf).length === 0) return error;
  const ways = remedy.filter((way) => translate(way, vocabulary).isWhole);
  const kept = optionsIn([problem, ...ways]);
  const isLeftOut = (name: string): boolean => optionsIn(remedy).includes(name) && !kept.includes(name);
  return amended(error, {
    problem: translate(problem, vocabulary).translated,
    remedy: ways.map((way) => translate(way, vocabulary).translated),
    option: error.option && isLeftOut(error.option) ? kept[0] : error.option,
  });
}

/** The `CORRUPT` error for `file`. `what` is a clause that describes the damage. */
export function corrupt(file: string, what: string, cause?: unknown): LanceError {
  return new LanceError('CORRUPT', `${file} is damaged: ${what}.`, { file, cause });
}

/** Joins ways out into one sentence, without its full stop. A term at the start keeps its case. */
export function spellRemedy(ways: readonly Phrase[]): string {
  const text = ways.map(textOf).join(', or ');
  return text === '' || beginsWithTerm(ways[0]!) ? text : text[0]!.toUpperCase() + text.slice(1);
}

function optionsIn(phrases: readonly Phrase[]): string[] {
  return phrases.flatMap(termsOf).flatMap((term) => term.option ?? []);
}

function beginsWithTerm(text: Phrase): boolean {
  return typeof text !== 'string' && typeof text.parts[0] !== 'string';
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
