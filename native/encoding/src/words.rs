//! Chooses and writes the encoding of 8- to 64-bit values, dictionary indices among them.

use bytemuck::cast_slice;

use crate::{
    Compression, Options, Page,
    bitpack::{self, BLOCK, Word},
    codec::Codec,
    levels::Levels,
    mini_block::{ChunkLimit, Dictionary, MiniBlockBuilder},
    proto,
    segments::Segments,
};

/// The blocks that are sampled to compare the lightweight encodings.
const SAMPLE_BLOCKS: usize = 6;

/// The values in a run-length encoded chunk. Even if every run has length 1, they fit the 32 KiB of
/// a 2.1 chunk.
const RUN_CHUNK: usize = 2048;

/// The least input for which LZ4 or zstd saves more than its framing costs.
pub const MIN_CODEC_BYTES: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    Flat,
    Bitpacked,
    Rle,
    Compressed(Codec),
    /// Byte-stream-split, then compressed. The format has it for 32 and 64 bits only.
    ByteStreamSplit(Codec),
}

/// An encoding for a page of words, and the page size that a sample predicts for it.
#[derive(Clone, Copy, Debug)]
pub struct WordEncoding {
    method: Method,
    pub bytes: usize,
}

impl WordEncoding {
    /// Chooses among the flat, bit-packed and run-length encodings.
    pub fn lightweight<T: Word>(values: &Segments<&[T]>, options: Options) -> Self {
        let flat = Self { method: Method::Flat, bytes: values.rows() * size_of::<T>() };
        if options.compression == Compression::None {
            return flat;
        }
        let blocks = values.rows().div_ceil(BLOCK);
        let (mut sampled, mut sampled_blocks, mut packed_bytes, mut runs) = (0, 0, 0, 0);
        for block in values.ranges(BLOCK).step_by(blocks.div_ceil(SAMPLE_BLOCKS)) {
            let block = values.slice(block);
            sampled += block.len();
            sampled_blocks += 1;
            packed_bytes += bitpack::width_of(&block) * BLOCK / 8 + 16;
            runs += 4 + block.windows(2).filter(|pair| pair[0] != pair[1]).count();
        }
        let packed =
            Self { method: Method::Bitpacked, bytes: packed_bytes * blocks / sampled_blocks };
        let runs_bytes = runs * (size_of::<T>() + 1) * values.rows() / sampled;
        // Run-length encoding is slower to write and to read, so it must save at least a fifth.
        let best = if packed.bytes < flat.bytes { packed } else { flat };
        if runs_bytes * 5 < best.bytes * 4 {
            return Self { method: Method::Rle, bytes: runs_bytes };
        }
        best
    }

    /// Returns an encoding with LZ4 or zstd if a trial on one chunk shows it to be worthwhile, else
    /// `self`.
    pub fn or_compressed<T: Word>(self, values: &Segments<&[T]>, options: Options) -> Self {
        let Some(codec) = Codec::of(options.compression) else { return self };
        // LZ4 has no entropy coder, so it rarely beats values that already take under a byte.
        if self.bytes < MIN_CODEC_BYTES || (codec == Codec::Lz4 && self.bytes <= values.rows()) {
            return self;
        }
        let count = ChunkLimit::new(Some(codec), options).values_of(size_of::<T>());
        let sample = &*values.middle(count);
        let trial = |method, bytes: &[u8], streams| Self {
            method,
            bytes: codec.compressed_len(bytes, streams) * values.rows() / sample.len(),
        };
        let mut best = trial(Method::Compressed(codec), cast_slice(sample), 1);
        if size_of::<T>() >= 4 {
            let mut streams = Vec::new();
            split_bytes(sample, &mut streams);
            let split = trial(Method::ByteStreamSplit(codec), &streams, size_of::<T>());
            best = if split.bytes <= best.bytes { split } else { best };
        }
        if codec.is_worthwhile(self.bytes, best.bytes) { best } else { self }
    }

    pub fn encode<T: Word>(
        self,
        values: &Segments<&[T]>,
        dictionary: Option<Dictionary>,
        levels: &Levels,
        options: Options,
    ) -> Page {
        let width = size_of::<T>();
        let chunks = |codec| values.chunks(ChunkLimit::new(codec, options).values_of(width));
        let mut page = MiniBlockBuilder::new(levels, options, self.bytes);
        let encoding = match self.method {
            Method::Flat => {
                for chunk in chunks(None) {
                    page.chunk(chunk.len(), |out| out.extend_from_slice(cast_slice(&chunk)));
                }
                proto::flat(width * 8)
            }
            Method::Bitpacked => {
                write_packed(values, &mut page);
                proto::inline_bitpacking(width * 8)
            }
            Method::Rle => {
                write_runs(values, &mut page);
                proto::run_lengths(width * 8)
            }
            Method::Compressed(codec) => {
                for chunk in chunks(Some(codec)) {
                    page.chunk(chunk.len(), |out| codec.compress(cast_slice(&chunk), 1, out));
                }
                proto::compressed(Some(codec), proto::flat(width * 8))
            }
            Method::ByteStreamSplit(codec) => {
                let mut streams = Vec::new();
                for chunk in chunks(Some(codec)) {
                    split_bytes(&chunk, &mut streams);
                    page.chunk(chunk.len(), |out| codec.compress(&streams, width, out));
                }
                proto::compressed(Some(codec), proto::byte_stream_split(width * 8))
            }
        };
        page.finish(encoding, dictionary)
    }
}

fn write_packed<T: Word>(values: &Segments<&[T]>, page: &mut MiniBlockBuilder) {
    let mut packed = Vec::with_capacity(BLOCK + 1);
    for block in values.chunks(BLOCK) {
        let width = bitpack::width_of(&block);
        packed.clear();
        packed.push(T::from_width(width));
        bitpack::pack(&block, width, &mut packed);
        page.chunk(block.len(), |out| out.extend_from_slice(cast_slice(&packed)));
    }
}

fn write_runs<T: Word>(values: &Segments<&[T]>, page: &mut MiniBlockBuilder) {
    let mut heads = [T::zeroed(); RUN_CHUNK];
    let mut lengths = [0u8; RUN_CHUNK];
    for chunk in values.chunks(RUN_CHUNK) {
        // The loop has no branches, because the CPU would mispredict the ends of short runs.
        let (mut run, mut length, mut previous) = (0, 0u8, chunk[0]);
        for &value in &*chunk {
            let starts_run = (value != previous) | (length == u8::MAX);
            run += usize::from(starts_run);
            length = length * u8::from(!starts_run) + 1;
            previous = value;
            heads[run % RUN_CHUNK] = value;
            lengths[run % RUN_CHUNK] = length;
        }
        page.chunk_pair(chunk.len(), cast_slice(&heads[..=run]), &lengths[..=run]);
    }
}

/// Sets `out` to every value's first byte, then every value's second byte, and so on.
fn split_bytes<T: Word>(values: &[T], out: &mut Vec<u8>) {
    out.resize(size_of_val(values), 0);
    for (position, stream) in out.chunks_exact_mut(values.len()).enumerate() {
        for (byte, &value) in stream.iter_mut().zip(values) {
            *byte = (Into::<u64>::into(value) >> (position * 8)) as u8;
        }
    }
}
