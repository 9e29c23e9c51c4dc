//! Encodes dictionary pages of strings. Short strings are hashed and compared as integers.

use arrow_array::OffsetSizeTrait;

use super::{
    chunks::push_offsets,
    strings::{PageStrings, StringSlice, concat_values},
};
use crate::{
    Options, Page,
    dictionary::{DictionaryIndices, Key},
    levels::Levels,
    mini_block::Dictionary,
    proto,
};

/// Encodes a dictionary page, if that is smaller than other encodings. `longest` is an upper bound
/// on the lengths of the values.
pub fn encode<O: OffsetSizeTrait>(
    text: &PageStrings<O>,
    longest: usize,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    match longest {
        // All values have the same length, so their offsets need not be read.
        length @ 1..8 if text.text_bytes() == length * text.rows() => {
            let key = |segment: StringSlice<O>, row| {
                u64::from_le_bytes(bytes_at(segment, segment.offsets[0].as_usize() + row * length))
                    & (u64::MAX >> (64 - length * 8))
            };
            dictionary_page(text, key, levels, options)
        }
        0..8 => dictionary_page(text, short_key, levels, options),
        8..16 => dictionary_page(text, medium_key, levels, options),
        16..32 => dictionary_page(text, long_key, levels, options),
        _ => dictionary_page(text, StringSlice::value, levels, options),
    }
}

/// Packs a value of under 8 bytes, and its length, into one integer.
#[inline(always)]
fn short_key<O: OffsetSizeTrait>(segment: StringSlice<O>, row: usize) -> u64 {
    let (word, length) = word_at(segment, row);
    (u64::from_le_bytes(word) << 8 << (56 - length % 8 * 8)) | length as u64
}

/// Packs a value of under 16 bytes, and its length, into one integer.
#[inline(always)]
fn medium_key<O: OffsetSizeTrait>(segment: StringSlice<O>, row: usize) -> u128 {
    let (word, length) = word_at(segment, row);
    leading(word, length % 16) | (length as u128) << 120
}

/// Packs a value of under 32 bytes, and its length, into two integers.
#[inline(always)]
fn long_key<O: OffsetSizeTrait>(segment: StringSlice<O>, row: usize) -> [u128; 2] {
    let (words, length) = word_at::<_, 32>(segment, row);
    let [first, second] = bytemuck::cast(words);
    let rest = length.saturating_sub(16) % 16;
    [leading(first, length.min(16)), leading(second, rest) | (length as u128) << 120]
}

/// Keeps the first `count` bytes of `word`, and zeroes the rest.
#[inline(always)]
fn leading(word: [u8; 16], count: usize) -> u128 {
    const ONES_THEN_ZEROS: &[u8] = [[u8::MAX; 16], [0; 16]].as_flattened();
    let mask = ONES_THEN_ZEROS[16 - count..].first_chunk().expect("a count of 16 at most");
    u128::from_le_bytes(word) & u128::from_le_bytes(*mask)
}

/// Loads `N` bytes from the start of a value, possibly past its end. Also returns the value's
/// length.
#[inline(always)]
fn word_at<O: OffsetSizeTrait, const N: usize>(
    segment: StringSlice<O>,
    row: usize,
) -> ([u8; N], usize) {
    let (start, end) = (segment.offsets[row].as_usize(), segment.offsets[row + 1].as_usize());
    (bytes_at(segment, start), end - start)
}

#[inline(always)]
fn bytes_at<O, const N: usize>(StringSlice { bytes, .. }: StringSlice<O>, start: usize) -> [u8; N] {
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
    text: &PageStrings<'a, O>,
    key_at: impl Fn(StringSlice<'a, O>, usize) -> K,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let (rows, text_bytes, offset_bytes) = (text.rows(), text.text_bytes(), size_of::<O>());
    // The other encodings are assumed to halve the text, and to keep the offsets.
    let baseline_bytes = text_bytes / 2 + rows * offset_bytes;
    let item_bytes = text_bytes / rows + offset_bytes;
    let indexed =
        DictionaryIndices::build_if_smaller(text, key_at, item_bytes, baseline_bytes, options)?;

    let items = indexed.first_rows.iter().map(|&row| text.value(row as usize));
    let dictionary = dictionary_of::<O>(items, options);
    indexed.encode(dictionary, baseline_bytes, levels, options)
}

/// Lays out strings as a page's dictionary, with offsets of the type `O`.
pub fn dictionary_of<'a, O: OffsetSizeTrait>(
    items: impl Iterator<Item = &'a [u8]>,
    options: Options,
) -> Dictionary {
    let ((offsets, items), offset_bytes) = (concat_values::<O>(items), size_of::<O>());
    let items_start = (2 + offsets.len()) * offset_bytes;
    let mut block = Vec::with_capacity(items_start + items.len());
    let header = [offset_bytes * 8, items_start];
    push_offsets::<O>(header.into_iter().chain(offsets.iter().map(|o| o.as_usize())), &mut block);
    block.extend_from_slice(&items);

    Dictionary::new(offsets.len() - 1, proto::variable(offset_bytes), block, options)
}
