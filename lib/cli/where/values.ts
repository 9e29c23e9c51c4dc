// Reads the literals of a condition for the type of their column. None is rounded, except to a float column's type.
import { ValueRejection, scaleDecimal, scaleTimestamp } from '../../columns/index.js';
import { show } from '../../errors.js';
import type { DataType, Literal, TimeUnit } from '../../index.js';
import { describeType, isFloat, isInteger } from '../../schema/index.js';
import type { UsageError } from '../flags.js';
import type { Value } from './parse.js';
import { isNumber, refusalAt } from './tokens.js';

/** A literal for a predicate. One that lies between two values of its column is the lower, and is not `isExact`. */
export interface Operand {
  readonly literal: Literal;
  readonly isExact: boolean;
}

const DAY = /^[+-]?\d+-\d\d-\d\d$/;
const OFFSET = /:.*[Z+-]/i;
const FLOAT_WORDS = new Map([
  ['nan', NaN],
  ['infinity', Infinity],
  ['-infinity', -Infinity],
]);

/** Reads `value` for a column of this type, which errors call `column`. */
export function operandFor(value: Value, type: DataType, column: string): Operand {
  const { kind, text, place } = value;
  const mismatch = (takes: string): UsageError =>
    refusalAt(place, `column ${column} is ${describeType(type)}, which ${takes}`);
  const comparedWith = (what: string): UsageError => mismatch(`is compared with ${what}`);
  if (kind === 'null' || type.kind === 'null') return exact(null);

  if (isInteger(type) || isFloat(type) || type.kind === 'decimal') {
    const word = kind === 'string' && isFloat(type) ? FLOAT_WORDS.get(text.toLowerCase()) : undefined;
    if (word !== undefined) return exact(word);
    if ((kind !== 'number' && kind !== 'string') || !isNumber(text)) throw comparedWith('a number');
    if (type.kind === 'decimal') return exact(text);
    if (isFloat(type)) return exact(floatOf(value));
    const { floor, isExact } = scaleDecimal(text, 0)!;
    return { literal: floor, isExact };
  }
  switch (type.kind) {
    case 'string':
      if (kind !== 'string') throw comparedWith('text in single quotes');
      return exact(text);
    case 'bool':
      if ((kind !== 'bool' && kind !== 'string') || !/^(true|false)$/i.test(text))
        throw comparedWith('TRUE or FALSE');
      return exact(text.toLowerCase() === 'true');
    case 'binary':
    case 'fixedBinary':
      if (kind !== 'x') throw comparedWith("bytes such as X'00ff'");
      return exact(bytesOf(value));
    case 'date':
      if ((kind !== 'string' && kind !== 'date') || !DAY.test(text) || !countOf(text, 's'))
        throw comparedWith("a day such as '2030-01-31'");
      return exact(text);
    case 'time': {
      const isTime = (kind === 'string' || kind === 'time') && !OFFSET.test(text);
      const count = isTime && countOf(`1970-01-01T${text}`, type.unit);
      if (!count) throw comparedWith("a time of day such as '13:45:00'");
      return count;
    }
    case 'timestamp': {
      const mayBeTime = kind === 'date' ? DAY.test(text) : kind === 'string' || kind.startsWith('timestamp');
      if (!mayBeTime || !countOf(text, type.unit)) throw comparedWith("a time such as '2030-01-31 13:45:00'");
      return exact(timestampText(value, type.zone, mismatch));
    }
    default:
      throw mismatch('can only be tested with IS NULL');
  }
}

/** Reads `value` by its form alone, for a column of an import whose type the files have yet to show. */
export function untypedOperand(value: Value, column: string): Operand {
  const { kind, text, place } = value;
  if (kind === 'null') return exact(null);
  if (kind === 'bool') return exact(text === 'true');
  if (kind === 'string' || (kind === 'date' && DAY.test(text))) return exact(text);
  if (kind === 'x') return exact(bytesOf(value));
  // A number keeps 15 digits, and predicates take it for its shortest text.
  if (kind === 'number' && /^[+-]?\d+$/.test(text)) return exact(BigInt(text));
  if (kind === 'number' && /^[+-]?[\d.]{1,16}$/.test(text)) return exact(Number(text));
  throw refusalAt(place, `this value needs the type of column ${column}`, 'declare that with --type');
}

/**
 * The text with an offset if its column has a zone. An offset is implied only for UTC, and is never dropped: databases
 * disagree about the other cases.
 */
function timestampText(
  { kind, text, place }: Value,
  zone: string | null,
  mismatch: (takes: string) => UsageError,
): string {
  if (OFFSET.test(text)) {
    if (zone === null) throw mismatch('has no zone, and so takes a time without an offset');
    if (kind === 'timestamp') throw refusalAt(place, 'a TIMESTAMP has no offset', 'write TIMESTAMPTZ');
    return text;
  }
  if (zone === null) return text;
  if (zone !== 'UTC') throw mismatch("needs a time with its offset, such as '2030-01-31 13:45:00+01:00'");
  return DAY.test(text) ? `${text}T00:00Z` : `${text}Z`;
}

/** An ISO 8601 time as a count of `unit` since 1970; `undefined` for any other text. */
function countOf(text: string, unit: TimeUnit): Operand | undefined {
  try {
    const { floor, isExact } = scaleTimestamp(text, { kind: 'timestamp', unit, zone: null });
    return { literal: floor, isExact };
  } catch (thrown) {
    if (thrown instanceof ValueRejection) return undefined;
    throw thrown;
  }
}

function floatOf({ text, place }: Value): number {
  const number = Number(text);
  if (!Number.isFinite(number) || (number === 0 && /^[^e]*[1-9]/i.test(text)))
    throw refusalAt(place, `${show(text)} is outside the range of a float`);
  return number;
}

function bytesOf({ text, place }: Value): Uint8Array {
  if (!/^([\da-f]{2})*$/i.test(text)) throw refusalAt(place, 'bytes are pairs of hexadecimal digits');
  return Buffer.from(text, 'hex');
}

function exact(literal: Literal): Operand {
  return { literal, isExact: true };
}
