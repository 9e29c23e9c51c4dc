//! Where a data file's bytes come from.

use std::{fs::File, io, ops::Range, path::PathBuf, sync::OnceLock};

use async_trait::async_trait;
use bytes::Bytes;

use crate::{Error, Result};

#[async_trait]
pub trait Source: Send + Sync {
    /// Gives exactly the bytes of `range`.
    async fn read(&self, range: Range<u64>) -> Result<Bytes>;

    /// The gap below which two ranges are cheaper to fetch in one read.
    fn coalesce_gap(&self) -> u64;
}

/// A file on this machine, opened on first use.
pub struct LocalSource {
    path: PathBuf,
    file: OnceLock<io::Result<File>>,
}

#[async_trait]
impl Source for LocalSource {
    async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.read_now(range)
    }

    fn coalesce_gap(&self) -> u64 {
        4 << 10
    }
}

impl LocalSource {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: OnceLock::new() }
    }

    /// Wraps a file that is already open. `path` is used only in error messages.
    pub fn of(file: File, path: PathBuf) -> Self {
        Self { path, file: Ok(file).into() }
    }

    pub fn read_now(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_into(&mut bytes, range.start)?;
        Ok(bytes.into())
    }

    /// Fills `bytes` with the file's bytes from `position` on.
    pub fn read_into(&self, bytes: &mut [u8], position: u64) -> Result<()> {
        let failed = |cause: &io::Error| Error::io("read", self.path.display(), cause);
        let file = self.file.get_or_init(|| File::open(&self.path)).as_ref().map_err(failed)?;
        read_exact_at(file, bytes, position).map_err(|cause| failed(&cause))
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, mut bytes: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !bytes.is_empty() {
        match std::os::windows::fs::FileExt::seek_read(file, bytes, offset)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => (bytes, offset) = (&mut bytes[read..], offset + read as u64),
        }
    }
    Ok(())
}
