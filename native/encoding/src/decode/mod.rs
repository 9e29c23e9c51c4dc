//! Decodes the most common pages that this crate writes: mini-block pages of top-level numbers,
//! strings and binary values. Each value is written once, directly into its Arrow buffer.
//!
//! The caller must have verified the page's checksums. Corrupt input may cause a panic.

mod strings;
mod value_encoding;
mod words;

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBuffer, NullBufferBuilder};
use arrow_schema::{ArrowError, DataType};
use lance_encoding::format::pb21::{PageLayout, page_layout::Layout};

use self::{strings::StringDecoder, value_encoding::ValueEncoding, words::WordDecoder};
use crate::{
    bitpack::{self, BLOCK},
    mini_block::ALIGNMENT,
    proto,
};

/// Decodes one mini-block page. Holds what its chunks share: the layout, the chunk table and the
/// dictionary.
pub struct PageDecoder {
    format: PageFormat,
    /// The first row and the byte offset of each chunk, followed by those of the page's end.
    starts: Vec<(usize, usize)>,
    dictionary: Option<Vec<u8>>,
}

/// Consecutive chunks of one page, with their stored bytes.
pub struct ChunkRange<'a> {
    pub page: &'a PageDecoder,
    pub numbers: Range<usize>,
    pub bytes: &'a [u8],
}

impl PageDecoder {
    pub fn supports(layout: &PageLayout, data_type: &DataType) -> bool {
        let is_word = matches!(data_type.primitive_width(), Some(1 | 2 | 4 | 8));
        (is_word || matches!(data_type, DataType::Utf8 | DataType::Binary))
            && PageFormat::of(layout).is_some()
    }

    /// Parses a page's chunk table and dictionary. Returns `None` for an unsupported layout.
    pub fn new(layout: &PageLayout, chunk_table: &[u8], dictionary: &[u8]) -> Option<Self> {
        let format = PageFormat::of(layout)?;
        let (mut row, mut byte) = (0, 0);
        let mut starts = Vec::with_capacity(chunk_table.len() / format.size_bytes + 1);
        for word in chunk_table.chunks_exact(format.size_bytes).map(read_le) {
            starts.push((row, byte));
            row += 1 << (word & 15);
            byte += ((word >> 4) + 1) * ALIGNMENT;
        }
        starts.push((format.rows, byte));
        let dictionary = (format.dictionary.as_ref())
            .map(|value_encoding| value_encoding.unpack(dictionary, &mut Vec::new()).to_vec());
        Some(Self { format, starts, dictionary })
    }

    /// Finds the chunks that hold `rows`. Returns their numbers, their byte range in the page's
    /// buffer of chunks, and their first row.
    pub fn locate(&self, rows: Range<usize>) -> (Range<usize>, Range<usize>, usize) {
        let first = self.starts.partition_point(|&(row, _)| row <= rows.start) - 1;
        let end = self.starts.partition_point(|&(row, _)| row < rows.end);
        (first..end, self.starts[first].1..self.starts[end].1, self.starts[first].0)
    }
}

/// Decodes all rows of `runs` into one array, whose type [`PageDecoder::supports`].
pub fn decode(runs: &[ChunkRange], data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    match data_type.primitive_width() {
        Some(1) => decode_as::<WordDecoder<u8>>(runs, data_type),
        Some(2) => decode_as::<WordDecoder<u16>>(runs, data_type),
        Some(4) => decode_as::<WordDecoder<u32>>(runs, data_type),
        Some(_) => decode_as::<WordDecoder<u64>>(runs, data_type),
        None => decode_as::<StringDecoder>(runs, data_type),
    }
}

/// Decodes chunks of one kind of value into a growing array.
trait ArrayDecoder {
    fn with_capacity(rows: usize) -> Self;
    fn push(&mut self, value_encoding: &ValueEncoding, chunk: &Chunk);
    fn push_items(&mut self, dictionary: &[u8], indices: &[u32]);
    fn finish(self, nulls: NullBufferBuilder, data_type: &DataType)
    -> Result<ArrayRef, ArrowError>;
}

/// The value buffers of one chunk, after LZ4 or zstd has been undone. Only run-length encoding has
/// a second buffer.
struct Chunk<'a> {
    count: usize,
    first: &'a [u8],
    second: &'a [u8],
}

struct PageFormat {
    rows: usize,
    values: ValueEncoding,
    dictionary: Option<ValueEncoding>,
    has_nulls: bool,
    buffers: usize,
    size_bytes: usize,
}

impl PageFormat {
    fn of(layout: &PageLayout) -> Option<Self> {
        let Some(Layout::MiniBlockLayout(layout)) = &layout.layout else { return None };
        let nulls = layout.def_compression.as_ref();
        if layout.layers.len() != 1 || nulls.is_some_and(|n| *n != proto::packed_levels(1)) {
            return None;
        }
        Some(Self {
            rows: layout.num_items as usize,
            values: ValueEncoding::of(layout.value_compression.as_ref()?)?,
            dictionary: match &layout.dictionary {
                Some(encoding) => Some(ValueEncoding::of(encoding)?),
                None => None,
            },
            has_nulls: nulls.is_some(),
            buffers: layout.num_buffers as usize,
            size_bytes: if layout.has_large_chunk { 4 } else { 2 },
        })
    }

    /// Splits a chunk into its definition levels and its two value buffers. A buffer that the chunk
    /// lacks is empty.
    fn split<'a>(&self, chunk: &'a [u8]) -> [&'a [u8]; 3] {
        let sizes_at = if self.has_nulls { 4 } else { 2 };
        let header_end = sizes_at + self.buffers * self.size_bytes;
        let value_sizes = chunk[sizes_at..header_end].chunks(self.size_bytes);
        let mut sizes = [&chunk[2..sizes_at]].into_iter().chain(value_sizes).map(read_le);
        let mut end = header_end;
        std::array::from_fn(|_| {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + sizes.next().unwrap_or(0);
            &chunk[start..end]
        })
    }
}

fn decode_as<V: ArrayDecoder>(
    runs: &[ChunkRange],
    data_type: &DataType,
) -> Result<ArrayRef, ArrowError> {
    let rows_of = |run: &ChunkRange| {
        run.page.starts[run.numbers.end].0 - run.page.starts[run.numbers.start].0
    };
    let rows = runs.iter().map(rows_of).sum();
    let (mut values, mut nulls) = (V::with_capacity(rows), NullBufferBuilder::new(rows));
    let (mut scratch, mut indices) = (Vec::new(), Vec::new());

    for ChunkRange { page, numbers, bytes } in runs {
        let starts = &page.starts[numbers.start..=numbers.end];
        for (start, end) in starts.iter().zip(&starts[1..]) {
            let (format, count) = (&page.format, end.0 - start.0);
            let [levels, first, second] = format.split(&bytes[start.1 - starts[0].1..]);
            match format.has_nulls {
                true => push_validity(levels, count, &mut nulls),
                false => nulls.append_n_non_nulls(count),
            }
            let chunk = Chunk { count, first: format.values.unpack(first, &mut scratch), second };
            match &page.dictionary {
                Some(dictionary) => {
                    words::read_indices(&format.values, &chunk, &mut indices);
                    values.push_items(dictionary, &indices);
                }
                None => values.push(&format.values, &chunk),
            }
        }
    }
    values.finish(nulls, data_type)
}

/// Appends the validity of `count` rows, from one-bit definition levels as `Levels::pack` writes
/// them.
fn push_validity(packed: &[u8], count: usize, nulls: &mut NullBufferBuilder) {
    const PACKED_BYTES: usize = BLOCK / 8;
    let mut levels = [0u16; BLOCK];
    for (bytes, start) in packed.chunks(PACKED_BYTES).zip((0..count).step_by(BLOCK)) {
        let rows = BLOCK.min(count - start);
        match rows * 2 <= PACKED_BYTES {
            true => bytemuck::cast_slice_mut(&mut levels[..rows]).copy_from_slice(bytes),
            false => bitpack::unpack(bytes, 1, &mut levels),
        }
        // The multiplication gathers the low bit of each of eight bytes into the top byte.
        let bytes = levels.map(|level| u8::from(level == 0));
        let bits = bytes.as_chunks().0.iter().map(|&eight| {
            (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
        });
        nulls.append_buffer(&BooleanBuffer::new(bits.collect::<Vec<_>>().into(), 0, rows).into());
    }
}

/// Reads a little-endian unsigned integer of up to eight bytes.
fn read_le(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |read_le, &byte| read_le << 8 | usize::from(byte))
}
