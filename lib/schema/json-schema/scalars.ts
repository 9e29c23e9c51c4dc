// Chooses the column type for values that are neither objects nor arrays.
import { type Path, show } from '../../errors.js';
import type { DataType, IntegerKind } from '../types.js';
import type { Alternative } from './alternatives.js';
import { unconvertible } from './errors.js';

type Range = readonly [min: number, max: number];

/**
 * The integer types in order of preference. Narrower ones would save nothing once they are bit-packed, and would
 * break when a bound is raised. The 64-bit maxima are rounded up, as they are when a document is parsed.
 */
const INTEGERS = new Map<IntegerKind, Range>([
  ['int32', [-(2 ** 31), 2 ** 31 - 1]],
  ['uint32', [0, 2 ** 32 - 1]],
  ['int64', [-(2 ** 63), 2 ** 63]],
  ['uint64', [0, 2 ** 64]],
]);

const JSON_TYPES = new Set(['any', 'boolean', 'integer', 'number', 'string', 'array', 'object']);

/** The type that holds every one of `alternatives`, which is `json` if they differ. None of them may be null. */
export function scalarTypeOf(alternatives: readonly Alternative[], path: Path): DataType {
  const names = [...new Set(alternatives.map(({ type }) => type))].toSorted();
  switch (names.join()) {
    case '':
      return { kind: 'null' };
    case 'boolean':
      return { kind: 'bool' };
    case 'number':
    case 'integer,number':
      return { kind: 'float64' };
    case 'integer':
      return integerType(alternatives, ['int32', 'uint32', 'int64', 'uint64'], path);
    case 'string':
      return stringType(alternatives);
    // TypeBox adds these three to the types of JSON.
    case 'bigint':
      return integerType(alternatives, ['int64', 'uint64'], path);
    case 'Date':
      return { kind: 'timestamp', unit: 'ms', zone: 'UTC' };
    case 'Uint8Array':
      return { kind: 'binary' };
    default:
      if (names.every((name) => JSON_TYPES.has(name))) return { kind: 'json' };
      throw unconvertible(path, `has the type ${names.map(show).join(' or ')}, which no column type holds`);
  }
}

function stringType(alternatives: readonly Alternative[]): DataType {
  const allHave = (format: string): boolean =>
    alternatives.every(({ parts }) => parts.some((part) => part.format === format));
  // Microseconds hold every year that RFC 3339 has, and the fractions that databases print.
  if (allHave('date-time')) return { kind: 'timestamp', unit: 'us', zone: 'UTC' };
  return { kind: allHave('date') ? 'date' : 'string' };
}

function integerType(
  alternatives: readonly Alternative[],
  kinds: readonly IntegerKind[],
  path: Path,
): DataType {
  const ranges = alternatives.map(rangeOf);
  const kind = kinds.find((candidate) => {
    const [least, most] = INTEGERS.get(candidate)!;
    return ranges.every(([min, max]) => min >= least && max <= most);
  });
  if (kind) return { kind };
  throw unconvertible(path, 'allows integers that need more than 64 bits');
}

/** The least and greatest integer of an alternative. A missing bound is taken to be that of `int64`. */
function rangeOf({ parts }: Alternative): Range {
  let [min, max] = [-Infinity, Infinity];
  for (const part of parts) {
    const [least, most] = INTEGERS.get(part.format as IntegerKind) ?? [min, max];
    const [above, below] = [
      boundOf(part.exclusiveMinimum, -Infinity),
      boundOf(part.exclusiveMaximum, Infinity),
    ];
    min = Math.max(min, least, Math.ceil(boundOf(part.minimum, min)), Math.floor(above) + 1);
    max = Math.min(max, most, Math.floor(boundOf(part.maximum, max)), Math.ceil(below) - 1);
  }
  return [min === -Infinity ? -(2 ** 63) : min, max === Infinity ? 2 ** 63 : max];
}

function boundOf(value: unknown, otherwise: number): number {
  return typeof value === 'number' || typeof value === 'bigint' ? Number(value) : otherwise;
}
