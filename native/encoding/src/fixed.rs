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
    decimals, describe,
    dictionary::{Key, Numbered},
    full_zip,
    levels::Levels,
    mini_block::{ChunkLimit, Dictionary, MiniBlock},
    parts::{Parts, middle},
    words::{MIN_CODEC_BYTES, Plan},
};

/// The bytes of a page's fixed-width values, with zeros for null rows.
pub struct Values {
    parts: Vec<Buffer>,
    width: usize,
    /// The dimension, if the values are vectors.
    items: Option<usize>,
}

impl Values {
    /// Takes the values of `leaves`. Returns `None` for values that are not a fixed number of
    /// bytes, for non-null vectors with null items, and for values inside lists that would need the
    /// full-zip layout.
    pub fn of(leaves: &[&dyn Array], levels: &Levels) -> Option<Self> {
        let (parts, items) = match leaves[0].as_fixed_size_list_opt() {
            None => (leaves.iter().map(|&leaf| bytes_of(leaf)).collect::<Option<_>>()?, None),
            Some(vectors) => {
                let items = vectors.value_length() as usize;
                if has_null_items(vectors.values().nulls(), items, levels) {
                    return None;
                }
                (vec![bytes_of(vectors.values())?], Some(items))
            }
        };
        let width = parts[0].len() / leaves[0].len();
        let fits = width > 0 && (levels.lists.is_none() || width < full_zip::MIN_VALUE_BYTES);
        fits.then(|| Self { parts: zero_nulls(parts, width, levels), width, items })
    }

    /// Views the values as `T`. Returns `None` for vectors, for another width, and for unaligned
    /// buffers.
    fn words<T: Pod>(&self) -> Option<Parts<&[T]>> {
        let fits = self.items.is_none() && self.width == size_of::<T>();
        let words = self.parts.iter().map(|bytes| bytemuck::try_cast_slice(bytes).ok());
        fits.then(|| words.collect::<Option<Vec<_>>>().map(Parts::of))?
    }

    fn encoding(&self) -> CompressiveEncoding {
        match self.items {
            None => describe::flat(self.width * 8),
            Some(items) => describe::vector(items, describe::flat(self.width / items * 8)),
        }
    }
}

/// Encodes a dictionary page, if that is smaller than `baseline_bytes`.
fn dictionary_page<T: Pod, K: Key>(
    parts: &Parts<&[T]>,
    key_of: impl Fn(T) -> K,
    rival_bytes: usize,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let (width, key_at) = (size_of::<T>(), |part: &[T], row| key_of(part[row]));
    let numbered = Numbered::if_promising(parts, key_at, width, rival_bytes, options)?;
    let mut items = Vec::with_capacity(numbered.first_rows.len() * width);
    for &row in &numbered.first_rows {
        let (part, row) = parts.locate(row as usize);
        items.extend_from_slice(bytemuck::bytes_of(&part[row]));
    }
    let dictionary =
        Dictionary::new(numbered.first_rows.len(), describe::flat(width * 8), items, options);
    numbered.encode(dictionary, rival_bytes, levels, options)
}

pub fn encode(mut values: Values, levels: &Levels, options: Options) -> Page {
    if values.width >= full_zip::MIN_VALUE_BYTES {
        let encoding = values.encoding();
        return full_zip::fixed(values.parts.remove(0), values.width, encoding, levels);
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
    let mut page = MiniBlock::new(levels, options, values.len() / 8);
    for start in (0..values.len()).step_by(per_chunk) {
        let count = per_chunk.min(values.len() - start);
        let bits = values.slice(start, count).sliced();
        page.chunk(count, |out| out.extend_from_slice(&bits[..count.div_ceil(8)]));
    }
    page.finish(describe::flat(1), None)
}

fn encode_words<T: Word>(values: &Values, levels: &Levels, options: Options) -> Option<Page> {
    let words = &values.words::<T>()?;
    let plan = Plan::light(words, options).or_compressed(words, options);
    // The format has no dictionaries of single bytes.
    let by_dictionary = (values.width > 1)
        .then(|| dictionary_page(words, Into::<u64>::into, plan.bytes, levels, options));
    Some(by_dictionary.flatten().unwrap_or_else(|| plan.encode(words, None, levels, options)))
}

/// Encodes decimals, short vectors and fixed-size binary values, whose widths allow no bit-packing,
/// byte-stream-split or run-length encoding.
fn encode_wide(values: &Values, levels: &Levels, options: Options) -> Page {
    let (bytes, width) = (Parts::of(values.parts.iter().map(Buffer::as_slice)), values.width);
    let chunk_bytes = |codec| ChunkLimit::new(codec, options).values_of(width) * width;

    let (mut size, mut is_like_decimals) = (bytes.rows(), false);
    let codec = Codec::of(options.compression).filter(|&codec| {
        let rows = middle(levels.rows, chunk_bytes(Some(codec)) / width);
        let sample = bytes.slice(rows.start * width..rows.end * width);
        let mut compressed = codec.compressed_len(&sample, 1);
        if codec == Codec::Lz4 && width == decimals::WIDTH {
            let mut quick = Vec::new();
            decimals::compress_lz4(&sample, &mut quick);
            is_like_decimals = quick.len() <= compressed + compressed / 4;
            compressed = if is_like_decimals { quick.len() } else { compressed };
        }
        let compressed = compressed * size / sample.len();
        let pays = size >= MIN_CODEC_BYTES && codec.pays(size, compressed);
        size = if pays { compressed } else { size };
        pays
    });
    let by_dictionary = (values.words::<[u8; 16]>())
        .and_then(|items| dictionary_page(&items, u128::from_le_bytes, size, levels, options));
    if let Some(page) = by_dictionary {
        return page;
    }

    let mut page = MiniBlock::new(levels, options, size);
    for chunk in bytes.chunks(chunk_bytes(codec)) {
        page.chunk(chunk.len() / width, |out| match codec {
            Some(_) if is_like_decimals => decimals::compress_lz4(&chunk, out),
            Some(codec) => codec.compress(&chunk, 1, out),
            None => out.extend_from_slice(&chunk),
        });
    }
    page.finish(describe::under(codec, values.encoding()), None)
}

fn bytes_of(array: &dyn Array) -> Option<Buffer> {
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
fn zero_nulls(parts: Vec<Buffer>, width: usize, levels: &Levels) -> Vec<Buffer> {
    if levels.nulls.is_none() {
        return parts;
    }
    let mut copy = MutableBuffer::with_capacity(levels.rows * width);
    parts.iter().for_each(|bytes| copy.extend_from_slice(bytes));
    levels.for_each_null_run(|rows| copy[rows.start * width..rows.end * width].fill(0));
    vec![copy.into()]
}
