//! Decompresses gzip and zstd in pieces of bounded size, so that a small file cannot fill the
//! memory.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use lancewright_file::Result;
use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, get_error_name};

use super::PIECE_BYTES;
use crate::errors::damaged;

const GZIP_WINDOW_BITS: u8 = 15;

pub enum Decompressor {
    Gzip(Decompress),
    Zstd(DCtx<'static>),
}

impl Decompressor {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, ..] => Some(Self::Gzip(Decompress::new_gzip(GZIP_WINDOW_BITS))),
            // The second pattern is a skippable frame, with which pzstd begins a file.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Some(Self::Zstd(DCtx::create()))
            }
            _ => None,
        }
    }

    pub fn name(&self) -> &'static str {
        if matches!(self, Self::Gzip(_)) { "gzip" } else { "zstd" }
    }

    /// Decompresses a stream. Consecutive gzip members or zstd frames are read as one file.
    pub fn decompress(
        self,
        compressed: BoxStream<'static, Result<Bytes>>,
        label: Arc<str>,
    ) -> BoxStream<'static, Result<Bytes>> {
        let start = DecompressedStream {
            decompressor: self,
            compressed,
            label,
            input: Bytes::new(),
            is_between_members: false,
        };
        let next = async |mut state: DecompressedStream| {
            Ok(state.next().await?.map(|piece| (piece, state)))
        };
        stream::try_unfold(start, next).boxed()
    }

    /// Decompresses into the spare capacity of `out`. Returns the input bytes consumed, and whether
    /// a member or frame has ended.
    fn step(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<(usize, bool), String> {
        match self {
            Self::Gzip(gzip) => {
                let before = gzip.total_in();
                let status = gzip.decompress_vec(input, out, FlushDecompress::None);
                let has_ended = status.map_err(|error| error.to_string())? == Status::StreamEnd;
                let consumed = (gzip.total_in() - before) as usize;
                if has_ended {
                    *gzip = Decompress::new_gzip(GZIP_WINDOW_BITS);
                }
                Ok((consumed, has_ended))
            }
            Self::Zstd(zstd) => {
                let (mut input, filled) = (InBuffer::around(input), out.len());
                let wanted =
                    zstd.decompress_stream(&mut OutBuffer::around_pos(out, filled), &mut input);
                Ok((input.pos(), wanted.map_err(get_error_name)? == 0))
            }
        }
    }
}

struct DecompressedStream {
    decompressor: Decompressor,
    compressed: BoxStream<'static, Result<Bytes>>,
    label: Arc<str>,
    input: Bytes,
    is_between_members: bool,
}

impl DecompressedStream {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        let (mut out, name) = (Vec::with_capacity(PIECE_BYTES), self.decompressor.name());
        loop {
            if self.is_between_members {
                // Tape tools pad archives with zeros.
                self.input.advance(self.input.iter().take_while(|&&byte| byte == 0).count());
            }
            if !(self.is_between_members && self.input.is_empty()) {
                let step = self.decompressor.step(&self.input, &mut out);
                let (consumed, has_ended) =
                    step.map_err(|cause| damaged(&self.label, name, cause))?;
                self.input.advance(consumed);
                self.is_between_members = has_ended;
            }
            if out.len() == out.capacity() || (self.input.is_empty() && !out.is_empty()) {
                // A small file can decompress for hours. Yielding lets the task be cancelled
                // meanwhile.
                tokio::task::coop::consume_budget().await;
                return Ok(Some(out.into()));
            }
            if self.input.is_empty() {
                match self.compressed.try_next().await? {
                    Some(piece) => self.input = piece,
                    None if self.is_between_members => return Ok(None),
                    None => return Err(damaged(&self.label, name, "it ends too early")),
                }
            }
        }
    }
}
