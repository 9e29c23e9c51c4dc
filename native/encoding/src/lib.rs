//! Encodes Arrow arrays as pages of Lance 2.1 and 2.2 files. No I/O and no threads: a page depends
//! on nothing but its own values, so callers encode as many at once as they like.
//!
//! Each page gets the encoding that a sample of its values shows to be the best buy.

mod bitpack;
mod codec;
mod decimals;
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
    types::{BinaryType, LargeBinaryType, LargeUtf8Type, Utf8Type},
};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use lance_encoding::{format::pb21::PageLayout, repdef::RepDefBuilder};

use crate::{levels::Levels, lists::Lists};

/// Chunks that span arrays are copied. From this mean size of the arrays on, most do not.
const MIN_PART_ROWS: usize = 8192;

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

/// Whether a page's arrays can be encoded as they are, which saves the copy that joins them.
/// That takes large arrays of numbers or strings, without nulls.
pub fn can_stay_apart(arrays: &[ArrayRef]) -> bool {
    use DataType::*;
    let data_type = arrays[0].data_type();
    (data_type.is_primitive() || matches!(data_type, Utf8 | LargeUtf8 | Binary | LargeBinary))
        && arrays.iter().map(|array| array.len()).sum::<usize>() >= arrays.len() * MIN_PART_ROWS
        && arrays.iter().all(|array| array.null_count() == 0 && !array.is_empty())
}

/// Encodes one leaf column: an array of values, or structs of one field each around such an array.
/// It may come in several arrays if those [`can_stay_apart`]. The page is the same either way.
///
/// Gives `None` for lists and maps, and for what only upstream's encoders can store: dictionary types
/// and vectors with null items. There must be at least one row, and under 2 GiB of values.
pub fn encode_page(arrays: &[ArrayRef], options: Options) -> Option<Page> {
    let [column] = arrays else {
        assert!(can_stay_apart(arrays), "other arrays are joined first");
        let leaves: Vec<_> = arrays.iter().map(AsRef::as_ref).collect();
        let rows = leaves.iter().map(|leaf| leaf.len()).sum();
        return encode_leaf(&leaves, &Levels::all_valid(rows), options);
    };
    let (leaf, levels) = Levels::of(column);
    if levels.is_null_column() && !leaf.data_type().is_nested() {
        return Some(Page {
            layout: describe::all_null(),
            buffers: Vec::new(),
            distinct_rows: None,
        });
    }
    encode_leaf(&[leaf], &levels, options)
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
    let page = encode_leaf(&[items], &levels, options)?;
    levels.lists.is_some_and(|lists| !lists.has_overflowed.get()).then_some(page)
}

fn encode_leaf(parts: &[&dyn Array], levels: &Levels, options: Options) -> Option<Page> {
    match parts[0].data_type() {
        DataType::Boolean => {
            Some(fixed::encode_booleans(parts[0].as_boolean().values(), levels, options))
        }
        DataType::Utf8 => variable::encode::<Utf8Type>(parts, levels, options),
        DataType::LargeUtf8 => variable::encode::<LargeUtf8Type>(parts, levels, options),
        DataType::Binary => variable::encode::<BinaryType>(parts, levels, options),
        DataType::LargeBinary => variable::encode::<LargeBinaryType>(parts, levels, options),
        _ => Some(fixed::encode(fixed::Values::of(parts, levels)?, levels, options)),
    }
}
