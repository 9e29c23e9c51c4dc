// Checks a predicate against a schema, and spells it as the addon's postfix program.
import { ValueRejection, wrongKind } from '../columns/value-rejection.js';
import { type Scaled, scaleDecimal } from '../columns/values/decimal.js';
import { HALF_FORMATS, fromHalf, toHalf } from '../columns/values/half.js';
import { loneSurrogate } from '../columns/values/json.js';
import { bytesOf } from '../columns/values/kinds.js';
import { MS_PER_DAY, dateMilliseconds, scaleTimestamp } from '../columns/values/time.js';
import { LanceError, invalidArgument, show, showPath } from '../errors.js';
import { isRecord, suggest } from '../options.js';
import type { Predicate } from '../schema/predicate.js';
import { type DataType, type Field, describeType, isFloat, isInteger } from '../schema/types.js';

export interface Filter {
  /** JSON; see read/filter.rs. */
  readonly program: string;
  /** The top-level columns that it reads. */
  readonly columns: ReadonlySet<string>;
}

type Instruction = Readonly<Record<string, unknown>>;
type Comparison = Extract<Predicate, { value: unknown }>['op'];

/** A literal in its column's own terms. For integers it is rounded down, and may be inexact. */
interface Operand {
  readonly kind: 'integers' | 'floats' | 'strings' | 'bytes';
  readonly value: string | number[];
  readonly isExact: boolean;
}

const MAX_TERMS = 100_000;
const COMPARISONS = new Set(['eq', 'ne', 'lt', 'lte', 'gt', 'gte']);
const NOT: Instruction = { op: 'not' };
const UNKNOWN: Instruction = { op: 'unknown' };

/** Past every column's range, and within the addon's. */
const FAR = 10n ** 76n;

export function compileFilter(predicate: unknown, fields: readonly Field[]): Filter {
  const reversed: Instruction[] = [];
  const columns = new Set<string>();
  const pending = [predicate];
  for (let terms = 0; pending.length > 0; terms++) {
    if (terms > MAX_TERMS) {
      throw new LanceError(
        'LIMIT_EXCEEDED',
        `The predicate has more than ${MAX_TERMS} terms, or contains itself. Use inList for many values.`,
      );
    }
    const term = pending.pop();
    if (!isRecord(term)) throw notAPredicate(term);
    if ((term.op === 'and' || term.op === 'or') && Array.isArray(term.operands)) {
      reversed.push({ op: term.op, count: term.operands.length });
      for (const operand of term.operands) pending.push(operand);
    } else if (term.op === 'not') {
      reversed.push(NOT);
      pending.push(term.operand);
    } else {
      const isKnown =
        term.op === 'isNull' ||
        COMPARISONS.has(term.op as string) ||
        (term.op === 'inList' && Array.isArray(term.values));
      if (!isKnown) throw notAPredicate(term);
      const { path, type } = resolve(term.column, fields);
      columns.add(path[0]!);
      reversed.push(...instructionsOf(term as Predicate, path, type).toReversed());
    }
  }
  return { program: JSON.stringify(reversed.toReversed()), columns };
}

function notAPredicate(term: unknown): LanceError {
  const hint = typeof term === 'string' ? ' SQL text is not a predicate.' : '';
  return invalidArgument(
    `where: expected a predicate made by eq, gt, and or the like, received ${show(term)}.${hint}`,
  );
}

function resolve(column: unknown, fields: readonly Field[]): { path: string[]; type: DataType } {
  const path: unknown[] = Array.isArray(column) ? column : [column];
  if (path.length === 0 || !path.every((name) => typeof name === 'string')) {
    throw invalidArgument(`where: a column is a name or an array of names, received ${show(column)}.`);
  }
  let type: DataType = { kind: 'struct', fields };
  for (const [depth, name] of path.entries()) {
    const siblings: readonly Field[] = type.kind === 'struct' ? type.fields : [];
    const field = siblings.find((candidate) => candidate.name === name);
    if (!field) {
      const hint =
        type.kind !== 'struct'
          ? `${showPath(path.slice(0, depth))} is ${describeType(type)}, not a struct.`
          : name.includes('.')
            ? `A path into a struct is an array, such as ${show(name.split('.'))}.`
            : suggest(
                name,
                siblings.map((sibling) => sibling.name),
              );
      throw invalidArgument(`where: there is no column ${showPath(path.slice(0, depth + 1))}. ${hint}`, {
        path,
      });
    }
    type = field.type;
  }
  return { path, type };
}

function instructionsOf(term: Predicate, path: string[], type: DataType): Instruction[] {
  if (term.op === 'isNull') return [{ op: 'isNull', path }];
  const given: readonly unknown[] =
    'values' in term ? term.values : 'value' in term ? [term.value] : [undefined];
  const values = given.filter((value) => value !== null && value !== undefined);
  if (given.length === 0) return [{ op: 'or', count: 0 }];
  if (values.length === 0 || type.kind === 'null') return [UNKNOWN];

  let operands;
  try {
    operands = values.map((value) => operandOf(value, type));
  } catch (thrown) {
    if (!(thrown instanceof ValueRejection)) throw thrown;
    throw invalidArgument(`where: cannot compare column ${showPath(path)}: ${thrown.problem}.`, {
      path,
      value: thrown.value,
    });
  }
  const { kind, value, isExact } = operands[0]!;
  const test = (name: string, against: unknown[]): Instruction => ({
    op: 'test',
    path,
    test: name,
    values: { [kind]: against },
  });
  const isIn = test(
    'in',
    operands.filter((operand) => operand.isExact).map((operand) => operand.value),
  );
  if (term.op === 'inList')
    return values.length < given.length ? [isIn, UNKNOWN, { op: 'or', count: 2 }] : [isIn];

  const isAbove = test('gt', [value]);
  // Below 1.5 is the same as not above 1.
  const isBelow = isExact ? [test('lt', [value])] : [isAbove, NOT];
  const programs: Record<Comparison, Instruction[]> = {
    eq: [isIn],
    ne: [isIn, NOT],
    lt: isBelow,
    gte: [...isBelow, NOT],
    gt: [isAbove],
    lte: [isAbove, NOT],
  };
  return programs[term.op as Comparison];
}

function operandOf(value: unknown, type: DataType): Operand {
  const isNumber = typeof value === 'number' || typeof value === 'bigint';
  if (isFloat(type)) {
    if (!isNumber) throw wrongKind(value, type, 'a number');
    return { kind: 'floats', value: String(asStored(Number(value), type)), isExact: true };
  }
  if (type.kind === 'string') {
    if (typeof value !== 'string') throw wrongKind(value, type, 'a string');
    if (!value.isWellFormed()) throw loneSurrogate(value);
    return { kind: 'strings', value, isExact: true };
  }
  if (type.kind === 'binary' || type.kind === 'fixedBinary') {
    const bytes = bytesOf(value);
    if (!bytes) throw wrongKind(value, type, 'bytes');
    return { kind: 'bytes', value: [...bytes], isExact: true };
  }
  const { floor, isExact } = integerOf(value, type);
  return { kind: 'integers', value: String(floor > FAR ? FAR : floor < -FAR ? -FAR : floor), isExact };
}

function integerOf(value: unknown, type: DataType): Scaled {
  if (type.kind === 'timestamp') return scaleTimestamp(value, type);
  if (type.kind === 'bool') {
    if (typeof value !== 'boolean') throw wrongKind(value, type, 'true or false');
    return { floor: BigInt(value), isExact: true };
  }
  if (type.kind === 'date') {
    const count = dateMilliseconds(value, type) / (type.large ? 1 : MS_PER_DAY);
    return { floor: BigInt(Math.floor(count)), isExact: Number.isInteger(count) };
  }
  if (type.kind === 'time' || type.kind === 'duration') {
    if (typeof value !== 'bigint') throw wrongKind(value, type, 'a bigint count of its unit');
    return { floor: value, isExact: true };
  }
  if (type.kind !== 'decimal' && !isInteger(type))
    throw new ValueRejection(value, `${describeType(type)} can only be tested with isNull`, '');
  if (value === Infinity || value === -Infinity) return { floor: value > 0 ? FAR : -FAR, isExact: false };
  // The shortest form of a large number is not its value.
  if (type.kind !== 'decimal' && Number.isInteger(value))
    return { floor: BigInt(value as number), isExact: true };
  const isTaken =
    typeof value === 'number' ||
    typeof value === 'bigint' ||
    (typeof value === 'string' && type.kind === 'decimal');
  const scaled = isTaken ? scaleDecimal(value, type.kind === 'decimal' ? type.scale : 0) : undefined;
  if (!scaled) throw wrongKind(value, type, 'a finite number or a bigint');
  return scaled;
}

/** A number rounded as writing it would, so that it equals what was written. */
function asStored(value: number, { kind }: DataType): number {
  if (kind === 'float32') return Number.isFinite(Math.fround(value)) ? Math.fround(value) : value;
  const bits = kind === 'float16' ? toHalf(value, HALF_FORMATS.float16) : undefined;
  return bits === undefined ? value : fromHalf(bits, HALF_FORMATS.float16);
}
