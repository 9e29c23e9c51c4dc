//! Dictionary pages of strings. Short values are looked up as integers.

use arrow_array::OffsetSizeTrait;

use super::{
    chunks::push_offsets,
    strings::{Strings, Text, gather},
};
use crate::{
    Options, Page, describe,
    dictionary::{Key, Numbered},
    levels::Levels,
    mini_block::Dictionary,
};

/// A dictionary page, if that pays. No value is longer than `longest`.
pub fn encode<O: OffsetSizeTrait>(
    text: &Text<O>,
    longest: usize,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    match longest {
        // Codes all have one length, so their offsets need not be read.
        length @ 1..8 if text.text_bytes() == length * text.rows() => {
            let key = |part: Strings<O>, row| {
                u64::from_le_bytes(bytes_at(part, part.offsets[0].as_usize() + row * length))
                    & (u64::MAX >> (64 - length * 8))
            };
            dictionary_page(text, key, levels, options)
        }
        0..8 => dictionary_page(text, short_key, levels, options),
        8..16 => dictionary_page(text, medium_key, levels, options),
        16..32 => dictionary_page(text, long_key, levels, options),
        _ => dictionary_page(text, Strings::value, levels, options),
    }
}

/// A value of under 8 bytes as one integer: its bytes, then its length.
#[inline(always)]
fn short_key<O: OffsetSizeTrait>(part: Strings<O>, row: usize) -> u64 {
    let (word, length) = word_at(part, row);
    (u64::from_le_bytes(word) << 8 << (56 - length % 8 * 8)) | length as u64
}

/// The same for a value of under 16 bytes.
#[inline(always)]
fn medium_key<O: OffsetSizeTrait>(part: Strings<O>, row: usize) -> u128 {
    let (word, length) = word_at(part, row);
    leading(word, length % 16) | (length as u128) << 120
}

/// The same for a value of under 32 bytes.
#[inline(always)]
fn long_key<O: OffsetSizeTrait>(part: Strings<O>, row: usize) -> [u128; 2] {
    let (words, length) = word_at::<_, 32>(part, row);
    let [first, second] = bytemuck::cast(words);
    let rest = length.saturating_sub(16) % 16;
    [leading(first, length.min(16)), leading(second, rest) | (length as u128) << 120]
}

/// The first `count` bytes of `word`, and zeros.
#[inline(always)]
fn leading(word: [u8; 16], count: usize) -> u128 {
    const ONES_THEN_ZEROS: &[u8] = [[u8::MAX; 16], [0; 16]].as_flattened();
    let mask = ONES_THEN_ZEROS[16 - count..].first_chunk().expect("a count of 16 at most");
    u128::from_le_bytes(word) & u128::from_le_bytes(*mask)
}

/// The `N` bytes that a short value starts with, and its length.
#[inline(always)]
fn word_at<O: OffsetSizeTrait, const N: usize>(part: Strings<O>, row: usize) -> ([u8; N], usize) {
    let (start, end) = (part.offsets[row].as_usize(), part.offsets[row + 1].as_usize());
    (bytes_at(part, start), end - start)
}

#[inline(always)]
fn bytes_at<O, const N: usize>(Strings { bytes, .. }: Strings<O>, start: usize) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(rest: &[u8]) -> [u8; N] {
        std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
    }
    match bytes[start..].first_chunk() {
        Some(&word) => word,
        None => padded(&bytes[start..]),
    }
}

fn dictionary_page<'a, O: OffsetSizeTrait, K: Key>(
    text: &Text<'a, O>,
    key_at: impl Fn(Strings<'a, O>, usize) -> K,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let (rows, text_bytes, offset_bytes) = (text.rows(), text.text_bytes(), size_of::<O>());
    // What the other encodings make of ordinary text: half, and the offsets.
    let rival_bytes = text_bytes / 2 + rows * offset_bytes;
    let item_bytes = text_bytes / rows + offset_bytes;
    let numbered = Numbered::if_promising(text, key_at, item_bytes, rival_bytes, options)?;

    let (offsets, items) =
        gather::<O>(numbered.first_rows.iter().map(|&row| text.value(row as usize)));
    let items_start = (2 + offsets.len()) * offset_bytes;
    let mut block = Vec::with_capacity(items_start + items.len());
    let header = [offset_bytes * 8, items_start];
    push_offsets::<O>(header.into_iter().chain(offsets.iter().map(|o| o.as_usize())), &mut block);
    block.extend_from_slice(&items);

    let encoding = describe::variable(offset_bytes);
    let dictionary = Dictionary::new(offsets.len() - 1, encoding, block, options);
    numbered.encode(dictionary, rival_bytes, levels, options)
}
