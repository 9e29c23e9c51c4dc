import {
  type ErrorCode,
  type ErrorInit,
  LanceError,
  type Path,
  show,
  showPath,
  spellRemedy,
} from '../errors.js';
import { type DataType, describeType } from '../schema/types.js';
import { type Phrase, method, option, phrase } from '../wording.js';
import { kindOf } from './values/kinds.js';

const SKIP_ROWS = phrase`skip such rows with ${option('onBadRow')}`;
const CONVERT_OR_DECLARE = [
  'convert the value',
  phrase`declare another ${option('types', { text: 'type' })}`,
];
const ALTER = phrase`change the stored column with ${method('alterColumn')}`;
const SUPPLY_OR_DECLARE = ['supply a value', phrase`declare the type with ${method('t.nullable')}`, ALTER];

/**
 * Why a value cannot be stored. A builder throws it, and each enclosing builder adds a step to its path. It is not
 * an Error, so a bad row costs no stack trace.
 */
export class ValueRejection {
  readonly path: (string | number)[] = [];

  /** A whole sentence that follows the problem, such as `Did you mean "id"?`. */
  suggestion: string | undefined = undefined;

  constructor(
    readonly value: unknown,
    /** What is wrong with the value: a clause without a full stop. */
    readonly problem: string,
    /** The ways out, as the `remedy` of a `LanceError` takes them. */
    readonly ways: Phrase | readonly Phrase[],
    readonly code: ErrorCode = 'INVALID_VALUE',
  ) {}

  /** The ways out as one sentence, without its full stop. */
  get remedy(): string {
    return spellRemedy([this.ways].flat());
  }

  /** The error for row number `row` of a write. Its last way out is to skip such rows. */
  inRow(row: number, path: Path = this.path, origin?: Origin): LanceError {
    return this.#error(row, path, origin, [this.ways, SKIP_ROWS].flat());
  }

  /** The error for row number `row` of a call that cannot skip rows. */
  inCall(row: number, path: Path = this.path, origin?: Origin): LanceError {
    return this.#error(row, path, origin, this.ways);
  }

  #error(row: number, path: Path, origin: Origin | undefined, remedy: ErrorInit['remedy']): LanceError {
    const { file, line } = origin ?? {};
    const record =
      line === undefined ? (origin ? `${file}, row ${row}` : `Row ${row}`) : `${file}, line ${line}`;
    const location = path.length > 0 ? `${record}, ${showPath(path)}` : record;
    const problem = `${location}: ${this.problem}.${this.suggestion ? ` ${this.suggestion}` : ''}`;
    return new LanceError(this.code, problem, { remedy, row, path, value: this.value, ...origin });
  }
}

/** The file that a row came from, and its line if the file is text. */
interface Origin {
  readonly file: string;
  readonly line?: number;
}

/** Puts `step` at the start of the path of `thrown`, if that is a {@link ValueRejection}. Gives `thrown` back. */
export function withPathStep(thrown: unknown, step: string | number): unknown {
  if (thrown instanceof ValueRejection) thrown.path.unshift(step);
  return thrown;
}

export function wrongKind(value: unknown, type: DataType, takes: string): ValueRejection {
  const problem = `${show(value)} is ${kindOf(value)}, but ${describeType(type)} takes ${takes}`;
  return new ValueRejection(value, problem, CONVERT_OR_DECLARE);
}

export function doesNotFit(
  value: unknown,
  type: DataType,
  why: string,
  remedy: Phrase | readonly Phrase[] = ['use a wider type', ALTER],
): ValueRejection {
  return new ValueRejection(value, `${show(value)} does not fit ${describeType(type)} (${why})`, remedy);
}

export function missingValue(value: unknown, type: DataType): ValueRejection {
  // Only the file version can forbid a null where the type allows one.
  if (type.nullable) {
    return new ValueRejection(
      value,
      'file version 2.0 cannot store a null struct',
      phrase`use a later ${option('fileVersion')}`,
      'UNSUPPORTED',
    );
  }
  const problem = `${describeType(type)} is required here, but the value is ${value === null ? 'null' : 'missing'}`;
  return new ValueRejection(value, problem, SUPPLY_OR_DECLARE);
}

export function pastLimit(value: unknown, problem: string): ValueRejection {
  return new ValueRejection(value, `the value ${problem}`, 'split it up', 'LIMIT_EXCEEDED');
}
