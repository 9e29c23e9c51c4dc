//! Encodes Arrow arrays as pages of Lance 2.1 and 2.2 files. No I/O and no threads: a page depends
//! on nothing but its own values, so callers encode as many at once as they like.
//!
//! Each page gets the encoding that a sample of its values shows to be the best buy.

mod bitpack;
mod codec;
pub mod decode;
mod describe;
mod dictionary;
mod fixed;
mod fsst;
mod full_zip;
mod levels;
mod lists;
mod mini_block;
pub mod parts;
pub mod utf8;
mod variable;
mod words;

use arrow_array::{
    Array, ArrayRef,
    cast::AsArray,
    types::{LargeUtf8Type, Utf8Type},
};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use lance_encoding::{format::pb21::PageLayout, repdef::RepDefBuilder};

use crate::{levels::Levels, lists::Lists};

/// The mean size of arrays from which one of them is a fair sample of their page.
const MIN_PART_ROWS: usize = 2048;

/// How much time to spend on making pages small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Values are stored as they are.
    None,
    /// Light encodings, and LZ4 where it saves much.
    Fast,
    /// The same, and zstd wherever it saves anything.
    Small,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub compression: Compression,
    /// True for 2.2, whose mini-block chunks have 32-bit sizes. In 2.1 a chunk holds 32 KiB.
    pub large_chunks: bool,
}

/// One page of one column.
#[derive(Debug)]
pub struct Page {
    pub layout: PageLayout,
    pub buffers: Vec<Buffer>,
    /// For a page with a dictionary: rows that between them hold all its values.
    pub distinct_rows: Option<Vec<u32>>,
}

/// Encodes one leaf column: an array of values, or structs of one field each around such an array.
///
/// Gives `None` for lists and maps, and for what only upstream's encoders can store: dictionary types
/// and vectors with null items. The array must have at least one row, and under 2 GiB of values.
pub fn encode_page(column: &dyn Array, options: Options) -> Option<Page> {
    let (leaf, levels) = Levels::of(column);
    if levels.is_null_column() && !leaf.data_type().is_nested() {
        return Some(Page {
            layout: describe::all_null(),
            buffers: Vec::new(),
            distinct_rows: None,
        });
    }
    encode_leaf(leaf, &levels, options)
}

/// A dictionary page straight from several arrays of one type, which saves the copy that joins them.
///
/// Gives `None` unless they are large, hold numbers or short strings without nulls, and repeat them.
/// `Small` judges by the whole page, so it is never served.
pub fn encode_repeats(arrays: &[ArrayRef], options: Options) -> Option<Page> {
    let rows = arrays.iter().map(|array| array.len()).sum();
    let is_fit = options.compression == Compression::Fast
        && arrays.len() > 1
        && rows >= arrays.len() * MIN_PART_ROWS
        && arrays.iter().all(|array| array.null_count() == 0);
    let levels = is_fit.then(|| Levels::all_valid(rows))?;
    match arrays[0].data_type() {
        DataType::Utf8 => variable::encode_repeats::<Utf8Type>(arrays, &levels, options),
        DataType::LargeUtf8 => variable::encode_repeats::<LargeUtf8Type>(arrays, &levels, options),
        _ => fixed::encode_repeats(arrays, &levels, options),
    }
}

/// Encodes the values inside lists. `around` has the lists and structs, the outermost first.
///
/// Gives `None` for what is left to upstream's encoders: no values, long ones, vectors, and so many
/// empty lists in a row that they overfill a chunk.
pub fn encode_items(
    items: &dyn Array,
    mut around: RepDefBuilder,
    options: Options,
) -> Option<Page> {
    if items.is_empty() || items.data_type().is_nested() || items.data_type().is_null() {
        return None;
    }
    let (_, mut levels) = Levels::of(items);
    match &levels.nulls {
        Some(nulls) => around.add_validity_bitmap(nulls.clone()),
        None => around.add_no_null(items.len()),
    }
    levels.lists = Some(Lists::of(RepDefBuilder::serialize(vec![around]))?);
    let page = encode_leaf(items, &levels, options)?;
    levels.lists.is_some_and(|lists| !lists.has_overflowed.get()).then_some(page)
}

fn encode_leaf(leaf: &dyn Array, levels: &Levels, options: Options) -> Option<Page> {
    match leaf.data_type() {
        DataType::Boolean => {
            Some(fixed::encode_booleans(leaf.as_boolean().values(), levels, options))
        }
        DataType::Utf8 => variable::encode(leaf.as_string::<i32>(), levels, options),
        DataType::LargeUtf8 => variable::encode(leaf.as_string::<i64>(), levels, options),
        DataType::Binary => variable::encode(leaf.as_binary::<i32>(), levels, options),
        DataType::LargeBinary => variable::encode(leaf.as_binary::<i64>(), levels, options),
        _ => Some(fixed::encode(fixed::Values::of(leaf, levels)?, levels, options)),
    }
}
