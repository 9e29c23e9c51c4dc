//! Notes the lengths of the fractions in a column, at the cost of a few comparisons for each number.

use super::number::MARKS;

const ONE_DIGIT: u8 = 1;
const TWO_DIGITS: u8 = 1 << 1;
const TWO_WITH_ZERO: u8 = 1 << 2;
const THREE_WITH_ZERO: u8 = 1 << 3;

/// The kinds of short fraction that a column has had. Longer fractions are measurements.
#[derive(Clone, Copy, Default)]
pub struct Fractions(u8);

impl Fractions {
    #[inline(always)]
    pub fn add(&mut self, number: &[u8], mark: u8) {
        let from_end = |count: usize| number.get(number.len().wrapping_sub(count)).copied();
        let has = |digits: usize| u8::from(from_end(digits + 1) == Some(mark));
        let zero = u8::from(from_end(1) == Some(b'0'));
        self.0 |= (has(1) * ONE_DIGIT)
            | (has(2) * (TWO_DIGITS | (zero * TWO_WITH_ZERO)))
            | (has(3) * zero * THREE_WITH_ZERO);
    }

    /// Adds a number whose decimal mark is not known.
    pub fn add_either(&mut self, number: &[u8]) {
        MARKS.into_iter().for_each(|mark| self.add(number, mark));
    }

    pub fn merge(&mut self, other: Self) {
        self.0 |= other.0;
    }

    /// Whether a fraction of two or three digits ends in a zero.
    pub fn has_zero(self) -> bool {
        self.0 & (TWO_WITH_ZERO | THREE_WITH_ZERO) != 0
    }

    /// Whether a fraction ends in a zero, and another is shorter.
    pub fn may_clash(self) -> bool {
        let has = |kinds: u8| self.0 & kinds != 0;
        (has(TWO_WITH_ZERO) && has(ONE_DIGIT))
            || (has(THREE_WITH_ZERO) && has(ONE_DIGIT | TWO_DIGITS))
    }
}
