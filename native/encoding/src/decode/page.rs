//! What the chunks of one page share: the layout, the chunk table and the dictionary.

use std::ops::Range;

use arrow_schema::DataType;
use lance_encoding::format::pb21::{MiniBlockLayout, PageLayout, page_layout::Layout};

use super::{
    layers::{LayerLevels, LevelEncoding},
    read_le,
    value_encoding::ValueEncoding,
    zipped::ZippedRows,
};
use crate::{mini_block::ALIGNMENT, proto};

/// Finds the chunks of one page. A full-zip page, or one of nulls alone, counts as having a chunk for
/// each row.
pub struct PageDecoder {
    pub(super) format: Format,
    pub(super) layers: Vec<LayerLevels>,
    pub(super) dictionary: Option<Vec<u8>>,
    /// Where each chunk starts, followed by the page's end.
    starts: Vec<ChunkStart>,
}

pub(super) enum Format {
    Nulls,
    Chunks(ChunkFormat),
    Zipped(ZippedRows),
}

#[derive(Clone, Copy, Default)]
struct ChunkStart {
    /// The number of rows that end in earlier chunks.
    row: usize,
    value: usize,
    byte: usize,
    /// Whether the chunk's first entries belong to a list that an earlier chunk began.
    continues_row: bool,
}

pub(super) struct ChunkFormat {
    pub values: ValueEncoding,
    pub repetitions: Option<LevelEncoding>,
    pub definitions: Option<LevelEncoding>,
    dictionary: Option<ValueEncoding>,
    buffers: usize,
    size_bytes: usize,
}

impl PageDecoder {
    /// Whether a page can be decoded as a leaf of `data_type`. `lists` says which of the layers
    /// around the leaf are lists, from the leaf outwards.
    pub fn supports(layout: &PageLayout, data_type: &DataType, lists: &[bool]) -> bool {
        let has_layers = |layers: Vec<LayerLevels>| {
            layers.iter().map(|layer| layer.is_list).eq([false].iter().chain(lists).copied())
        };
        let blocks = match &layout.layout {
            Some(Layout::MiniBlockLayout(blocks)) => blocks,
            Some(Layout::FullZipLayout(zipped)) => {
                return ZippedRows::new(zipped, &[]).is_some_and(|it| it.values.holds(data_type))
                    && LayerLevels::all_of(&zipped.layers).is_some_and(has_layers);
            }
            _ => return *layout == proto::all_null() && lists.is_empty() && has_decoder(data_type),
        };
        let has_type = |format: ChunkFormat| match &format.dictionary {
            Some(items) => items.holds(data_type) && matches!(format.values.bits, 8 | 16 | 32),
            None => format.values.holds(data_type),
        };
        has_decoder(data_type)
            && blocks.repetition_index_depth == u32::from(lists.contains(&true))
            && blocks.rep_compression.is_some() == lists.contains(&true)
            && LayerLevels::all_of(&blocks.layers).is_some_and(has_layers)
            && ChunkFormat::of(blocks).is_some_and(has_type)
    }

    /// The index of the buffer that holds a page's chunks.
    pub fn buffer_of_chunks(layout: &PageLayout) -> usize {
        usize::from(!matches!(layout.layout, Some(Layout::FullZipLayout(_))))
    }

    /// Parses a page. `buffers` are all of its buffers but the one that holds the chunks.
    /// Returns `None` for an unsupported layout.
    pub fn new(layout: &PageLayout, buffers: &[&[u8]]) -> Option<Self> {
        let without_chunks = |format, layers| {
            let layers = LayerLevels::all_of(layers)?;
            Some(Self { format, layers, dictionary: None, starts: Vec::new() })
        };
        let blocks = match layout.layout.as_ref()? {
            Layout::MiniBlockLayout(blocks) => blocks,
            Layout::ConstantLayout(nulls) => return without_chunks(Format::Nulls, &nulls.layers),
            Layout::FullZipLayout(zipped) => {
                let rows = ZippedRows::new(zipped, buffers.first()?)?;
                return without_chunks(Format::Zipped(rows), &zipped.layers);
            }
            _ => return None,
        };
        let format = ChunkFormat::of(blocks)?;
        let index = format.repetitions.and(buffers.last()).map(|index| index.as_chunks::<16>().0);
        let (mut next, mut starts) = (ChunkStart::default(), Vec::new());
        for (number, word) in buffers[0].chunks_exact(format.size_bytes).map(read_le).enumerate() {
            starts.push(next);
            next.value += 1 << (word & 15);
            next.byte += ((word >> 4) + 1) * ALIGNMENT;
            if let Some(index) = index {
                next.row += read_le(&index[number][..8]);
                next.continues_row = read_le(&index[number][8..]) > 0;
            } else {
                next.row = next.value;
            }
        }
        next.value = blocks.num_items as usize;
        starts
            .push(ChunkStart { row: if index.is_some() { next.row } else { next.value }, ..next });
        let dictionary = (format.dictionary.as_ref())
            .map(|value_encoding| value_encoding.unpack(buffers[1], &mut Vec::new()).to_vec());
        let layers = LayerLevels::all_of(&blocks.layers)?;
        Some(Self { format: Format::Chunks(format), layers, dictionary, starts })
    }

    /// Finds the chunks that hold `rows`. Returns their numbers, their byte range in the page's
    /// buffer of chunks, and the first row that they have any part of.
    pub fn locate(&self, rows: Range<usize>) -> (Range<usize>, Range<usize>, usize) {
        match &self.format {
            Format::Chunks(_) => {}
            Format::Nulls => return (rows.clone(), 0..0, rows.start),
            Format::Zipped(zipped) => {
                return (rows.clone(), zipped.bytes_of(rows.clone()), rows.start);
            }
        }
        let first_whole_row = |start: &ChunkStart| start.row + usize::from(start.continues_row);
        let first = self.starts.partition_point(|start| first_whole_row(start) <= rows.start) - 1;
        let end = self.starts.partition_point(|start| start.row < rows.end);
        (first..end, self.starts[first].byte..self.starts[end].byte, self.starts[first].row)
    }

    pub(super) fn values_in(&self, chunks: Range<usize>) -> usize {
        match self.format {
            Format::Chunks(_) => self.starts[chunks.end].value - self.starts[chunks.start].value,
            _ => chunks.len(),
        }
    }

    /// Splits `bytes`, which hold the chunks `numbers`. Gives each chunk's number of values too.
    pub(super) fn chunks<'a>(
        &'a self,
        numbers: Range<usize>,
        bytes: &'a [u8],
    ) -> impl Iterator<Item = (usize, &'a [u8])> {
        let starts = &self.starts[numbers.start..=numbers.end];
        let chunk = move |(start, end): (&ChunkStart, &ChunkStart)| {
            (end.value - start.value, &bytes[start.byte - starts[0].byte..])
        };
        starts.iter().zip(&starts[1..]).map(chunk)
    }
}

impl ChunkFormat {
    fn of(layout: &MiniBlockLayout) -> Option<Self> {
        /// `None` if the encoding is there but cannot be parsed.
        fn optional<E, T>(encoding: &Option<E>, parse: fn(&E) -> Option<T>) -> Option<Option<T>> {
            encoding.as_ref().map_or(Some(None), |encoding| parse(encoding).map(Some))
        }
        Some(Self {
            values: ValueEncoding::of(layout.value_compression.as_ref()?)?,
            repetitions: optional(&layout.rep_compression, LevelEncoding::of)?,
            definitions: optional(&layout.def_compression, LevelEncoding::of)?,
            dictionary: optional(&layout.dictionary, ValueEncoding::of)?,
            buffers: Some(layout.num_buffers as usize).filter(|&count| count <= 2)?,
            size_bytes: if layout.has_large_chunk { 4 } else { 2 },
        })
    }

    /// Splits a chunk into its number of level entries, its repetition levels, its definition
    /// levels and its two value buffers. A buffer that the chunk lacks is empty.
    pub fn split<'a>(&self, chunk: &'a [u8]) -> (usize, [&'a [u8]; 4]) {
        let mut at = 0;
        let mut number = |is_there: bool, bytes: usize| {
            let start = at;
            at += if is_there { bytes } else { 0 };
            read_le(&chunk[start..at])
        };
        let entries = number(true, 2);
        let sizes = [
            number(self.repetitions.is_some(), 2),
            number(self.definitions.is_some(), 2),
            number(true, self.size_bytes),
            number(self.buffers == 2, self.size_bytes),
        ];
        let buffers = sizes.map(|size| {
            let start = at.next_multiple_of(ALIGNMENT);
            at = start + size;
            &chunk[start..at]
        });
        (entries, buffers)
    }
}

fn has_decoder(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Boolean | Utf8 | Binary | LargeUtf8 | LargeBinary)
        || matches!(data_type.primitive_width(), Some(1 | 2 | 4 | 8 | 16))
}
