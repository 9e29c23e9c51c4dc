// Parses ISO 8601 dates and times, without regular expressions and without allocating.

/** The result of {@link parseIsoTime}, which overwrites it at every call. */
export const parsed = {
  /** Whole seconds since 1970, rounded down. */
  seconds: 0.5,
  nanoseconds: 0,
  /** Whether the text has a digit other than 0 past the ninth of its fraction. */
  isFinerThanNanoseconds: false,
  hasOffset: false,
};

/** A Date lies within this many days of 1970. */
const MAX_DAYS = 100_000_000;

const [SPACE, PLUS, COMMA, MINUS, POINT, ZERO, COLON, UPPER_T, UPPER_Z] = [
  32, 43, 44, 45, 46, 48, 58, 84, 90,
];
/** Clearing this bit makes an ASCII letter upper case. */
const LOWER_CASE = 32;

/** The days since 1970 of `YYYY-MM-DD` or `±YYYYYY-MM-DD`. NaN for any other text. */
export function parseIsoDate(text: string): number {
  return text.length >= 10 && text.length === dateLengthOf(text) ? leadingDate(text, text.length) : NaN;
}

/**
 * Parses a date, optionally followed by `T` or a space, `HH:MM`, seconds, a fraction and an offset, into
 * {@link parsed}. Gives false for any other text.
 */
export function parseIsoTime(text: string): boolean {
  const { length } = text;
  let at = length < 10 ? 10 : dateLengthOf(text);
  const days = at <= length ? leadingDate(text, at) : NaN;
  if (Number.isNaN(days)) return false;
  parsed.seconds = days * 86_400;
  parsed.nanoseconds = 0;
  parsed.isFinerThanNanoseconds = parsed.hasOffset = false;
  if (at === length) return true;

  if (at + 6 > length) return false;
  const separator = text.charCodeAt(at);
  if ((separator & ~LOWER_CASE) !== UPPER_T && separator !== SPACE) return false;
  const hours = twoDigits(text, at + 1);
  const minutes = twoDigits(text, at + 4);
  if (hours > 23 || minutes > 59 || text.charCodeAt(at + 3) !== COLON) return false;
  at += 6;
  let seconds = 0;
  if (at + 3 <= length && text.charCodeAt(at) === COLON) {
    if ((seconds = twoDigits(text, at + 1)) > 59) return false;
    at = parseFraction(text, at + 3);
  }
  const offset = at === length ? 0 : offsetMinutes(text, at);
  parsed.hasOffset = at < length;
  parsed.seconds += (hours * 60 + minutes - offset) * 60 + seconds;
  return !Number.isNaN(offset);
}

function dateLengthOf(text: string): number {
  const first = text.charCodeAt(0);
  return first === PLUS || first === MINUS ? 13 : 10;
}

/** The days since 1970 of the date that ends at `end`; NaN if the calendar or a Date lacks that day. */
function leadingDate(text: string, end: number): number {
  const millennia = end === 10 ? 0 : twoDigits(text, 1);
  const century = twoDigits(text, end - 10);
  const rest = twoDigits(text, end - 8);
  const month = twoDigits(text, end - 5);
  const day = twoDigits(text, end - 2);
  if (Math.max(millennia, century, rest) > 99 || month < 1 || month > 12 || day < 1) return NaN;
  if (text.charCodeAt(end - 6) !== MINUS || text.charCodeAt(end - 3) !== MINUS) return NaN;
  const magnitude = millennia * 10_000 + century * 100 + rest;
  const year = text.charCodeAt(0) === MINUS ? 0 - magnitude : magnitude;
  if (day > 28 && day > daysInMonth(year, month)) return NaN;

  // Years are counted from March, which puts the leap day last, and from a multiple of 400 before any year.
  const years = year + 1_000_000 - (month < 3 ? 1 : 0);
  const centuries = (years / 100) | 0;
  const dayOfYear = ((((month < 3 ? month + 9 : month - 3) * 153 + 2) / 5) | 0) + day - 1;
  const days = years * 365 + (years >> 2) - centuries + (centuries >> 2) + dayOfYear - 365_961_968;
  return Math.abs(days) <= MAX_DAYS ? days : NaN;
}

function daysInMonth(year: number, month: number): number {
  if (month !== 2) return 30 + ((month + (month >> 3)) & 1);
  return year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 29 : 28;
}

/** Parses the fraction of a second at `start`, if there is one. Gives the index after it. */
function parseFraction(text: string, start: number): number {
  const mark = start < text.length ? text.charCodeAt(start) : 0;
  if (mark !== POINT && mark !== COMMA) return start;
  let at = start + 1;
  let nanoseconds = 0;
  for (; at < text.length; at++) {
    const digit = text.charCodeAt(at) - ZERO;
    if (digit < 0 || digit > 9) break;
    if (at <= start + 9) nanoseconds = nanoseconds * 10 + digit;
    else if (digit > 0) parsed.isFinerThanNanoseconds = true;
  }
  for (let missing = at; missing <= start + 9; missing++) nanoseconds *= 10;
  parsed.nanoseconds = nanoseconds;
  return at > start + 1 ? at : start;
}

/** The offset from UTC with which `text` ends: `Z`, `±HH`, `±HHMM` or `±HH:MM`. NaN for anything else. */
function offsetMinutes(text: string, at: number): number {
  const sign = text.charCodeAt(at);
  const length = text.length - at;
  if (length === 1) return (sign & ~LOWER_CASE) === UPPER_Z ? 0 : NaN;
  const isShaped = length === 3 || length === 5 || (length === 6 && text.charCodeAt(at + 3) === COLON);
  if (!isShaped || (sign !== PLUS && sign !== MINUS)) return NaN;
  const hours = twoDigits(text, at + 1);
  const minutes = length === 3 ? 0 : twoDigits(text, text.length - 2);
  if (hours > 23 || minutes > 59) return NaN;
  return sign === MINUS ? 0 - (hours * 60 + minutes) : hours * 60 + minutes;
}

/** The number that the two characters at `at` spell, or 100 if they are not both digits. */
function twoDigits(text: string, at: number): number {
  const tens = text.charCodeAt(at) - ZERO;
  const ones = text.charCodeAt(at + 1) - ZERO;
  return tens >>> 0 > 9 || ones >>> 0 > 9 ? 100 : tens * 10 + ones;
}
