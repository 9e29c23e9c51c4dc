//! Parses decimal text exactly, for CSV and JSON imports and for SQL.

use arrow_buffer::i256;

/// The number in `text` times `10^scale`, if that is an integer that fits in 256 bits.
///
/// `text` has the form `[+-]digits[.digits][e[+-]digits]`. Either the digits before the point or
/// those after it may be missing. Any other text gives `None`.
pub fn scaled(text: &str, scale: i32) -> Option<i256> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let is_number = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let power = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    if digits().next().is_none()
        || power.is_empty()
        || ![whole, fraction, power].into_iter().all(is_number)
    {
        return None;
    }
    let significant = digits().rev().skip_while(|&digit| digit == b'0').count();
    if significant == 0 {
        return Some(i256::ZERO);
    }
    let zeros = i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale) + whole.len() as i64
        - significant as i64;
    let ten = i256::from_i128(10);
    let append = |value: i256, digit: u8| {
        value.checked_mul(ten)?.checked_add(i256::from_i128((digit - b'0').into()))
    };
    let magnitude = digits()
        .take(significant)
        .try_fold(i256::ZERO, append)?
        .checked_mul(ten.checked_pow(zeros.try_into().ok()?)?)?;
    Some(if mantissa.starts_with('-') { magnitude.wrapping_neg() } else { magnitude })
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, digits, pick};

    use super::*;

    #[test]
    fn moves_the_point_without_rounding() {
        check(5000, |rng| {
            let (all, sign) = (digits(rng, 1..=60), pick(rng, &["", "-", "+"]));
            let (whole, fraction) = all.split_at(rng.usize(..=all.len()));
            let (exponent, zeros) = (rng.i32(-40..40), rng.i32(0..10));
            let text = format!("{sign}{whole}.{fraction}{}{exponent}", pick(rng, &['e', 'E']));
            let exact_scale = fraction.len() as i32 - exponent;
            let expected = format!("{sign}{all}{}", "0".repeat(zeros as usize));
            assert_eq!(
                scaled(&text, exact_scale + zeros),
                Some(expected.parse().expect("digits")),
                "{text}"
            );
            assert_eq!(scaled(&text, exact_scale - 1).is_some(), all.ends_with('0'), "{text}");
        });
    }

    #[test]
    fn refuses_what_is_no_number() {
        for text in
            ["", ".", "-", "e5", "0e", "0e+", "0ex", "1.2.3", "--1", "1_000", " 1", "0x10", "1e5.0"]
        {
            assert_eq!(scaled(text, 2), None, "{text:?}");
        }
    }

    #[test]
    fn refuses_what_overflows_256_bits() {
        let max = i256::MAX.to_string();
        assert_eq!(scaled(&max, 0), Some(i256::MAX));
        for (text, scale) in
            [(&max[..], 1), ("1e77", 0), ("1e2147483647", i32::MAX), ("1e99999999999", 0)]
        {
            assert_eq!(scaled(text, scale), None, "{text}");
        }
    }
}
