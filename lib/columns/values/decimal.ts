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

/** The text of a stored decimal, with all `scale` digits after the point. */
export function formatDecimal(stored: bigint, scale: number): string {
  if (scale <= 0) return String(stored * 10n ** BigInt(-scale));
  const digits = String(stored < 0n ? -stored : stored).padStart(scale + 1, '0');
  return `${stored < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
