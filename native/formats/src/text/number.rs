//! Parses numbers with a decimal point or comma, and with thousands separators.

use arrow_buffer::i256;
use lancewright_base::decimal;
use lancewright_file::numbers::{SAFE_DIGITS, exact_float, short_digits};

/// The decimal mark of each convention. Each convention may use the other's mark as its thousands
/// separator.
pub const MARKS: [u8; 2] = *b".,";

const GROUP_MARKS: [&str; 5] = ["'", "\u{2019}", "\u{a0}", "\u{202f}", "\u{2009}"];

/// The fast path for integers: parses up to 15 digits with an optional minus and no leading zero.
/// Such a number is the same in both conventions, and is exact as a float.
#[inline(always)]
pub fn plain_integer(text: &[u8]) -> Option<i64> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    if !(1..=SAFE_DIGITS).contains(&digits.len()) || (digits[0] == b'0' && text.len() > 1) {
        return None;
    }
    let value = short_digits(digits)? as i64;
    Some(if digits.len() < text.len() { -value } else { value })
}

/// Parses NaN and the infinities.
pub fn special(text: &[u8]) -> Option<f64> {
    match text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text) {
        b"NaN" | b"nan" | b"NAN" => Some(f64::NAN),
        b"inf" | b"Inf" | b"INF" | b"Infinity" | b"infinity" => {
            Some(if text[0] == b'-' { f64::NEG_INFINITY } else { f64::INFINITY })
        }
        _ => None,
    }
}

/// Whether `text` is like `101,102,110`: rising numbers of three digits within one hundred. The
/// groups of an amount seldom are.
pub fn is_like_list(text: &[u8]) -> bool {
    let items = text.split(|&byte| byte == b',');
    items.clone().all(|item| item.len() == 3 && item[0] == text[0] && plain_integer(item).is_some())
        && items.is_sorted_by(|a, b| a < b)
}

#[derive(Clone)]
pub struct Number {
    /// The number in the normalised form `[-]digits[.digits][e[-]digits]`.
    pub plain: String,
    /// Whether the text has neither a fraction nor an exponent.
    pub is_integer: bool,
    /// Whether the text starts with a plus sign or a leading zero, as telephone numbers and postal
    /// codes do. A numeric type would lose that.
    pub is_padded: bool,
    /// Whether the digits are grouped like a telephone number or an IP address.
    pub is_doubtful: bool,
}

impl Number {
    pub fn read(text: &[u8], decimal_mark: u8) -> Option<Self> {
        let mut rest = text;
        let mut plain = String::with_capacity(text.len());
        let is_signed = take(&mut rest, "+");
        if !is_signed && (take(&mut rest, "-") || take(&mut rest, "\u{2212}")) {
            plain.push('-');
        }
        let starts_with_zero = rest.first() == Some(&b'0');
        let leading = take_digits(&mut rest, &mut plain);

        let other = if decimal_mark == b'.' { "," } else { "." };
        let group_mark = [other, " "]
            .into_iter()
            .chain(GROUP_MARKS)
            .find(|mark| rest.starts_with(mark.as_bytes()));
        let mut groups = 0;
        while group_mark.is_some_and(|mark| take(&mut rest, mark)) {
            groups += 1;
            if take_digits(&mut rest, &mut plain) != 3
                || !(1..=3).contains(&leading)
                || starts_with_zero
            {
                return None;
            }
        }

        let whole_length = plain.len();
        if let Some(fraction) = rest.strip_prefix(&[decimal_mark]) {
            plain.push('.');
            rest = fraction;
            (take_digits(&mut rest, &mut plain) > 0).then_some(())?;
        } else if leading == 0 {
            return None;
        }
        if take(&mut rest, "e") || take(&mut rest, "E") {
            plain.push('e');
            if !take(&mut rest, "+") && take(&mut rest, "-") {
                plain.push('-');
            }
            (take_digits(&mut rest, &mut plain) > 0).then_some(())?;
        }
        let fraction_length = plain.len() - whole_length;
        rest.is_empty().then_some(Self {
            plain,
            is_integer: fraction_length == 0,
            // An amount may have a plus sign. A telephone number has no fraction, or a long one.
            is_padded: (is_signed && !(2..=7).contains(&fraction_length))
                || (starts_with_zero && leading > 1),
            is_doubtful: group_mark == Some(" ") || (group_mark == Some(".") && groups == 3),
        })
    }

    /// The number as an `i64`. Returns `None` for `-0`, whose sign only a float keeps.
    pub fn as_int64(&self) -> Option<i64> {
        self.plain.parse().ok().filter(|_| self.plain != "-0")
    }

    pub fn as_exact_float(&self) -> Option<f64> {
        exact_float(self.plain.as_bytes())
    }

    /// The number times `10^scale`, if that is an integer that fits in 256 bits.
    pub fn scaled(&self, scale: i32) -> Option<i256> {
        decimal::scaled(&self.plain, scale)
    }
}

fn take(rest: &mut &[u8], prefix: &str) -> bool {
    rest.strip_prefix(prefix.as_bytes()).map(|after| *rest = after).is_some()
}

fn take_digits(rest: &mut &[u8], out: &mut String) -> usize {
    let (digits, after) =
        rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
    out.extend(digits.iter().copied().map(char::from));
    *rest = after;
    digits.len()
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, digits, pick};

    use super::*;

    #[test]
    fn grouped_numbers_read_the_same_in_both_conventions() {
        check(10_000, |rng| {
            let (mark, other) = pick(rng, &[(b'.', ","), (b',', ".")]);
            let separator = pick(rng, &["", other, " ", "'", "\u{a0}"]);
            let mut groups = vec![rng.u16(1..1000).to_string()];
            groups.extend((0..rng.usize(..6)).map(|_| digits(rng, 3..=3)));
            let (sign, fraction) = (pick(rng, &["", "-"]), digits(rng, 1..=9));
            let text = format!("{sign}{}{}{fraction}", groups.join(separator), char::from(mark));
            let number = Number::read(text.as_bytes(), mark).unwrap_or_else(|| panic!("{text}"));
            assert_eq!(number.plain, format!("{sign}{}.{fraction}", groups.concat()));
            let unscaled = format!("{sign}{}{fraction}", groups.concat());
            assert_eq!(number.scaled(fraction.len() as i32), i256::from_string(&unscaled));
        });
    }

    #[test]
    fn the_integer_fast_path_agrees_with_the_full_parser() {
        check(20_000, |rng| {
            let text: String = (0..rng.usize(..18))
                .map(|_| {
                    if rng.u8(..12) == 0 {
                        pick(rng, &['-', '+', '.', '/', ':'])
                    } else {
                        rng.digit(10)
                    }
                })
                .collect();
            let is_canonical =
                |value: &i64| value.to_string() == text && value.abs() < 10i64.pow(15);
            let expected = text.parse().ok().filter(is_canonical);
            assert_eq!(plain_integer(text.as_bytes()), expected, "{text}");
            for mark in MARKS.into_iter().filter(|_| expected.is_some()) {
                assert_eq!(
                    Number::read(text.as_bytes(), mark).and_then(|number| number.as_int64()),
                    expected
                );
            }
        });
    }

    #[test]
    fn refuses_wrong_groups_and_marks_codes() {
        let read = |text: &str| Number::read(text.as_bytes(), b'.');
        for text in ["", "-", "1,23", "1234,567", "0,123", "1,234 567", "1.", "1e", "1.2.3", "+-1"]
        {
            assert!(read(text).is_none(), "{text:?}");
        }
        for (text, is_padded) in
            [("007", true), ("+4930123", true), ("+1.50", false), ("0.5", false)]
        {
            assert_eq!(read(text).map(|number| number.is_padded), Some(is_padded), "{text}");
        }
    }
}
