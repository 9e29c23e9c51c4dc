import type { DataType, TimeUnit, TimestampType } from '../../schema/types.js';
import { method, phrase } from '../../wording.js';
import { type ValueRejection, doesNotFit, wrongKind } from '../value-rejection.js';
import { type Scaled, scaleDecimal } from './decimal.js';
import { parseIsoDate, parseIsoTime, parsed } from './iso-time.js';
import { timeOf } from './kinds.js';

/** The decimal places of a second that each unit has. */
export const UNIT_DIGITS: Readonly<Record<TimeUnit, number>> = { s: 0, ms: 3, us: 6, ns: 9 };

export const MS_PER_DAY = 86_400_000;

/** A Date lies within this many milliseconds of 1970. */
export const MAX_DATE_MS = 8.64e15;

/** Converts any accepted form of a timestamp to a count of the unit of `type`, or throws a {@link ValueRejection}. */
export function scaleTimestamp(value: unknown, type: TimestampType): Scaled {
  if (typeof value === 'bigint') return { floor: value, isExact: true };
  if (typeof value === 'string') return parseTimestamp(value, type);
  const ms = typeof value === 'number' ? value : timeOf(value);
  if (ms === undefined) throw wrongKind(value, type, 'a Date, epoch milliseconds, ISO 8601 text or a bigint');
  const scaled = scaleDecimal(ms, UNIT_DIGITS[type.unit] - UNIT_DIGITS.ms);
  if (!scaled) throw invalid(value, type, 'it is no point in time');
  return scaled;
}

/** The epoch milliseconds of a Date or of `YYYY-MM-DD`. Throws a {@link ValueRejection} for any other value. */
export function dateMilliseconds(value: unknown, type: DataType): number {
  const ms = typeof value === 'string' ? parseIsoDate(value) * MS_PER_DAY : timeOf(value);
  if (ms === undefined) throw wrongKind(value, type, 'YYYY-MM-DD text or a Date at UTC midnight');
  if (Number.isNaN(ms)) throw invalid(value, type, 'it is no day of the form YYYY-MM-DD');
  return ms;
}

function parseTimestamp(text: string, type: TimestampType): Scaled {
  if (!parseIsoTime(text)) throw invalid(text, type, 'it is no ISO 8601 time, such as 2026-01-31T12:00:00Z');
  if (!parsed.hasOffset && type.zone !== null) {
    throw doesNotFit(text, type, 'it has no offset', [
      'add Z or an offset',
      phrase`declare a ${method('t.timestamp', 'timestamp')} whose zone is null`,
    ]);
  }
  const digits = UNIT_DIGITS[type.unit];
  const units = parsed.nanoseconds / 10 ** (9 - digits);
  return {
    floor: BigInt(parsed.seconds) * BigInt(10 ** digits) + BigInt(Math.floor(units)),
    isExact: Number.isInteger(units) && !parsed.isFinerThanNanoseconds,
  };
}

function invalid(value: unknown, type: DataType, why: string): ValueRejection {
  return doesNotFit(value, type, why, 'correct the value');
}
