import { inspect } from 'node:util';
import { type Phrase, type Vocabulary, termsOf, textOf, translate } from './wording.js';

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

/** @internal What an error is made with, besides its problem. */
export interface ErrorInit extends ErrorDetails {
  /** Ways out, the likeliest first: each a clause in lower case, without a full stop. They are joined by "or". */
  readonly remedy?: Phrase | readonly Phrase[];
  /** Default: the first option that the problem or the remedy names. */
  readonly option?: string;
}

/** @internal An error's text before it is spelt out. */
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
  /** What is wrong. The message is this and then the remedy. */
  readonly problem: string;
  /** What to do about it, if there is advice to give. */
  declare readonly remedy?: string;
  /** The option that was wrong, or that would settle the problem. */
  declare readonly option?: string;
  /** @internal */
  declare readonly wording: Wording;
  declare readonly row?: number;
  declare readonly path?: Path;
  declare readonly value?: unknown;
  declare readonly file?: string;
  declare readonly line?: number;
  declare readonly column?: number;
  declare readonly part?: number;

  /** Makes an error whose message is `problem`, for a store of your own to throw. */
  constructor(code: ErrorCode, problem: string, details?: ErrorDetails);
  /** @internal `problem` is one or more whole sentences. */
  constructor(code: ErrorCode, problem: Phrase, init?: ErrorInit);
  constructor(code: ErrorCode, problem: Phrase, init: ErrorInit = {}) {
    const { cause, remedy: given = [], option: named, ...details } = init;
    const wording = { problem, remedy: [given].flat() };
    const ways = wording.remedy.map(textOf).join(', or ');
    const remedy =
      ways && `${beginsWithTerm(wording.remedy[0]!) ? ways[0] : ways[0]!.toUpperCase()}${ways.slice(1)}.`;
    super(
      remedy ? `${textOf(problem)} ${remedy}` : textOf(problem),
      cause === undefined ? undefined : { cause },
    );
    const option = named ?? [problem, ...wording.remedy].flatMap(termsOf).find((term) => term.option)?.option;
    this.code = code;
    this.problem = textOf(problem);
    Object.assign(this, remedy && { remedy }, option && { option }, details);
    Object.defineProperty(this, 'wording', { value: wording, configurable: true });
  }

  /** A value that JSON cannot hold, or that is large, is given as a short description. */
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

/** Whether `error` has this code, be it ours, Node's or that of a caller's own store. */
export function hasCode(error: unknown, code: string): boolean {
  return propertyOf(error, 'code') === code;
}

export function invalidArgument(problem: Phrase, init?: ErrorInit): LanceError {
  return new LanceError('INVALID_ARGUMENT', problem, init);
}

/** A new error with the code, wording and details of `error`, but for `changes`. */
export function amended(
  error: LanceError,
  changes: ErrorInit & { readonly code?: ErrorCode; readonly problem?: Phrase },
): LanceError {
  const { remedy: _, problem: __, ...details } = error;
  const { code, problem, ...init } = { ...details, cause: error.cause, ...error.wording, ...changes };
  return new LanceError(code, problem, init);
}

/** `error` as a front end words it. A way out that needs something which the front end lacks is left out. */
export function inVocabulary(error: LanceError, vocabulary: Vocabulary): LanceError {
  const { problem, remedy } = error.wording;
  if ([problem, ...remedy].flatMap(termsOf).length === 0) return error;
  const ways = remedy.map((way) => translate(way, vocabulary)).filter(({ isWhole }) => isWhole);
  return amended(error, {
    problem: translate(problem, vocabulary).translated,
    remedy: ways.map(({ translated }) => translated),
  });
}

export function corrupt(file: string, what: string, cause?: unknown): LanceError {
  return new LanceError('CORRUPT', `${file} is damaged: ${what}.`, { file, cause });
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
