//! Reads numbers as text, without rounding.

use datafusion::arrow::datatypes::i256;

const MAX_DIGITS: usize = 76;

/// `text` times ten to the `scale`, if it is a number and that is whole.
pub fn scaled(text: &str, scale: i8) -> Option<i256> {
    let text = text.trim();
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let all = format!("{whole}{fraction}");
    if all.is_empty() || !all.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let exponent =
        i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale) - fraction.len() as i64;
    let zeros = exponent + (all.len() - all.trim_end_matches('0').len()) as i64;
    let digits = match all.trim_matches('0') {
        "" => return Some(i256::ZERO),
        digits => digits,
    };
    let zeros = usize::try_from(zeros).ok().filter(|zeros| digits.len() + zeros <= MAX_DIGITS)?;
    let magnitude = i256::from_string(&format!("{digits}{}", "0".repeat(zeros)))?;
    Some(if mantissa.starts_with('-') { -magnitude } else { magnitude })
}
