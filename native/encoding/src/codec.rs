//! LZ4 and zstd compression, with the length prefix that Lance puts before a compressed buffer.

use std::cell::RefCell;

use zstd::zstd_safe::{CCtx, CParameter, DCtx, InBuffer, OutBuffer, zstd_sys::ZSTD_EndDirective};

use crate::Compression;

const ZSTD_LEVEL: i32 = 3;

/// The bytes reserved for the header of each additional zstd block.
const ZSTD_BLOCK_OVERHEAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Lz4,
    Zstd,
}

thread_local! {
    static ZSTD: RefCell<CCtx<'static>> = RefCell::new({
        let mut context = CCtx::create();
        context.set_parameter(CParameter::CompressionLevel(ZSTD_LEVEL)).expect("a valid level");
        context
    });
    static UNZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

impl Codec {
    pub fn of(compression: Compression) -> Option<Self> {
        match compression {
            Compression::None => None,
            Compression::Fast => Some(Self::Lz4),
            Compression::Small => Some(Self::Zstd),
        }
    }

    /// Whether compressing `before` bytes to `after` saves enough to justify this codec's CPU time.
    pub fn is_worthwhile(self, before: usize, after: usize) -> bool {
        let percent = if self == Self::Lz4 { 65 } else { 97 };
        after * 100 < before * percent
    }

    /// Compresses `input`, and appends it to `out`.
    ///
    /// `input` consists of `streams` equal parts, as after a byte-stream-split. zstd ends a block
    /// after each part, so that each gets its own entropy tables.
    pub fn compress(self, input: &[u8], streams: usize, out: &mut Vec<u8>) {
        match self {
            Self::Lz4 => compress_lz4(input, out),
            Self::Zstd => ZSTD.with_borrow_mut(|zstd| compress_zstd(zstd, input, streams, out)),
        }
    }

    /// Decompresses `stored` into `scratch`. Panics unless [`Self::compress`] wrote `stored`.
    pub fn decompress<'a>(self, stored: &[u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        // The length prefix has 4 bytes for LZ4 and 8 for zstd. A page is under 2 GiB, so the first
        // 4 are enough for both.
        let length = u32::from_le_bytes(*stored.first_chunk().expect("a length")) as usize;
        scratch.resize(length.max(scratch.len()), 0);
        let out = &mut scratch[..length];
        let written = match self {
            Self::Lz4 => lz4::block::decompress_to_buffer(stored, None, out).ok(),
            Self::Zstd => UNZSTD.with_borrow_mut(|zstd| zstd.decompress(out, &stored[8..]).ok()),
        };
        assert_eq!(written, Some(length), "a chunk decompresses to its length");
        out
    }

    pub fn compressed_len(self, input: &[u8], streams: usize) -> usize {
        let mut out = Vec::new();
        self.compress(input, streams, &mut out);
        out.len()
    }
}

fn compress_lz4(input: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    let bound = lz4::block::compress_bound(input.len()).expect("a page is under 2 GiB");
    out.resize(start + size_of::<u32>() + bound, 0);
    let written = lz4::block::compress_to_buffer(input, None, true, &mut out[start..]);
    out.truncate(start + written.expect("the buffer has room for the worst case"));
}

fn compress_zstd(zstd: &mut CCtx, input: &[u8], streams: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(input.len() as u64).to_le_bytes());
    out.reserve(zstd::zstd_safe::compress_bound(input.len()) + streams * ZSTD_BLOCK_OVERHEAD);
    // In byte streams of numbers most short matches are accidental, and cost more than the bytes
    // that they replace. So zstd looks only for long, near ones there. 0 selects the level's
    // default.
    let (min_match, hash_log) = if streams > 1 { (7, 6) } else { (0, 0) };
    for parameter in [
        CParameter::MinMatch(min_match),
        CParameter::HashLog(hash_log),
        CParameter::ChainLog(hash_log),
    ] {
        zstd.set_parameter(parameter).expect("a valid setting");
    }
    zstd.set_pledged_src_size(Some(input.len() as u64)).expect("the last frame was ended");
    let start = out.len();
    let mut output = OutBuffer::around_pos(out, start);
    for stream in 0..streams {
        let part = &input[input.len() * stream / streams..input.len() * (stream + 1) / streams];
        let directive = match stream + 1 == streams {
            true => ZSTD_EndDirective::ZSTD_e_end,
            false => ZSTD_EndDirective::ZSTD_e_flush,
        };
        let unwritten = zstd.compress_stream2(&mut output, &mut InBuffer::around(part), directive);
        assert_eq!(unwritten, Ok(0), "the buffer has room for the worst case");
    }
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn both_codecs_round_trip_after_other_output() {
        let mut scratch = Vec::new();
        check(300, |rng| {
            let (codec, streams) = (pick(rng, &[Codec::Lz4, Codec::Zstd]), pick(rng, &[1, 4, 8]));
            let (length, max) = (pick(rng, &[0, 1, 7, 1000, 70_000]), pick(rng, &[0, 3, 255]));
            let input: Vec<u8> = (0..length).map(|_| rng.u8(..=max)).collect();
            let mut out = vec![1, 2, 3];
            codec.compress(&input, streams, &mut out);
            assert_eq!(out[..3], [1, 2, 3]);
            assert_eq!(codec.decompress(&out[3..], &mut scratch), input);
        });
    }
}
