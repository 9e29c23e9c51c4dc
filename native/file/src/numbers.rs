//! Parses decimal text as `f64`, and refuses text whose digits an `f64` would lose.

/// The number of significant decimal digits that an `f64` always keeps.
pub const SAFE_DIGITS: usize = 15;

/// The powers of ten that an `f64` holds exactly.
const POWERS_OF_TEN: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
];
const POWERS_OF_FIVE: [i64; 23] = {
    let (mut powers, mut index) = ([1; 23], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 5;
        index += 1;
    }
    powers
};

/// Parses `text` as an `f64`, unless that loses digits: printing the float with as many digits must
/// give the same number. So `0.1` and `0.10000000000000001` pass, and `9007199254740993` does not.
/// `text` must have the form `[+-]digits[.digits][e[+-]digits]`.
pub fn exact_float(text: &[u8]) -> Option<f64> {
    quick_float(text).or_else(|| {
        let value: f64 = str::from_utf8(text).ok()?.parse().ok()?;
        let is_short = text.len() <= SAFE_DIGITS && value.is_normal();
        (value.is_finite() && (is_short || prints_as(text, value.abs()))).then_some(value)
    })
}

/// The fast path of [`exact_float`], which accepts any bytes. Returns `None` unless `text` is a
/// JSON number of at most 19 significant digits with a small exponent.
#[inline(always)]
pub fn quick_float(text: &[u8]) -> Option<f64> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let mut digits = 0;
    let whole = read_digits(unsigned, &mut digits);
    let starts_with_zero = unsigned.first() == Some(&b'0');
    let (places, rest) = match &unsigned[whole..] {
        _ if whole == 0 || (starts_with_zero && whole > 1) => return None,
        [b'.', fraction @ ..] if let Some(value) = short_digits(fraction) => {
            let shifted =
                digits.wrapping_mul((POWERS_OF_FIVE[fraction.len()] as u64) << fraction.len());
            digits = shifted.wrapping_add(value);
            (fraction.len(), &[][..])
        }
        [b'.', fraction @ ..] => {
            let places = Some(read_digits(fraction, &mut digits)).filter(|&places| places > 0)?;
            (places, &fraction[places..])
        }
        rest => (0, rest),
    };
    let exponent = match rest {
        [] => 0,
        [b'e' | b'E', b'-', exponent @ ..] => -isize::try_from(short_digits(exponent)?).ok()?,
        [b'e' | b'E', b'+', exponent @ ..] | [b'e' | b'E', exponent @ ..] => {
            short_digits(exponent)?.try_into().ok()?
        }
        _ => return None,
    };
    // A `u64` holds 19 digits. Leading zeros do not count towards those.
    let zeros =
        || unsigned.iter().take_while(|byte| matches!(byte, b'0' | b'.')).count().saturating_sub(1);
    if whole + places > 19 && whole + places > 19 + zeros() {
        return None;
    }

    let power = exponent - places as isize;
    let scale = *POWERS_OF_TEN.get(power.unsigned_abs())?;
    // With under 16 digits both operands are exact floats, so the result is correctly rounded.
    let value = match digits < POWERS_OF_TEN[SAFE_DIGITS] as u64 {
        true if power > 0 => digits as f64 * scale,
        true => digits as f64 / scale,
        false if power > 0 => return None,
        false => corrected(digits as f64 / scale, digits, power.unsigned_abs())?,
    };
    Some(if unsigned.len() < text.len() { -value } else { value })
}

/// Accumulates the digits at the start of `text` into `value`, wrapping on overflow. Returns their
/// count.
#[inline(always)]
fn read_digits(text: &[u8], value: &mut u64) -> usize {
    let mut count = 0;
    while let Some(&word) = text[count..].first_chunk()
        && let Some(eight) = leading_digits(u64::from_le_bytes(word), 8)
    {
        *value = value.wrapping_mul(100_000_000).wrapping_add(eight);
        count += 8;
    }
    while let Some(digit) = text.get(count).filter(|byte| byte.is_ascii_digit()) {
        *value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        count += 1;
    }
    count
}

/// The value of `text`, if it is 1 to 16 digits. It is read with loads that may overlap, because
/// the end of a loop over the digits would often be mispredicted.
#[inline(always)]
pub fn short_digits(text: &[u8]) -> Option<u64> {
    let length = text.len();
    match length {
        1..=3 => {
            let byte = |at: usize| u64::from(text[at]) << (8 * at);
            leading_digits(byte(0) | byte(length / 2) | byte(length - 1), length)
        }
        4..=8 => {
            let first = u64::from(u32::from_le_bytes(*text.first_chunk()?));
            let last = u64::from(u32::from_le_bytes(*text.last_chunk()?));
            leading_digits(first | last << (8 * (length - 4)), length)
        }
        9..=16 => {
            let first = leading_digits(u64::from_le_bytes(*text.first_chunk()?), length - 8)?;
            Some(first * 100_000_000 + leading_digits(u64::from_le_bytes(*text.last_chunk()?), 8)?)
        }
        _ => None,
    }
}

/// The value of the first `count` bytes of a little-endian `word`, if they are all digits.
#[inline(always)]
fn leading_digits(word: u64, count: usize) -> Option<u64> {
    let digits = (word ^ 0x3030_3030_3030_3030) << (64 - 8 * count);
    // Adding 118 sets the high bit of a byte from 10 on.
    let others = (digits.wrapping_add(0x7676_7676_7676_7676) | digits) & 0x8080_8080_8080_8080;
    // The products combine adjacent digits, then adjacent pairs, then both halves.
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (others == 0).then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// Finds the float nearest to `digits / 10^places`, given a `guess` that is at most one ulp from
/// it. Returns `None` unless that float rounds back to `digits`. The error is computed exactly, in
/// integers.
#[inline(always)]
fn corrected(guess: f64, digits: u64, places: usize) -> Option<f64> {
    let bits = guess.to_bits();
    let (mantissa, exponent) = (bits & ((1 << 52) - 1) | 1 << 52, (bits >> 52) as i64 - 1075);
    let shift =
        u32::try_from(-(exponent + places as i64)).ok().filter(|shift| (1..62).contains(shift))?;
    // The error is scaled so that one ulp is `step`. As `step` is odd, there are no ties.
    let step = POWERS_OF_FIVE[places];
    let error = (i128::from(mantissa) * i128::from(step) - (i128::from(digits) << shift)) as i64;
    let correction = i64::from(error < -step / 2) - i64::from(error > step / 2);
    let error = (error + correction * step).abs();
    // Just below a power of two an ulp is half as large, so such mantissas are left to the slow
    // path.
    let is_nearest = error <= step / 2 && mantissa > (1 << 52) + 1;
    (is_nearest && error <= 1 << (shift - 1))
        .then(|| f64::from_bits(bits.wrapping_add_signed(correction)))
}

fn prints_as(text: &[u8], value: f64) -> bool {
    /// The most significant digits in the exact decimal form of an `f64`.
    const MAX_DIGITS: usize = 767;
    let digits = significant(text);
    let is_same = |printed: String| significant(printed.as_bytes()) == digits;
    // A long integer may be an id, so it passes only if it is the float's shortest decimal form.
    let is_integer = text[1..].iter().all(u8::is_ascii_digit);
    digits.is_empty()
        || is_same(format!("{value:e}"))
        || (!is_integer
            && digits.len() <= MAX_DIGITS
            && is_same(format!("{value:.*e}", digits.len() - 1)))
}

fn significant(text: &[u8]) -> Vec<u8> {
    let mantissa = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let mut digits: Vec<u8> =
        mantissa.copied().filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0').collect();
    digits.truncate(digits.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1));
    digits
}

/// Whether JSONB keeps every number in `text` exactly, as a 64-bit integer or a float. `text` must
/// be valid JSON.
pub fn json_numbers_are_exact(text: &str) -> bool {
    let (bytes, mut at, mut in_string) = (text.as_bytes(), 0, false);
    while let Some(&byte) = bytes.get(at) {
        at += match byte {
            b'\\' => 2,
            b'-' | b'0'..=b'9' if !in_string => {
                let length =
                    bytes[at..].iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                let number = &text[at..at + length];
                let is_integer = number.parse::<i64>().is_ok() || number.parse::<u64>().is_ok();
                if !is_integer && exact_float(number.as_bytes()).is_none() {
                    return false;
                }
                length
            }
            _ => {
                in_string ^= byte == b'"';
                1
            }
        };
    }
    true
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, digits, pick};

    use super::*;

    #[test]
    fn the_fast_path_agrees_with_the_standard_parser_and_loses_no_digits() {
        check(200_000, |rng| {
            let whole = digits(rng, 1..=19);
            let whole = pick(rng, &["0", &whole[..1], &whole]);
            let fraction = format!(".{}{}", "0".repeat(pick(rng, &[0, 0, 5])), digits(rng, 1..=19));
            let exponent = format!("e{}", rng.i8(-30..30));
            let text = [
                pick(rng, &["", "-"]),
                whole,
                pick(rng, &["", &fraction, &fraction]),
                pick(rng, &["", "", &exponent]),
            ]
            .concat();
            if let Some(value) = quick_float(text.as_bytes()) {
                assert_eq!(Ok(value.to_bits()), text.parse().map(f64::to_bits), "{text}");
                let kept = significant(text.as_bytes());
                let printed = format!("{value:.*e}", kept.len().saturating_sub(1));
                // A float that lies exactly between two such numbers may be printed as either.
                let exact = || significant(format!("{value:.200e}").as_bytes());
                let is_tie = || exact().len() == kept.len() + 1 && exact().ends_with(b"5");
                assert!(significant(printed.as_bytes()) == kept || is_tie(), "{text}");
            }
        });
    }

    #[test]
    fn short_digits_agree_with_the_standard_parser() {
        check(50_000, |rng| {
            let text: Vec<u8> = (0..rng.usize(..19))
                .map(|_| if rng.u8(..20) == 0 { rng.u8(..) } else { rng.u8(b'0'..=b'9') })
                .collect();
            let is_short = text.len() <= 16 && text.iter().all(u8::is_ascii_digit);
            let expected = str::from_utf8(&text).ok().and_then(|text| text.parse().ok());
            assert_eq!(short_digits(&text), expected.filter(|_| is_short), "{text:?}");
        });
    }

    #[test]
    fn every_printed_float_is_read_back() {
        check(50_000, |rng| {
            let usual = rng.f64() * 10f64.powi(rng.i32(-8..18));
            let near_power_of_two =
                f64::from_bits(2f64.powi(rng.i32(-30..60)).to_bits() + rng.u64(..5) - 2);
            for value in
                [usual, near_power_of_two, f64::from_bits(rng.u64(..f64::INFINITY.to_bits()))]
            {
                for text in [format!("{value}"), format!("{value:e}"), format!("{value:.16e}")] {
                    assert_eq!(exact_float(text.as_bytes()), Some(value), "{text}");
                }
            }
        });
    }

    #[test]
    fn numbers_that_a_float_would_change_are_refused() {
        for text in
            ["9007199254740993", "0.12345678901234567890", "1e400", "1e-400", "1.00000000000000001"]
        {
            assert_eq!(exact_float(text.as_bytes()), None, "{text}");
        }
        for text in ["", "-", "01", "1.", ".5", "+1", "1e", "1,5", "1 ", "NaN", "12345678:"] {
            assert_eq!(quick_float(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn only_numbers_outside_strings_must_be_exact_in_json() {
        assert!(json_numbers_are_exact(r#"{"\"1e400": [18446744073709551615, -0.1, "1e400"]}"#));
        assert!(!json_numbers_are_exact(r#"["\\", 18446744073709551617]"#));
    }
}
