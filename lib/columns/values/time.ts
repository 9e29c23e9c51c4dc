import type { DataType, TimeUnit, TimestampType } from '../../schema/types.js';
import { method, phrase } from '../../wording.js';
import { type ValueRejection, doesNotFit, wrongKind } from '../value-rejection.js';
import { type Scaled, scaleDecimal } from './decimal.js';
import { timeOf } from './kinds.js';

/** The decimal places of a second that each unit has. */
export const UNIT_DIGITS: Readonly<Record<TimeUnit, number>> = { s: 0, ms: 3, us: 6, ns: 9 };

export const MS_PER_DAY = 86_400_000;

/** A Date lies within this many milliseconds of 1970. */
export const MAX_DATE_MS = 8.64e15;

const DAY = String.raw`([+-]\d{6}|\d{4})-(\d\d)-(\d\d)`;
const DATE_TEXT = new RegExp(`^${DAY}$`);
const TIMESTAMP_TEXT = new RegExp(
  String.raw`^${DAY}(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(Z|([+-])(\d\d)(?::?(\d\d))?)?)?$`,
  'i',
);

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
  const ms = typeof value === 'string' ? midnightOf(DATE_TEXT.exec(value)) : timeOf(value);
  if (ms === undefined) throw wrongKind(value, type, 'YYYY-MM-DD text or a Date at UTC midnight');
  if (Number.isNaN(ms)) throw invalid(value, type, 'it is no day of the form YYYY-MM-DD');
  return ms;
}

function parseTimestamp(text: string, type: TimestampType): Scaled {
  const match = TIMESTAMP_TEXT.exec(text);
  const [hours = 0, minutes = 0, seconds = 0, offsetHours = 0, offsetMinutes = 0] = [4, 5, 6, 10, 11].map(
    (group) => Number(match?.[group] ?? 0),
  );
  const midnight = midnightOf(match);
  if (
    !match ||
    Number.isNaN(midnight) ||
    Math.max(hours, offsetHours) > 23 ||
    Math.max(minutes, seconds, offsetMinutes) > 59
  ) {
    throw invalid(text, type, 'it is no ISO 8601 time, such as 2026-01-31T12:00:00Z');
  }
  if (match[8] === undefined && type.zone !== null) {
    throw doesNotFit(text, type, 'it has no offset', [
      'add Z or an offset',
      phrase`declare a ${method('t.timestamp', 'timestamp')} whose zone is null`,
    ]);
  }
  const offset = (match[9] === '-' ? -1 : 1) * (offsetHours * 60 + offsetMinutes);
  const whole = midnight / 1000 + (hours * 60 + minutes - offset) * 60 + seconds;
  const digits = UNIT_DIGITS[type.unit];
  const fraction = match[7] ?? '';
  return {
    floor: BigInt(whole) * BigInt(10 ** digits) + BigInt(fraction.slice(0, digits).padEnd(digits, '0')),
    isExact: !/[1-9]/.test(fraction.slice(digits)),
  };
}

/**
 * The epoch milliseconds of the matched day at UTC midnight; NaN without a match, or if the calendar lacks the
 * day.
 */
function midnightOf(match: RegExpExecArray | null): number {
  if (!match) return NaN;
  const month = Number(match[2]) - 1;
  // Date.UTC would take the years below 100 for the 1900s.
  const date = new Date(0);
  date.setUTCFullYear(Number(match[1]), month, Number(match[3]));
  return date.getUTCMonth() === month ? date.getTime() : NaN;
}

function invalid(value: unknown, type: DataType, why: string): ValueRejection {
  return doesNotFit(value, type, why, 'correct the value');
}
