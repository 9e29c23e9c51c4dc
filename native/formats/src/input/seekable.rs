//! Random access to an input, for formats whose metadata is in a footer.

use std::{
    fs::File,
    io::{self, SeekFrom, Write},
    ops::Range,
    sync::Arc,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use lancewright_file::{
    Error, Result,
    read::{LocalSource, Source},
};

use super::{InputSource, PARALLEL_REMOTE_READS, PIECE_BYTES, REMOTE_PIECE_BYTES, Reader};
use crate::errors::limit_exceeded;

/// The most bytes that are spooled in memory. More go to a temporary file.
const MAX_MEMORY_BYTES: usize = 64 << 20;

/// The limit on the decompressed size of a spooled file is `MAX_EXPANSION` times its stored size,
/// plus `EXPANSION_ALLOWANCE`.
pub const MAX_EXPANSION: u64 = 200;
const EXPANSION_ALLOWANCE: u64 = 256 << 20;

pub struct Seekable {
    pub size: u64,
    location: Location,
}

enum Location {
    Local(Window),
    Remote(Arc<dyn Source>),
}

/// A byte range of a file that is in memory or on a local disk, and so can be read synchronously.
/// Offsets count from the start of the file.
#[derive(Clone)]
pub struct Window {
    pub range: Range<u64>,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Memory(Bytes),
    File(Arc<LocalSource>),
}

impl Seekable {
    /// Makes an input seekable. A stream or a compressed file is first spooled to memory or a
    /// temporary file.
    pub async fn new(mut reader: Reader) -> Result<Self> {
        let window = match (&reader.source, reader.compression) {
            (InputSource::Remote { source, size }, None) if reader.progress() < *size => {
                return Ok(Self { size: *size, location: Location::Remote(source.clone()) });
            }
            (InputSource::Local { path, size }, None) => Window {
                range: 0..*size,
                content: Content::File(Arc::new(LocalSource::new(path.clone()))),
            },
            _ => {
                let mut spool = Spool::default();
                while reader.fill(PIECE_BYTES).await? || !reader.buffer.is_empty() {
                    spool.push(&std::mem::take(&mut reader.buffer))?;
                    if spool.size > reader.progress() * MAX_EXPANSION + EXPANSION_ALLOWANCE {
                        let message =
                            format!("it unpacks to more than {MAX_EXPANSION} times its size.");
                        return Err(limit_exceeded(message)
                            .with_remedy("unpack it first")
                            .at(&reader.label, None));
                    }
                }
                spool.into_window(0)
            }
        };
        Ok(Self { size: window.range.end, location: Location::Local(window) })
    }

    /// Reads `range`. Returns `None` if it is not within the file.
    pub async fn read(&self, range: Range<u64>) -> Result<Option<Bytes>> {
        match &self.location {
            _ if range.start > range.end || range.end > self.size => Ok(None),
            Location::Local(window) => window.read(range),
            Location::Remote(source) => source.read(range).await.map(Some),
        }
    }

    /// Returns a window that covers at least the part of `range` within the file. For a remote
    /// file, this fetches the bytes.
    pub async fn window(&self, range: Range<u64>) -> Result<Window> {
        let source = match &self.location {
            Location::Local(window) => return Ok(window.clone()),
            Location::Remote(source) => source,
        };
        let end = range.end.min(self.size);
        let reads = (range.start..end).step_by(REMOTE_PIECE_BYTES);
        let reads: Vec<_> =
            reads.map(|at| source.read(at..end.min(at + REMOTE_PIECE_BYTES as u64))).collect();
        let (mut pieces, mut spool) =
            (stream::iter(reads).buffered(PARALLEL_REMOTE_READS), Spool::default());
        while let Some(piece) = pieces.try_next().await? {
            spool.push(&piece)?;
        }
        Ok(spool.into_window(range.start))
    }
}

impl Window {
    pub fn reader_at(&self, at: u64) -> WindowReader {
        WindowReader { window: self.clone(), at }
    }

    /// Reads `range`. Returns `None` if it is not within the window.
    pub fn read(&self, range: Range<u64>) -> Result<Option<Bytes>> {
        if range.start < self.range.start || range.start > range.end || range.end > self.range.end {
            return Ok(None);
        }
        let (start, end) = (range.start - self.range.start, range.end - self.range.start);
        Ok(Some(match &self.content {
            Content::Memory(bytes) => bytes.slice(start as usize..end as usize),
            Content::File(file) => file.read_now(start..end)?,
        }))
    }
}

/// Reads a window for a library that takes `std::io` readers.
pub struct WindowReader {
    window: Window,
    at: u64,
}

impl io::Read for WindowReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let end = self.window.range.end.min(self.at.saturating_add(out.len() as u64));
        let bytes = self.window.read(self.at..end).map_err(io::Error::other)?.unwrap_or_default();
        out[..bytes.len()].copy_from_slice(&bytes);
        self.at += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl io::Seek for WindowReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(step) => self.window.range.end.checked_add_signed(step),
            SeekFrom::Current(step) => self.at.checked_add_signed(step),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

/// Collects bytes in memory, or in a temporary file once they are many. The file is unnamed, so it
/// disappears however the process ends.
#[derive(Default)]
pub struct Spool {
    pub size: u64,
    memory: Vec<u8>,
    file: Option<File>,
}

impl Spool {
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        let failed =
            |cause| Error::io("write a temporary file in", std::env::temp_dir().display(), &cause);
        self.size += bytes.len() as u64;
        if self.file.is_none() && self.size > MAX_MEMORY_BYTES as u64 {
            let file = self.file.insert(tempfile::tempfile().map_err(failed)?);
            file.write_all(&std::mem::take(&mut self.memory)).map_err(failed)?;
        }
        match &mut self.file {
            Some(file) => file.write_all(bytes),
            None => self.memory.write_all(bytes),
        }
        .map_err(failed)
    }

    pub fn into_window(self, start: u64) -> Window {
        let content = match self.file {
            Some(file) => Content::File(Arc::new(LocalSource::of(file, std::env::temp_dir()))),
            None => Content::Memory(self.memory.into()),
        };
        Window { range: start..start + self.size, content }
    }
}
