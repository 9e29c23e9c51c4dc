//! Pages of values that all have one size: booleans, numbers, times, decimals and vectors.

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer};
use arrow_schema::DataType;
use bytemuck::Pod;
use lance_encoding::format::pb21::CompressiveEncoding;

use crate::{
    Options, Page,
    bitpack::Word,
    codec::Codec,
    describe,
    dictionary::{Key, Numbered},
    full_zip,
    levels::Levels,
    mini_block::{ChunkLimit, Dictionary, MiniBlock},
    parts::Parts,
    words::{self, MIN_CODEC_BYTES, Plan},
};

/// A page's values as bytes, with zeros where a row is null.
pub struct Values {
    bytes: Buffer,
    width: usize,
    /// The items in each value, for vectors.
    items: Option<usize>,
}

impl Values {
    /// `None` unless `leaf` is whole bytes of one size, all of them valid where the row is,
    /// and short if they lie inside lists.
    pub fn of(leaf: &dyn Array, levels: &Levels) -> Option<Self> {
        let (bytes, items) = match leaf.as_fixed_size_list_opt() {
            None => (bytes_of(leaf)?, None),
            Some(vectors) => {
                let items = vectors.value_length() as usize;
                if has_null_items(vectors.values().nulls(), items, levels) {
                    return None;
                }
                (bytes_of(vectors.values())?, Some(items))
            }
        };
        let width = bytes.len() / levels.rows;
        let fits = width > 0 && (levels.lists.is_none() || width < full_zip::MIN_VALUE_BYTES);
        fits.then(|| Self { bytes: zero_nulls(bytes, width, levels), width, items })
    }

    /// The values as words, unless they are vectors, of another size, or not aligned.
    fn words<T: Pod>(&self) -> Option<&[T]> {
        let fits = self.items.is_none() && self.width == size_of::<T>();
        fits.then(|| bytemuck::try_cast_slice(&self.bytes).ok())?
    }

    fn encoding(&self) -> CompressiveEncoding {
        match self.items {
            None => describe::flat(self.width * 8),
            Some(items) => describe::vector(items, describe::flat(self.width / items * 8)),
        }
    }
}

/// A dictionary page, if it is smaller than `rival_bytes`.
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

/// A dictionary page of arrays without nulls, if they hold 32- or 64-bit values and that pays.
pub fn encode_repeats(arrays: &[ArrayRef], levels: &Levels, options: Options) -> Option<Page> {
    let buffers: Vec<_> = arrays.iter().map(|array| bytes_of(array)).collect::<Option<_>>()?;
    match arrays[0].data_type().primitive_width()? {
        4 => repeated_words::<u32>(&buffers, levels, options),
        8 => repeated_words::<u64>(&buffers, levels, options),
        _ => None,
    }
}

fn repeated_words<T: Word>(buffers: &[Buffer], levels: &Levels, options: Options) -> Option<Page> {
    let words = buffers.iter().map(|bytes| bytemuck::try_cast_slice::<_, T>(bytes).ok());
    let parts =
        Parts::new(words.collect::<Option<Vec<_>>>()?.into_iter().map(|part| (part, part.len())));
    let (middle, _) = parts.locate(levels.rows / 2);
    let rival = Plan::light(middle, options).or_compressed(middle, options);
    dictionary_page(
        &parts,
        Into::<u64>::into,
        rival.bytes * levels.rows / middle.len(),
        levels,
        options,
    )
}

pub fn encode(values: Values, levels: &Levels, options: Options) -> Page {
    if values.width >= full_zip::MIN_VALUE_BYTES {
        let encoding = values.encoding();
        return full_zip::fixed(values.bytes, values.width, encoding, levels);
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
    let words = values.words::<T>()?;
    let plan = Plan::light(words, options).or_compressed(words, options);
    // The format has no dictionaries of single bytes.
    let parts = Parts::one(words, words.len());
    let by_dictionary = (values.width > 1)
        .then(|| dictionary_page(&parts, Into::<u64>::into, plan.bytes, levels, options));
    Some(by_dictionary.flatten().unwrap_or_else(|| plan.encode(words, None, levels, options)))
}

/// Decimals, short vectors and fixed binaries: too wide or too odd to pack, split or run-length code.
fn encode_wide(values: &Values, levels: &Levels, options: Options) -> Page {
    let Values { bytes, width, .. } = values;
    let chunk_bytes = |codec| ChunkLimit::new(codec, options).values_of(*width) * width;

    let mut size = bytes.len();
    let codec = Codec::of(options.compression).filter(|&codec| {
        let sample = words::middle(bytes, chunk_bytes(Some(codec)));
        let compressed = codec.compressed_len(sample, 1) * bytes.len() / sample.len();
        let pays = bytes.len() >= MIN_CODEC_BYTES && codec.pays(bytes.len(), compressed);
        size = if pays { compressed } else { size };
        pays
    });
    let by_dictionary = values.words::<[u8; 16]>().and_then(|items| {
        dictionary_page(&Parts::one(items, items.len()), u128::from_le_bytes, size, levels, options)
    });
    if let Some(page) = by_dictionary {
        return page;
    }

    let mut page = MiniBlock::new(levels, options, size);
    for chunk in bytes.chunks(chunk_bytes(codec)) {
        page.chunk(chunk.len() / width, |out| match codec {
            Some(codec) => codec.compress(chunk, 1, out),
            None => out.extend_from_slice(chunk),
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

/// What lies under a null is arbitrary: it would compress badly, and may be data that was erased.
fn zero_nulls(bytes: Buffer, width: usize, levels: &Levels) -> Buffer {
    if levels.nulls.is_none() {
        return bytes;
    }
    let mut copy = MutableBuffer::with_capacity(bytes.len());
    copy.extend_from_slice(&bytes);
    levels.for_each_null_run(|rows| copy[rows.start * width..rows.end * width].fill(0));
    copy.into()
}
