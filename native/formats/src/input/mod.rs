//! Reads the bytes of local files, remote objects and streams, and decompresses gzip and zstd.

mod decompress;
mod seekable;

use std::{
    ops::Range,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use lancewright_file::{
    Result,
    read::{LocalSource, Source},
};

use decompress::Decompressor;
pub use seekable::{MAX_EXPANSION, Seekable, Spool, Window, WindowReader};
use tokio::time::{Instant, timeout_at};

use crate::options::{FileSplit, Format};

/// The size of the first read, which is enough to detect a file's format.
const HEAD_BYTES: u64 = 64 << 10;
pub const PIECE_BYTES: usize = 1 << 20;
const REMOTE_PIECE_BYTES: usize = 4 << 20;
const PARALLEL_REMOTE_READS: usize = 4;

/// One file or stream to import.
pub struct Input {
    /// The input's name in error messages.
    pub label: Arc<str>,
    pub source: InputSource,
    /// The format that the file's name suggests.
    pub hint: Option<Format>,
    /// The keys and values of the `key=value` folders in the file's path.
    pub folders: Vec<(String, Option<String>)>,
    /// Ascending byte offsets. The import reports a [`SplitPoint`] near each.
    pub split_offsets: Vec<u64>,
    /// If set, only this split of the file is read.
    pub split: Option<FileSplit>,
}

#[derive(Clone)]
pub enum InputSource {
    Local {
        path: PathBuf,
        size: u64,
    },
    Remote {
        source: Arc<dyn Source>,
        size: u64,
    },
    /// A stream, which can be read only once. Each call gives the next bytes, and no bytes at the
    /// end.
    Stream(Arc<dyn Fn() -> futures::future::BoxFuture<'static, Result<Bytes>> + Send + Sync>),
}

impl InputSource {
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Local { size, .. } | Self::Remote { size, .. } => Some(*size),
            Self::Stream(_) => None,
        }
    }

    /// Reads the byte range `within`, in pieces. A stream ignores the range, and gives all its
    /// bytes.
    fn pieces(&self, within: Range<u64>) -> BoxStream<'static, Result<Bytes>> {
        let ranges = |size: u64, step: usize| {
            let (second, end) = (within.start + HEAD_BYTES, within.end.min(size));
            let rest = (second..end).step_by(step).map(move |at| at..end.min(at + step as u64));
            (Some(within.start..end.min(second)).filter(|head| !head.is_empty()), rest)
        };
        match self.clone() {
            Self::Local { path, size } => {
                let (file, (head, rest)) = (LocalSource::new(path), ranges(size, PIECE_BYTES));
                stream::iter(head.into_iter().chain(rest).map(move |range| file.read_now(range)))
                    .boxed()
            }
            Self::Remote { source, size } => {
                let read = move |range: Range<u64>| {
                    let source = source.clone();
                    async move { source.read(range).await }
                };
                let (head, rest) = ranges(size, REMOTE_PIECE_BYTES);
                let rest = stream::iter(rest).map(read.clone()).buffered(PARALLEL_REMOTE_READS);
                stream::iter(head).then(read).chain(rest).boxed()
            }
            Self::Stream(next) => {
                let pieces = stream::repeat_with(move || next()).then(|piece| piece);
                pieces.try_take_while(|piece| std::future::ready(Ok(!piece.is_empty()))).boxed()
            }
        }
    }
}

/// Reads a file sequentially, and decompresses it if it is gzip or zstd.
pub struct Reader {
    pub label: Arc<str>,
    pub compression: Option<&'static str>,
    /// What has been read and not yet taken.
    pub buffer: Vec<u8>,
    pub is_at_end: bool,
    pub max_wait: Option<Duration>,
    /// With `max_wait`: the time at which the buffered bytes must be passed on, even if more are
    /// wanted.
    pub deadline: Option<Instant>,
    source: InputSource,
    pieces: BoxStream<'static, Result<Bytes>>,
    stored_bytes: Arc<AtomicU64>,
}

impl Reader {
    pub async fn open(
        label: Arc<str>,
        source: InputSource,
        max_wait: Option<Duration>,
    ) -> Result<Self> {
        let stored_bytes = Arc::new(AtomicU64::new(0));
        let count = stored_bytes.clone();
        let pieces = source
            .pieces(0..u64::MAX)
            .inspect_ok(move |piece| _ = count.fetch_add(piece.len() as u64, Relaxed));
        let (buffer, pieces) = (Vec::new(), pieces.boxed());
        let mut this = Self {
            label,
            compression: None,
            buffer,
            is_at_end: false,
            max_wait,
            deadline: None,
            source,
            pieces,
            stored_bytes,
        };
        this.fill_or_time_out(16).await?;
        if let Some(compression) = Decompressor::of(&this.buffer) {
            let head = stream::iter([Ok(Bytes::from(std::mem::take(&mut this.buffer)))]);
            let rest = std::mem::replace(&mut this.pieces, stream::empty().boxed());
            let compressed =
                head.chain(rest.take(if this.is_at_end { 0 } else { usize::MAX })).boxed();
            (this.compression, this.is_at_end) = (Some(compression.name()), false);
            this.deadline = None;
            this.pieces = compression.decompress(compressed, this.label.clone());
        }
        Ok(this)
    }

    /// Reads until the buffer holds `bytes`. Returns false if the file ends first.
    pub async fn fill(&mut self, bytes: usize) -> Result<bool> {
        while self.buffer.len() < bytes && !self.is_at_end {
            match self.pieces.try_next().await? {
                Some(piece) if self.buffer.is_empty() => self.buffer = piece.into(),
                Some(piece) => self.buffer.extend_from_slice(&piece),
                None => self.is_at_end = true,
            }
        }
        Ok(self.buffer.len() >= bytes)
    }

    /// Reads until the buffer holds `bytes`, the file ends, or `max_wait` has passed since the
    /// first unconsumed byte arrived.
    pub async fn fill_or_time_out(&mut self, bytes: usize) -> Result<()> {
        let Some(max_wait) = self.max_wait else { return self.fill(bytes).await.map(drop) };
        if self.deadline.is_none() {
            self.fill(self.buffer.len() + 1).await?;
        }
        let deadline = *self.deadline.get_or_insert_with(|| Instant::now() + max_wait);
        timeout_at(deadline, self.fill(bytes)).await.unwrap_or(Ok(false)).map(drop)
    }

    /// Discards the buffer, and reads only the range `bytes` from now on. The file must not be
    /// compressed.
    pub fn jump_to(&mut self, bytes: Range<u64>) {
        (self.pieces, self.is_at_end) = (self.source.pieces(bytes), false);
        self.buffer.clear();
    }

    /// Removes and returns the first `bytes` of the buffer.
    pub fn take(&mut self, bytes: usize) -> Vec<u8> {
        let rest = self.buffer.split_off(bytes);
        std::mem::replace(&mut self.buffer, rest)
    }

    /// The bytes that have been fetched so far, counted before decompression.
    pub fn progress(&self) -> u64 {
        self.stored_bytes.load(Relaxed)
    }
}
