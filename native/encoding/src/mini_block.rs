//! The mini-block layout, for small values: a page is a sequence of chunks, each of which can be
//! decoded alone.

use arrow_buffer::Buffer;
use lance_encoding::format::pb21::{CompressiveEncoding, MiniBlockLayout, page_layout::Layout};

use crate::{
    Options, Page,
    codec::Codec,
    levels::{self, Levels, width_of},
    proto,
};

pub const ALIGNMENT: usize = 8;

/// The most that a chunk should hold before compression.
///
/// A point lookup decodes a whole chunk, so chunks are small unless LZ4 or zstd needs more input to
/// compress well.
#[derive(Clone, Copy)]
pub struct ChunkLimit {
    pub values: usize,
    pub bytes: usize,
}

impl ChunkLimit {
    pub fn new(codec: Option<Codec>, options: Options) -> Self {
        match codec {
            None => Self { values: 4096, bytes: 8 << 10 },
            Some(_) if !options.large_chunks => Self { values: 4096, bytes: 16 << 10 },
            Some(Codec::Lz4) => Self { values: 4096, bytes: 32 << 10 },
            Some(Codec::Zstd) => Self { values: 32768, bytes: 256 << 10 },
        }
    }

    /// The values per chunk when each takes `width` bytes.
    pub fn values_of(self, width: usize) -> usize {
        1 << (self.bytes / width).clamp(2, self.values).ilog2()
    }
}

/// The distinct values of a page whose chunks hold indices.
pub struct Dictionary {
    pub items: usize,
    pub encoding: CompressiveEncoding,
    pub bytes: Vec<u8>,
}

impl Dictionary {
    pub fn new(
        items: usize,
        encoding: CompressiveEncoding,
        raw: Vec<u8>,
        options: Options,
    ) -> Self {
        // Only 2.2 has compressed dictionaries.
        if let Some(codec) = Codec::of(options.compression).filter(|_| options.large_chunks) {
            let mut bytes = Vec::new();
            codec.compress(&raw, 1, &mut bytes);
            if codec.is_worthwhile(raw.len(), bytes.len()) {
                return Self { items, encoding: proto::compressed(Some(codec), encoding), bytes };
            }
        }
        Self { items, encoding, bytes: raw }
    }
}

/// Assembles a page, chunk by chunk.
pub struct MiniBlockBuilder<'a> {
    levels: &'a Levels,
    large_chunks: bool,
    rows: usize,
    value_buffers: usize,
    chunk_table: Vec<u8>,
    chunks: Vec<u8>,
    /// The current chunk's stored repetition levels and definition levels. Either may be empty.
    packed_levels: [Vec<u8>; 2],
    /// For a leaf inside lists: the number of level entries in the chunks so far.
    entries: usize,
    repetition_index: Vec<u64>,
}

impl<'a> MiniBlockBuilder<'a> {
    pub fn new(levels: &'a Levels, options: Options, expected_bytes: usize) -> Self {
        Self {
            levels,
            large_chunks: options.large_chunks,
            rows: 0,
            value_buffers: 1,
            chunk_table: Vec::new(),
            chunks: Vec::with_capacity(
                expected_bytes + expected_bytes / 8 + (levels.rows / 4).min(expected_bytes),
            ),
            packed_levels: Default::default(),
            entries: 0,
            repetition_index: Vec::new(),
        }
    }

    /// Adds a chunk of `count` values in one buffer, which `write` appends to its argument.
    /// In every chunk but the last, `count` is a power of two and at least 2.
    pub fn chunk(&mut self, count: usize, write: impl FnOnce(&mut Vec<u8>)) {
        self.chunk_of::<1>(count, write, &[]);
    }

    /// Adds a chunk of `count` values in two buffers, as run-length encoding has.
    pub fn chunk_pair(&mut self, count: usize, first: &[u8], second: &[u8]) {
        self.chunk_of::<2>(count, |out| out.extend_from_slice(first), second);
    }

    pub fn finish(self, values: CompressiveEncoding, dictionary: Option<Dictionary>) -> Page {
        assert_eq!(self.rows, self.levels.rows, "every row is in a chunk");
        let mut layout = MiniBlockLayout {
            def_compression: self.levels.encoding(),
            value_compression: Some(values),
            layers: self.levels.layers.clone(),
            num_buffers: self.value_buffers as u64,
            num_items: self.rows as u64,
            has_large_chunk: self.large_chunks,
            ..Default::default()
        };
        let mut buffers = vec![Buffer::from_vec(self.chunk_table), Buffer::from_vec(self.chunks)];
        if let Some(dictionary) = dictionary {
            layout.dictionary = Some(dictionary.encoding);
            layout.num_dictionary_items = dictionary.items as u64;
            buffers.push(Buffer::from_vec(dictionary.bytes));
        }
        if let Some(lists) = &self.levels.lists {
            let packed = |max: u16| proto::packed_levels(width_of(max.into()));
            layout.rep_compression = Some(packed(lists.depth));
            layout.def_compression =
                lists.definitions.as_ref().map(|_| packed(lists.max_definition));
            layout.layers = lists.layers.clone();
            layout.repetition_index_depth = 1;
            buffers.push(Buffer::from_vec(self.repetition_index));
        }
        Page { layout: proto::page(Layout::MiniBlockLayout(layout)), buffers, distinct_rows: None }
    }

    fn chunk_of<const BUFFERS: usize>(
        &mut self,
        count: usize,
        write_first: impl FnOnce(&mut Vec<u8>),
        second: &[u8],
    ) {
        let start = self.chunks.len();
        let size_bytes = if self.large_chunks { 4 } else { 2 };
        self.value_buffers = BUFFERS;

        let entries = self.pack_levels(count);
        let level_bytes = self.packed_levels.iter().map(Vec::len).filter(|&bytes| bytes > 0);
        let mut fits = true;
        for number in std::iter::once(entries).chain(level_bytes) {
            fits &= number <= usize::from(u16::MAX);
            self.chunks.extend_from_slice(&(number as u16).to_le_bytes());
        }
        let sizes_at = self.chunks.len();
        self.chunks.resize(sizes_at + BUFFERS * size_bytes, 0);
        self.align();
        for index in 0..self.packed_levels.len() {
            self.chunks.extend_from_slice(&self.packed_levels[index]);
            self.align();
        }

        let first_at = self.chunks.len();
        write_first(&mut self.chunks);
        let sizes = [self.chunks.len() - first_at, second.len()];
        self.align();
        self.chunks.extend_from_slice(second);
        self.align();
        for (index, size) in sizes[..BUFFERS].iter().enumerate() {
            self.chunks[sizes_at + index * size_bytes..][..size_bytes]
                .copy_from_slice(&size.to_le_bytes()[..size_bytes]);
        }

        self.rows += count;
        let is_last = self.rows == self.levels.rows;
        assert!(is_last || (count > 1 && count.is_power_of_two()), "a chunk of {count} values");
        let log_count = if is_last { 0 } else { u64::from(count.ilog2()) };
        let word = (((self.chunks.len() - start) / ALIGNMENT - 1) as u64) << 4 | log_count;
        if !fits || word >> (size_bytes * 8) != 0 {
            let lists =
                self.levels.lists.as_ref().expect("only the levels of lists can overfill a chunk");
            lists.has_overflowed.set(true);
        }
        self.chunk_table.extend_from_slice(&word.to_le_bytes()[..size_bytes]);
    }

    /// Packs the levels of the next `count` values, and returns the number of level entries.
    fn pack_levels(&mut self, count: usize) -> usize {
        self.packed_levels.iter_mut().for_each(Vec::clear);
        let [repetitions, definitions] = &mut self.packed_levels;
        let Some(lists) = &self.levels.lists else {
            if self.levels.width() == 0 {
                return 0;
            }
            self.levels.pack(self.rows..self.rows + count, definitions);
            return count;
        };
        let entries = match self.rows + count == self.levels.rows {
            true => self.entries..lists.repetitions.len(),
            false => lists.entries_of(self.entries, count),
        };
        levels::pack(
            &lists.repetitions[entries.clone()],
            width_of(lists.depth.into()),
            repetitions,
        );
        if let Some(all) = &lists.definitions {
            levels::pack(&all[entries.clone()], width_of(lists.max_definition.into()), definitions);
        }
        self.repetition_index.extend(lists.index_of(entries.clone()));
        self.entries = entries.end;
        entries.len()
    }

    fn align(&mut self) {
        self.chunks.resize(self.chunks.len().next_multiple_of(ALIGNMENT), 0);
    }
}
