//! Encodes a mostly null column from its runs, so that time and size follow the values that are
//! present and hardly the number of rows.
//!
//! The result is an ordinary 2.2 mini-block page, whose values or dictionary indices are run-length
//! encoded.

use std::ops::Range;

use arrow_array::{
    Array,
    cast::AsArray,
    types::{BinaryType, ByteArrayType, LargeBinaryType, LargeUtf8Type, Utf8Type},
};
use arrow_buffer::BooleanBufferBuilder;
use arrow_schema::DataType;
use bytemuck::{Pod, cast_slice, pod_read_unaligned};

use crate::{
    Compression, Options, Page,
    codec::Codec,
    dictionary::DictionaryIndices,
    fixed::bytes_of,
    full_zip,
    levels::Levels,
    mini_block::{Dictionary, MiniBlockBuilder},
    proto,
    run_lengths::{push_run, runs_in},
    segments::Segments,
    variable::dictionary_of,
};

const CHUNK_ROWS: usize = 4096;

/// Whether [`encode_runs`] takes leaves of this type with these options.
pub fn can_encode_runs(leaf: &DataType, options: Options) -> bool {
    use DataType::*;
    let is_supported = matches!(leaf, Null | Boolean | Utf8 | LargeUtf8 | Binary | LargeBinary)
        || matches!(leaf.primitive_width(), Some(1 | 2 | 4 | 8 | 16));
    is_supported && options.large_chunks && options.compression != Compression::None
}

/// Encodes one page in which each row of `values` is repeated up to its entry of `ends`. `values`
/// is a leaf for which [`can_encode_runs`] holds, possibly inside single-field structs.
///
/// Returns `None` if the rows should be spelt out and given to `encode_page` instead.
pub fn encode_runs(ends: &[u32], values: &dyn Array, options: Options) -> Option<Page> {
    let (leaf, of_runs) = Levels::of(values);
    if of_runs.is_null_column() {
        return Some(Page { layout: proto::all_null(), buffers: Vec::new(), distinct_rows: None });
    }
    let is_valid = |run| of_runs.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(run));
    let page = RunPage { ends, is_valid, levels: &of_runs.repeated(ends), options };
    match leaf.data_type() {
        DataType::Null => None,
        DataType::Boolean => page.booleans(leaf),
        DataType::Utf8 => page.strings::<Utf8Type>(leaf),
        DataType::LargeUtf8 => page.strings::<LargeUtf8Type>(leaf),
        DataType::Binary => page.strings::<BinaryType>(leaf),
        DataType::LargeBinary => page.strings::<LargeBinaryType>(leaf),
        _ => page.fixed(leaf),
    }
}

struct RunPage<'a, F> {
    ends: &'a [u32],
    is_valid: F,
    levels: &'a Levels,
    options: Options,
}

impl<F: Fn(usize) -> bool> RunPage<'_, F> {
    fn booleans(&self, leaf: &dyn Array) -> Option<Page> {
        let (codec, values) = (Codec::of(self.options.compression)?, leaf.as_boolean().values());
        let mut page = MiniBlockBuilder::new(self.levels, self.options, 0);
        for rows in self.chunks() {
            let mut bits = BooleanBufferBuilder::new(rows.len());
            for (run, length) in runs_in(self.ends, rows.clone()) {
                bits.append_n(length, (self.is_valid)(run) && values.value(run));
            }
            page.chunk(rows.len(), |out| codec.compress(bits.as_slice(), 1, out));
        }
        Some(page.finish(proto::compressed(Some(codec), proto::flat(1)), None))
    }

    fn strings<T: ByteArrayType>(&self, leaf: &dyn Array) -> Option<Page> {
        let strings = leaf.as_bytes::<T>();
        let value = |run: usize| -> &[u8] {
            if (self.is_valid)(run) { strings.value(run).as_ref() } else { &[] }
        };
        let valid = (0..leaf.len()).filter(|&run| (self.is_valid)(run));
        let (count, bytes) = valid.fold((0, 0), |sum, run| (sum.0 + 1, sum.1 + value(run).len()));
        // Reading one row fetches the whole dictionary, which much long text would make slow.
        if bytes >= count * full_zip::MIN_VALUE_BYTES && bytes >= self.levels.rows {
            return None;
        }
        let indexed = index(leaf.len(), value)?;
        let items = indexed.first_rows.iter().map(|&run| value(run as usize));
        let dictionary = dictionary_of::<T::Offset>(items, self.options);
        Some(self.indices(self.ends, &indexed.indices, dictionary))
    }

    fn fixed(&self, leaf: &dyn Array) -> Option<Page> {
        let (bytes, width) = (bytes_of(leaf)?, leaf.data_type().primitive_width()?);
        // A null row repeats the value before it, so that nulls start no run of their own.
        let (mut ends, mut values) = (Vec::new(), Vec::new());
        for (run, &end) in self.ends.iter().enumerate() {
            match ends.last_mut() {
                Some(last) if !(self.is_valid)(run) => *last = end,
                _ => {
                    ends.push(end);
                    values.push(match (self.is_valid)(run) {
                        true => &bytes[run * width..][..width],
                        false => &[0; 16][..width],
                    });
                }
            }
        }

        let indexed = index(values.len(), |run| values[run])?;
        let (items, runs) = (indexed.first_rows.len(), values.len() + self.levels.rows / 255);
        // The format has no dictionaries of single bytes, and no runs of 16 bytes.
        if width == 16 || items * width + runs * index_bytes(items) < runs * width {
            let raw = indexed.first_rows.iter().flat_map(|&run| values[run as usize]).copied();
            let encoding = proto::flat(width * 8);
            let dictionary = Dictionary::new(items, encoding, raw.collect(), self.options);
            return Some(self.indices(&ends, &indexed.indices, dictionary));
        }
        Some(match width {
            1 => self.write::<u8>(&ends, |run| pod_read_unaligned(values[run]), None),
            2 => self.write::<u16>(&ends, |run| pod_read_unaligned(values[run]), None),
            4 => self.write::<u32>(&ends, |run| pod_read_unaligned(values[run]), None),
            _ => self.write::<u64>(&ends, |run| pod_read_unaligned(values[run]), None),
        })
    }

    fn indices(&self, ends: &[u32], indices: &[u32], dictionary: Dictionary) -> Page {
        match index_bytes(dictionary.items) {
            1 => self.write(ends, |run| indices[run] as u8, Some(dictionary)),
            2 => self.write(ends, |run| indices[run] as u16, Some(dictionary)),
            _ => self.write(ends, |run| indices[run], Some(dictionary)),
        }
    }

    fn write<T: Pod>(
        &self,
        ends: &[u32],
        value: impl Fn(usize) -> T,
        dictionary: Option<Dictionary>,
    ) -> Page {
        let mut page = MiniBlockBuilder::new(self.levels, self.options, 0);
        let (mut heads, mut lengths) = (Vec::new(), Vec::new());
        for rows in self.chunks() {
            heads.clear();
            lengths.clear();
            for (run, length) in runs_in(ends, rows.clone()) {
                push_run(value(run), length, &mut heads, &mut lengths);
            }
            page.chunk_pair(rows.len(), cast_slice(&heads), &lengths);
        }
        page.finish(proto::run_lengths(size_of::<T>() * 8), dictionary)
    }

    fn chunks(&self) -> impl Iterator<Item = Range<usize>> {
        let rows = self.levels.rows;
        (0..rows).step_by(CHUNK_ROWS).map(move |start| start..rows.min(start + CHUNK_ROWS))
    }
}

fn index<'a>(count: usize, value: impl Fn(usize) -> &'a [u8]) -> Option<DictionaryIndices> {
    DictionaryIndices::new(&Segments::one((), count), |(), run| value(run), count / 8, count)
}

fn index_bytes(items: usize) -> usize {
    match items {
        ..=0x100 => 1,
        0x101..=0x1_0000 => 2,
        _ => 4,
    }
}
