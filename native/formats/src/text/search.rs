//! Finds the end of a cell or a JSON token, 16 bytes at a time. Most are so short that a call of
//! `memchr` would cost more than the search.

use wide::u8x16;

/// The offset of the first of the `wanted` bytes from `at` on, or the length of `text`.
#[inline(always)]
pub fn find_any(text: &[u8], at: usize, wanted: [u8; 3]) -> usize {
    let [a, b, c] = wanted.map(u8x16::splat);
    find(text, at, |bytes| bytes.simd_eq(a) | bytes.simd_eq(b) | bytes.simd_eq(c))
}

/// A bit for each of the 64 bytes of `block` that is one of the `wanted`.
#[inline(always)]
pub fn mark_any(block: &[u8; 64], wanted: [u8; 3]) -> u64 {
    let [a, b, c] = wanted.map(u8x16::splat);
    block.as_chunks().0.iter().rev().fold(0, |marks, &part| {
        let bytes = u8x16::from_array(part);
        marks << 16
            | u64::from((bytes.simd_eq(a) | bytes.simd_eq(b) | bytes.simd_eq(c)).to_bitmask())
    })
}

/// The offset of the first quote, backslash or control character from `at` on, or the length of
/// `text`.
#[inline(always)]
pub fn end_of_plain(text: &[u8], at: usize) -> usize {
    let [quote, backslash, last_control] = [b'"', b'\\', b' ' - 1].map(u8x16::splat);
    find(text, at, |bytes| {
        bytes.simd_eq(quote) | bytes.simd_eq(backslash) | bytes.min(last_control).simd_eq(bytes)
    })
}

/// The offset of the first byte from `at` on that is no digit, or the length of `text`.
#[inline(always)]
pub fn end_of_digits(text: &[u8], at: usize) -> usize {
    let [zero, ten] = [b'0', 10].map(u8x16::splat);
    find(text, at, |bytes| (bytes - zero).min(ten).simd_eq(ten))
}

/// `mark` sets the lanes of the bytes that end the search.
#[inline(always)]
fn find(text: &[u8], mut at: usize, mark: impl Fn(u8x16) -> u8x16) -> usize {
    loop {
        let rest = text.get(at..).unwrap_or_default();
        let block = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        let marks = mark(u8x16::from_array(block)).to_bitmask();
        if marks != 0 || rest.len() <= block.len() {
            return text.len().min(at + marks.trailing_zeros() as usize);
        }
        at += block.len();
    }
}

#[cold]
fn padded(rest: &[u8]) -> [u8; 16] {
    std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn each_search_agrees_with_a_loop_over_the_bytes() {
        check(20_000, |rng| {
            let text: Vec<u8> = (0..rng.usize(..60))
                .map(|_| if rng.u8(..20) == 0 { rng.u8(..) } else { pick(rng, b"0123456789") })
                .collect();
            let (at, wanted) = (rng.usize(..=text.len() + 1), [rng.u8(..), b',', 0]);
            let first = |ends: &dyn Fn(u8) -> bool| {
                (at..text.len()).find(|&at| ends(text[at])).unwrap_or(text.len())
            };
            assert_eq!(find_any(&text, at, wanted), first(&|byte| wanted.contains(&byte)));
            assert_eq!(end_of_plain(&text, at), first(&|it| matches!(it, b'"' | b'\\' | ..b' ')));
            assert_eq!(end_of_digits(&text, at), first(&|byte| !byte.is_ascii_digit()));
        });
    }
}
