//! Encodes Arrow arrays as pages of Lance 2.1 and 2.2 files, and decodes the most common of those
//! pages.
//!
//! The crate has no I/O and no threads. A page depends only on its own values, so callers may
//! encode pages in parallel. Each page's encoding is chosen from a sample of its values.

mod ancestors;
mod bitpack;
mod codec;
mod decimals;
pub mod decode;
mod dictionary;
mod fixed;
mod fsst;
mod full_zip;
mod levels;
mod list_levels;
mod mini_block;
mod proto;
mod run_lengths;
mod runs;
pub mod segments;
#[cfg(test)]
mod tests;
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

pub use crate::{
    ancestors::Ancestors,
    runs::{can_encode_runs, encode_runs},
};
use crate::{levels::Levels, list_levels::ListLevels};

/// The least mean array length at which a page's arrays are encoded without concatenating them.
/// Only chunks that span two arrays are then copied.
const MIN_SEGMENT_ROWS: usize = 8192;

/// How much time to spend on making pages small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Values are stored as they are.
    None,
    /// Lightweight encodings (bit-packing, run lengths, dictionaries, FSST), and LZ4 where it saves
    /// much.
    Fast,
    /// Lightweight encodings, and zstd wherever it saves anything.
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
    /// For a dictionary page: rows that between them hold every distinct value. They make the
    /// page's statistics cheap to compute.
    pub distinct_rows: Option<Vec<u32>>,
}

/// Whether [`encode_page`] accepts these arrays without concatenating them first. It does for large
/// arrays of numbers or strings that have no nulls.
pub fn can_skip_concat(arrays: &[ArrayRef]) -> bool {
    use DataType::*;
    let data_type = arrays[0].data_type();
    (data_type.is_primitive() || matches!(data_type, Utf8 | LargeUtf8 | Binary | LargeBinary))
        && arrays.iter().map(|array| array.len()).sum::<usize>() >= arrays.len() * MIN_SEGMENT_ROWS
        && arrays.iter().all(|array| array.null_count() == 0 && !array.is_empty())
}

/// Encodes one page of a leaf column, which is an array of values, possibly inside single-field
/// structs.
///
/// `arrays` is one array, or several for which [`can_skip_concat`] holds. Both give the same page.
/// There must be at least one row, and under 2 GiB of values. Returns `None` for lists, maps,
/// dictionary types and vectors with null items.
pub fn encode_page(arrays: &[ArrayRef], options: Options) -> Option<Page> {
    let [column] = arrays else {
        assert!(can_skip_concat(arrays), "other arrays are joined first");
        let leaves: Vec<_> = arrays.iter().map(AsRef::as_ref).collect();
        let rows = leaves.iter().map(|leaf| leaf.len()).sum();
        return encode_leaf(&leaves, &Levels::all_valid(rows), options);
    };
    let (leaf, levels) = Levels::of(column);
    if levels.is_null_column() && !leaf.data_type().is_nested() {
        return Some(Page { layout: proto::all_null(), buffers: Vec::new(), distinct_rows: None });
    }
    encode_leaf(&[leaf], &levels, options)
}

/// Encodes one page of a leaf inside lists. `around` holds the enclosing lists and structs,
/// outermost first.
///
/// Returns `None` if the caller must use the `lance-encoding` crate instead: for no items, long
/// values, vectors, or so many consecutive empty lists that their levels overflow a chunk.
pub fn encode_items(items: &dyn Array, mut around: Ancestors, options: Options) -> Option<Page> {
    if items.is_empty() || items.data_type().is_nested() || items.data_type().is_null() {
        return None;
    }
    let (_, mut levels) = Levels::of(items);
    around.add_validity(levels.nulls.clone(), items.len());
    let (empty, rows) = around.into_batches();
    levels.lists =
        Some(ListLevels::of(RepDefBuilder::serialize(empty.into_iter().chain([rows]).collect()))?);
    let page = encode_leaf(&[items], &levels, options)?;
    levels.lists.is_some_and(|lists| !lists.has_overflowed.get()).then_some(page)
}

fn encode_leaf(segments: &[&dyn Array], levels: &Levels, options: Options) -> Option<Page> {
    match segments[0].data_type() {
        DataType::Boolean => {
            Some(fixed::encode_booleans(segments[0].as_boolean().values(), levels, options))
        }
        DataType::Utf8 => variable::encode::<Utf8Type>(segments, levels, options),
        DataType::LargeUtf8 => variable::encode::<LargeUtf8Type>(segments, levels, options),
        DataType::Binary => variable::encode::<BinaryType>(segments, levels, options),
        DataType::LargeBinary => variable::encode::<LargeBinaryType>(segments, levels, options),
        _ => Some(fixed::encode(fixed::FixedValues::of(segments, levels)?, levels, options)),
    }
}
