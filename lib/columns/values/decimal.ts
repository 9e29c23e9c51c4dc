/** A number as a whole count of some unit, rounded down. `isExact` says that the rounding lost nothing. */
export interface Scaled {
  readonly floor: bigint;
  readonly isExact: boolean;
}

const NUMBER_TEXT = /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+))?$/;

/** More digits than any column has. A larger number is cut down to this, and stays out of range. */
const MAX_DIGITS = 80;

/**
 * `value` times ten to the power of `scale`. A number counts as its shortest decimal form.
 * `undefined` if it is not finite, or is text that is not a number.
 */
export function scaleDecimal(value: string | number | bigint, scale: number): Scaled | undefined {
  const [, sign, whole = '', fraction = '', exponent = '0'] = NUMBER_TEXT.exec(String(value)) ?? [];
  const digits = whole + fraction;
  if (digits === '') return undefined;
  const first = digits.search(/[1-9]/);
  if (first < 0) return { floor: 0n, isExact: true };

  const kept = Math.max(0, Math.min(whole.length + Number(exponent) + scale - first, MAX_DIGITS));
  const magnitude = BigInt(digits.slice(first, first + kept).padEnd(kept, '0'));
  const isExact = !/[1-9]/.test(digits.slice(first + kept));
  return { floor: sign === '-' ? -magnitude - (isExact ? 0n : 1n) : magnitude, isExact };
}

/** A number holds every integer of this many digits. */
const EXACT_DIGITS = 15;

/**
 * The fast case of {@link scaleDecimal}: text of digits, with at most a minus sign and a point, whose scaled value
 * is a whole number of up to 15 digits. NaN for anything else.
 */
export function scaleShortDecimal(text: string, scale: number): number {
  const { length } = text;
  const start = length > 0 && text.charCodeAt(0) === 45 ? 1 : 0;
  let point = -1;
  let scaled = 0;
  if (length > EXACT_DIGITS + 2) return NaN;
  for (let at = start; at < length; at++) {
    const digit = text.charCodeAt(at) - 48;
    if (digit >= 0 && digit <= 9) scaled = scaled * 10 + digit;
    else if (digit === -2 && point < 0) point = at;
    else return NaN;
  }
  const digits = length - start - (point < 0 ? 0 : 1);
  const missing = scale - (point < 0 ? 0 : length - point - 1);
  if (digits === 0 || missing < 0 || digits + missing > EXACT_DIGITS) return NaN;
  for (let zeros = 0; zeros < missing; zeros++) scaled *= 10;
  return start === 0 ? scaled : 0 - scaled;
}

/**
 * The integer that `text` spells exactly as a number is printed, and so without loss: no plus sign, no leading
 * zero and no `-0`. It is a number if it has up to 15 digits. `undefined` for any other text.
 */
export function parseInteger(text: string): number | bigint | undefined {
  const start = text.startsWith('-') ? 1 : 0;
  const digits = text.length - start;
  if (digits === 0 || digits > MAX_DIGITS || (text.charCodeAt(start) === 48 && text.length > 1))
    return undefined;
  let number = 0;
  for (let at = start; at < text.length; at++) {
    const digit = text.charCodeAt(at) - 48;
    if (digit < 0 || digit > 9) return undefined;
    number = number * 10 + digit;
  }
  return digits > EXACT_DIGITS ? BigInt(text) : start === 0 ? number : -number;
}

/** The text of a stored decimal, with all `scale` digits after the point. */
export function formatDecimal(stored: bigint | number, scale: number): string {
  if (scale <= 0) return String(BigInt(stored) * 10n ** BigInt(-scale));
  const digits = String(stored < 0 ? -stored : stored).padStart(scale + 1, '0');
  return `${stored < 0 ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
