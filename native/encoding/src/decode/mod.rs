//! Decodes the most common pages that this crate writes: mini-block pages of booleans, numbers,
//! strings and binary values, at any depth of structs and lists, and full-zip pages of long strings
//! and binary values. Each value is written once, directly into its Arrow buffer.
//!
//! The caller must have verified the page's checksums. Corrupt input may cause a panic.

mod booleans;
mod layers;
mod page;
mod strings;
mod value_encoding;
mod wide;
mod words;
mod zipped;

use std::ops::Range;

use arrow_array::{ArrayRef, make_array};
use arrow_buffer::NullBuffer;
use arrow_data::transform::MutableArrayData;
use arrow_schema::{ArrowError, DataType};

use self::{
    booleans::BooleanDecoder,
    layers::LayerBuilder,
    page::Format,
    strings::StringDecoder,
    value_encoding::{Method, ValueEncoding},
    wide::WideDecoder,
    words::WordDecoder,
};
pub use self::{layers::Layer, page::PageDecoder};

/// From this many slots on, the unwanted parts of their first and last chunk hardly count.
const MAX_COPIED_SLOTS: usize = 4096;

/// Consecutive chunks of one page, with their stored bytes.
pub struct ChunkRange<'a> {
    pub page: &'a PageDecoder,
    pub numbers: Range<usize>,
    pub bytes: &'a [u8],
}

/// Rows of one leaf column.
pub struct Leaf {
    /// The values. They are also null where a struct around them is.
    pub values: ArrayRef,
    /// The structs and lists around the values, outermost first.
    pub layers: Vec<Layer>,
}

/// Decodes chunks of pages that [`PageDecoder::supports`]. `rows` counts from the first row that
/// the first chunk has any part of.
pub fn decode(
    chunks: &[ChunkRange],
    rows: Range<usize>,
    data_type: &DataType,
) -> Result<Leaf, ArrowError> {
    match (data_type, data_type.primitive_width()) {
        (_, Some(1)) => decode_as::<WordDecoder<u8>>(chunks, rows, data_type),
        (_, Some(2)) => decode_as::<WordDecoder<u16>>(chunks, rows, data_type),
        (_, Some(4)) => decode_as::<WordDecoder<u32>>(chunks, rows, data_type),
        (_, Some(8)) => decode_as::<WordDecoder<u64>>(chunks, rows, data_type),
        (_, Some(_)) => decode_as::<WideDecoder>(chunks, rows, data_type),
        (DataType::Boolean, _) => decode_as::<BooleanDecoder>(chunks, rows, data_type),
        (DataType::Utf8 | DataType::Binary, _) => {
            decode_as::<StringDecoder<4>>(chunks, rows, data_type)
        }
        _ => decode_as::<StringDecoder<8>>(chunks, rows, data_type),
    }
}

/// Decodes chunks of one kind of value into a growing array.
trait ArrayDecoder {
    fn with_capacity(values: usize) -> Self;
    fn push(&mut self, value_encoding: &ValueEncoding, chunk: &Chunk);
    /// Appends the dictionary's items at `indices`.
    fn push_items(&mut self, dictionary: &[u8], indices: &[u32]);
    /// Appends the dictionary's items at `indices`, each as often as its entry of `lengths` says.
    fn push_item_runs(&mut self, dictionary: &[u8], indices: &[u32], lengths: &[u8]);
    /// Appends one value of a full-zip page, after LZ4 or zstd has been undone.
    fn push_value(&mut self, _method: &Method, _stored: &[u8]) {
        unreachable!("only strings are decoded from full-zip pages");
    }
    /// Appends the slots of `count` nulls.
    fn push_nulls(&mut self, count: usize);
    fn finish(
        self,
        nulls: Option<NullBuffer>,
        data_type: &DataType,
    ) -> Result<ArrayRef, ArrowError>;
}

/// The value buffers of one chunk, after LZ4 or zstd has been undone. Only run-length encoding has
/// a second buffer.
struct Chunk<'a> {
    count: usize,
    first: &'a [u8],
    second: &'a [u8],
}

fn decode_as<V: ArrayDecoder>(
    ranges: &[ChunkRange],
    rows: Range<usize>,
    data_type: &DataType,
) -> Result<Leaf, ArrowError> {
    let slots = ranges.iter().map(|range| range.page.values_in(range.numbers.clone())).sum();
    let mut values = V::with_capacity(slots);
    let mut builders: Vec<_> =
        ranges[0].page.layers.iter().map(|it| LayerBuilder::new(it.is_list, rows.end)).collect();
    let (mut scratch, mut indices) = (Vec::new(), Vec::new());
    let (mut repetitions, mut definitions) = (Vec::new(), Vec::new());

    for ChunkRange { page, numbers, bytes } in ranges {
        let format = match &page.format {
            Format::Chunks(format) => format,
            Format::Nulls => {
                values.push_nulls(numbers.len());
                builders[0].push_all(numbers.len(), false);
                continue;
            }
            Format::Zipped(zipped) => {
                zipped.decode(bytes, numbers.len(), &mut values, &mut definitions);
                push_levels(&mut builders, page, numbers.len(), &[], &definitions);
                continue;
            }
        };
        for (number, (count, stored)) in page.chunks(numbers.clone(), bytes).enumerate() {
            let (entries, [rep, def, first, second]) = format.split(stored);
            if let Some(encoding) = format.repetitions {
                encoding.decode(rep, entries, &mut repetitions);
                if number == 0 {
                    // The rest of a row from an earlier chunk counts as a row, which `rows` skips.
                    repetitions[0] = page.layers[page.layers.len() - 1].starts_slot;
                }
            }
            match format.definitions {
                Some(encoding) => encoding.decode(def, entries, &mut definitions),
                None => {
                    definitions.clear();
                    definitions.resize(repetitions.len(), 0);
                }
            }
            push_levels(&mut builders, page, count, &repetitions, &definitions);

            let chunk = Chunk { count, first: format.values.unpack(first, &mut scratch), second };
            match (&page.dictionary, &format.values.method) {
                (None, _) => values.push(&format.values, &chunk),
                (Some(dictionary), Method::Rle) => {
                    let heads = chunk.first.chunks_exact(format.values.bits as usize / 8);
                    indices.clear();
                    indices.extend(heads.map(|head| read_le(head) as u32));
                    values.push_item_runs(dictionary, &indices, second);
                }
                (Some(dictionary), _) => {
                    words::read_indices(&format.values, &chunk, &mut indices);
                    values.push_items(dictionary, &indices);
                }
            }
        }
    }

    let values = values.finish(builders.remove(0).into_nulls(), data_type)?;
    let (mut layers, mut slots) = (Vec::new(), rows);
    for builder in builders.into_iter().rev() {
        let layer;
        (layer, slots) = builder.finish(slots);
        layers.push(layer);
    }
    Ok(Leaf { values: part_of(&values, slots), layers })
}

/// Adds the levels of `count` values to each layer. Without definition levels, all are valid.
fn push_levels(
    builders: &mut [LayerBuilder],
    page: &PageDecoder,
    count: usize,
    repetitions: &[u16],
    definitions: &[u16],
) {
    for (builder, &layer) in builders.iter_mut().zip(&page.layers) {
        match definitions.is_empty() {
            true => builder.push_all(count, true),
            false => builder.push(layer, repetitions, definitions),
        }
    }
}

/// The `slots` of `values`. A slice would keep all of its chunks in memory, which over thousands of
/// columns is many times the size of a batch, so a small part is copied.
fn part_of(values: &ArrayRef, slots: Range<usize>) -> ArrayRef {
    if slots.len() >= MAX_COPIED_SLOTS || slots.len() * 4 > values.len() * 3 {
        return values.slice(slots.start, slots.len());
    }
    let data = values.to_data();
    let mut copy = MutableArrayData::new(vec![&data], false, slots.len());
    copy.extend(0, slots.start, slots.end);
    make_array(copy.freeze())
}

/// Reads a little-endian unsigned integer of up to eight bytes.
fn read_le(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |read_le, &byte| read_le << 8 | usize::from(byte))
}
