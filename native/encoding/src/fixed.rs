//! Encodes pages of fixed-width values: booleans, numbers, times, decimals and vectors.

use arrow_array::{Array, cast::AsArray};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow_schema::DataType;
use bytemuck::Pod;
use lance_encoding::format::pb21::CompressiveEncoding;

use crate::{
    Options, Page,
    bitpack::Word,
    codec::Codec,
    decimals,
    dictionary::{DictionaryIndices, Key},
    full_zip,
    levels::Levels,
    mini_block::{ChunkLimit, Dictionary, MiniBlockBuilder},
    proto,
    segments::{Segments, middle},
    words::{MIN_CODEC_BYTES, WordEncoding},
};

/// The bytes of a page's fixed-width values, with zeros for null rows.
pub struct FixedValues {
    segments: Vec<Buffer>,
    width: usize,
    /// The dimension, if the values are vectors.
    items: Option<usize>,
}

impl FixedValues {
    /// Takes the values of `leaves`. Returns `None` for values that are not a fixed number of
    /// bytes, for non-null vectors with null items, and for values inside lists that would need the
    /// full-zip layout.
    pub fn of(leaves: &[&dyn Array], levels: &Levels) -> Option<Self> {
        let (segments, items) = match leaves[0].as_fixed_size_list_opt() {
            None => (leaves.iter().map(|&leaf| bytes_of(leaf)).collect::<Option<_>>()?, None),
            Some(vectors) => {
                let items = vectors.value_length() as usize;
                if has_null_items(vectors.values().nulls(), items, levels) {
                    return None;
                }
                (vec![bytes_of(vectors.values())?], Some(items))
            }
        };
        let width = segments[0].len() / leaves[0].len();
        let fits = width > 0 && (levels.lists.is_none() || width < full_zip::MIN_VALUE_BYTES);
        fits.then(|| Self { segments: zero_nulls(segments, width, levels), width, items })
    }

    /// Views the values as `T`. Returns `None` for vectors, for another width, and for unaligned
    /// buffers.
    fn words<T: Pod>(&self) -> Option<Segments<&[T]>> {
        let fits = self.items.is_none() && self.width == size_of::<T>();
        let words = self.segments.iter().map(|bytes| bytemuck::try_cast_slice(bytes).ok());
        fits.then(|| words.collect::<Option<Vec<_>>>().map(Segments::of))?
    }

    fn encoding(&self) -> CompressiveEncoding {
        match self.items {
            None => proto::flat(self.width * 8),
            Some(items) => proto::vector(items, proto::flat(self.width / items * 8)),
        }
    }
}

/// Encodes a dictionary page, if that is smaller than `baseline_bytes`.
fn dictionary_page<T: Pod, K: Key>(
    segments: &Segments<&[T]>,
    key_of: impl Fn(T) -> K,
    baseline_bytes: usize,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let (width, key_at) = (size_of::<T>(), |segment: &[T], row| key_of(segment[row]));
    let indexed =
        DictionaryIndices::build_if_smaller(segments, key_at, width, baseline_bytes, options)?;
    let mut items = Vec::with_capacity(indexed.first_rows.len() * width);
    for &row in &indexed.first_rows {
        let (segment, row) = segments.locate(row as usize);
        items.extend_from_slice(bytemuck::bytes_of(&segment[row]));
    }
    let dictionary =
        Dictionary::new(indexed.first_rows.len(), proto::flat(width * 8), items, options);
    indexed.encode(dictionary, baseline_bytes, levels, options)
}

pub fn encode(mut values: FixedValues, levels: &Levels, options: Options) -> Page {
    if values.width >= full_zip::MIN_VALUE_BYTES {
        let encoding = values.encoding();
        return full_zip::fixed(values.segments.remove(0), values.width, encoding, levels);
    }
    encode_words::<u8>(&values, levels, options)
        .or_else(|| encode_words::<u16>(&values, levels, options))
        .or_else(|| encode_words::<u32>(&values, levels, options))
        .or_else(|| encode_words::<u64>(&values, levels, options))
        .unwrap_or_else(|| encode_wide(&values, levels, options))
}

pub fn encode_booleans(values: &BooleanBuffer, levels: &Levels, options: Options) -> Page {
    let values = match &levels.nulls {
        Some(nulls) => values & nulls.inner(),
        None => values.clone(),
    };
    let per_chunk = ChunkLimit::new(None, options).values;
    let mut page = MiniBlockBuilder::new(levels, options, values.len() / 8);
    for start in (0..values.len()).step_by(per_chunk) {
        let count = per_chunk.min(values.len() - start);
        let bits = values.slice(start, count).sliced();
        page.chunk(count, |out| out.extend_from_slice(&bits[..count.div_ceil(8)]));
    }
    page.finish(proto::flat(1), None)
}

fn encode_words<T: Word>(values: &FixedValues, levels: &Levels, options: Options) -> Option<Page> {
    let words = &values.words::<T>()?;
    let plan = WordEncoding::lightweight(words, options).or_compressed(words, options);
    // The format has no dictionaries of single bytes.
    let by_dictionary = (values.width > 1)
        .then(|| dictionary_page(words, Into::<u64>::into, plan.bytes, levels, options));
    Some(by_dictionary.flatten().unwrap_or_else(|| plan.encode(words, None, levels, options)))
}

/// Encodes decimals, short vectors and fixed-size binary values, whose widths allow no bit-packing,
/// byte-stream-split or run-length encoding.
fn encode_wide(values: &FixedValues, levels: &Levels, options: Options) -> Page {
    let (bytes, width) = (Segments::of(values.segments.iter().map(Buffer::as_slice)), values.width);
    let chunk_bytes = |codec| ChunkLimit::new(codec, options).values_of(width) * width;

    let (mut size, mut uses_decimal_lz4) = (bytes.rows(), false);
    let codec = Codec::of(options.compression).filter(|&codec| {
        let rows = middle(levels.rows, chunk_bytes(Some(codec)) / width);
        let sample = bytes.slice(rows.start * width..rows.end * width);
        let mut compressed = codec.compressed_len(&sample, 1);
        if codec == Codec::Lz4 && width == decimals::WIDTH {
            let mut quick = Vec::new();
            decimals::compress_lz4(&sample, &mut quick);
            uses_decimal_lz4 = quick.len() <= compressed + compressed / 4;
            compressed = if uses_decimal_lz4 { quick.len() } else { compressed };
        }
        let compressed = compressed * size / sample.len();
        let is_worthwhile = size >= MIN_CODEC_BYTES && codec.is_worthwhile(size, compressed);
        size = if is_worthwhile { compressed } else { size };
        is_worthwhile
    });
    let by_dictionary = (values.words::<[u8; 16]>())
        .and_then(|items| dictionary_page(&items, u128::from_le_bytes, size, levels, options));
    if let Some(page) = by_dictionary {
        return page;
    }

    let mut page = MiniBlockBuilder::new(levels, options, size);
    for chunk in bytes.chunks(chunk_bytes(codec)) {
        page.chunk(chunk.len() / width, |out| match codec {
            Some(_) if uses_decimal_lz4 => decimals::compress_lz4(&chunk, out),
            Some(codec) => codec.compress(&chunk, 1, out),
            None => out.extend_from_slice(&chunk),
        });
    }
    page.finish(proto::compressed(codec, values.encoding()), None)
}

pub fn bytes_of(array: &dyn Array) -> Option<Buffer> {
    let width = match array.data_type() {
        DataType::FixedSizeBinary(width) => *width as usize,
        other => other.primitive_width()?,
    };
    let data = array.to_data();
    Some(data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width))
}

/// Whether a vector that is not null itself has a null item.
fn has_null_items(item_nulls: Option<&NullBuffer>, items: usize, levels: &Levels) -> bool {
    let Some(item_nulls) = item_nulls else { return false };
    let mut hidden = 0;
    levels.for_each_null_run(|rows| {
        hidden += item_nulls.slice(rows.start * items, rows.len() * items).null_count();
    });
    item_nulls.null_count() > hidden
}

/// Zeroes the values of null rows. Arrow leaves those bytes arbitrary, so they would compress badly
/// and could leak data that the user has erased.
fn zero_nulls(segments: Vec<Buffer>, width: usize, levels: &Levels) -> Vec<Buffer> {
    if levels.nulls.is_none() {
        return segments;
    }
    let mut copy = MutableBuffer::with_capacity(levels.rows * width);
    segments.iter().for_each(|bytes| copy.extend_from_slice(bytes));
    levels.for_each_null_run(|rows| copy[rows.start * width..rows.end * width].fill(0));
    vec![copy.into()]
}
