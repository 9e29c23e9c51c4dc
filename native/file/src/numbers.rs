//! Whether a number written in decimal survives as a float.

/// The float that `text` spells, unless digits would be lost: printing the float with as many
/// digits must give the same number. So `0.1` and `0.10000000000000001` pass, and
/// `9007199254740993` does not. `text` has the form `[+-]digits[.digits][e[+-]digits]`.
#[inline]
pub fn exact_float(text: &[u8]) -> Option<f64> {
    let value: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    let is_exact = value.is_finite()
        && ((text.len() <= 15 && value.is_normal()) || keeps_digits(text, value.abs()));
    is_exact.then_some(value)
}

fn keeps_digits(text: &[u8], value: f64) -> bool {
    let (mut digits, mut count, mut point) = (0u64, 0usize, None);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => {
                digits = digits.wrapping_mul(10).wrapping_add(u64::from(byte - b'0'));
                count += usize::from(count > 0 || byte != b'0');
            }
            b'.' => point = Some(at + 1),
            b'+' | b'-' => {}
            _ => return prints_as(text, value),
        }
    }
    let places = point.map_or(0, |point| text.len() - point);
    count == 0 || (count <= 19 && rounds_to(value, digits, places)) || prints_as(text, value)
}

/// Whether `value`, times ten to the power of `places`, is nearest to `digits`. The quick way, which
/// gives false for what it cannot compute.
fn rounds_to(value: f64, digits: u64, places: usize) -> bool {
    let bits = value.to_bits();
    let (mantissa, exponent) = (bits & ((1 << 52) - 1) | 1 << 52, (bits >> 52) as i64 - 1075);
    let shift = -(exponent + places as i64);
    if places > 27 || !(1..117).contains(&shift) {
        return false;
    }
    let scaled = u128::from(mantissa) * u128::from(5u64.pow(places as u32));
    (scaled + (1 << (shift - 1))) >> shift == u128::from(digits)
}

#[cold]
fn prints_as(text: &[u8], value: f64) -> bool {
    /// No float has more significant digits.
    const MAX_DIGITS: usize = 767;
    let digits = significant(text);
    let is_same = |printed: String| significant(printed.as_bytes()) == digits;
    // A long integer is an id, unless it is how a float prints.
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

/// Whether JSONB holds every number of valid JSON `text`: as a 64-bit integer, or as a float.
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
