// Converts numbers to and from the bits of float16 and bfloat16, for which Node 20 has no typed arrays.

/** How a 16-bit float divides its bits. */
export interface HalfFormat {
  readonly fractionBits: number;
  readonly bias: number;
}

export const HALF_FORMATS = {
  float16: { fractionBits: 10, bias: 15 },
  bfloat16: { fractionBits: 7, bias: 127 },
} satisfies Record<string, HalfFormat>;

const SIGN = 0x8000;
const double = new DataView(new ArrayBuffer(8));

/** The bits of the 16-bit float nearest to `value`, with ties to even; `undefined` if a finite value overflows. */
export function toHalf(value: number, { fractionBits, bias }: HalfFormat): number | undefined {
  const infinity = (2 * bias + 1) << fractionBits;
  if (Number.isNaN(value)) return infinity | (1 << (fractionBits - 1));
  double.setFloat64(0, value);
  const sign = double.getUint16(0) & SIGN;
  if (!Number.isFinite(value)) return sign | infinity;

  const exponent = Math.max(((double.getUint16(0) & ~SIGN) >> 4) - 1023, 1 - bias);
  // Adding 2^52 pushes the fraction out of a double, which rounds it to even.
  const steps = Math.abs(value) * 2 ** (fractionBits - exponent) + 2 ** 52 - 2 ** 52;
  const bits = (exponent + bias - 1) * 2 ** fractionBits + steps;
  return bits < infinity ? sign | bits : undefined;
}

export function fromHalf(bits: number, { fractionBits, bias }: HalfFormat): number {
  const sign = bits & SIGN ? -1 : 1;
  const exponent = (bits & ~SIGN) >> fractionBits;
  const fraction = bits & ((1 << fractionBits) - 1);
  if (exponent === 2 * bias + 1) return fraction === 0 ? sign * Infinity : NaN;
  const steps = exponent === 0 ? fraction : fraction + (1 << fractionBits);
  return sign * steps * 2 ** (Math.max(exponent, 1) - bias - fractionBits);
}
