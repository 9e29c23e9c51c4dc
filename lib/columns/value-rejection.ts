import { type ErrorCode, LanceError, type Path, show, showPath } from '../errors.js';
import { type DataType, describeType } from '../schema/types.js';
import { kindOf } from './values/kinds.js';

const SKIPPING_ADVICE = ', or skip such rows with onBadRow.';

/**
 * Why a value cannot be stored. It is thrown where the value is met, and gathers its path on the
 * way out. Not being an Error, it costs no stack trace.
 */
export class ValueRejection {
  readonly path: (string | number)[] = [];

  constructor(
    readonly value: unknown,
    readonly problem: string,
    readonly remedy: string,
    readonly code: ErrorCode = 'INVALID_VALUE',
  ) {}

  /** The error for the row with this number. */
  inRow(row: number, path: Path = this.path, origin?: Origin): LanceError {
    return this.#error(row, path, origin, SKIPPING_ADVICE);
  }

  /** The same in a call that cannot skip rows. */
  inCall(row: number, path: Path = this.path, origin?: Origin): LanceError {
    return this.#error(row, path, origin, '.');
  }

  #error(row: number, path: Path, origin: Origin | undefined, ending: string): LanceError {
    const { file, line } = origin ?? {};
    const record =
      line === undefined ? (origin ? `${file}, row ${row}` : `Row ${row}`) : `${file}, line ${line}`;
    const place = path.length > 0 ? `${record}, ${showPath(path)}` : record;
    const message = `${place}: ${this.problem}. ${this.remedy}${ending}`;
    return new LanceError(this.code, message, { row, path, value: this.value, ...origin });
  }
}

interface Origin {
  readonly file: string;
  readonly line?: number;
}

/** Adds a step to the path of what was thrown, if that is a refusal. */
export function withPathStep(thrown: unknown, step: string | number): unknown {
  if (thrown instanceof ValueRejection) thrown.path.unshift(step);
  return thrown;
}

export function wrongKind(value: unknown, type: DataType, takes: string): ValueRejection {
  const problem = `${show(value)} is ${kindOf(value)}, but ${describeType(type)} takes ${takes}`;
  return new ValueRejection(value, problem, 'Convert the value or declare another type');
}

export function doesNotFit(
  value: unknown,
  type: DataType,
  why: string,
  remedy = 'Use a wider type',
): ValueRejection {
  return new ValueRejection(value, `${show(value)} does not fit ${describeType(type)} (${why})`, remedy);
}

export function missingValue(value: unknown, type: DataType): ValueRejection {
  // Only the file version can forbid a null where the type allows one.
  if (type.nullable) {
    return new ValueRejection(
      value,
      'file version 2.0 cannot store a null struct',
      'Use a later fileVersion',
      'UNSUPPORTED',
    );
  }
  const problem = `${describeType(type)} is required here, but the value is ${value === null ? 'null' : 'missing'}`;
  return new ValueRejection(value, problem, 'Supply a value or declare the type with t.nullable');
}

export function pastLimit(value: unknown, problem: string): ValueRejection {
  return new ValueRejection(value, `the value ${problem}`, 'Split it up', 'LIMIT_EXCEEDED');
}

/** A bad row's message, for a caller that skips such rows already. */
export function withoutSkippingAdvice(message: string): string {
  return message.endsWith(SKIPPING_ADVICE) ? `${message.slice(0, -SKIPPING_ADVICE.length)}.` : message;
}
