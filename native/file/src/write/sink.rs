//! Where a data file's bytes go.

use std::{
    fs::{self, File},
    io::{self, IoSlice, Write},
    path::PathBuf,
};

use arrow_buffer::Buffer;
use async_trait::async_trait;

use crate::{Error, Result, runtime};

/// The least write for which `fallocate` saves more time than it costs.
const MIN_RESERVED_BYTES: u64 = 256 << 10;

/// A folder or object store in which data files are created.
pub trait Destination: Send + Sync {
    fn create(&self, name: &str) -> Result<Box<dyn Sink>>;

    /// Tries to remove a file of a write that did not finish. Errors are ignored.
    fn discard(&self, name: &str);
}

/// One file, written from start to end. Dropping it unfinished abandons the file.
#[async_trait]
pub trait Sink: Send {
    async fn write(&mut self, buffers: Vec<Buffer>) -> Result<()>;
    async fn finish(self: Box<Self>) -> Result<()>;
}

/// A folder on this machine.
pub struct Folder {
    pub path: PathBuf,
    /// Whether each file is synced to disk before it counts as finished.
    pub fsync: bool,
}

impl Destination for Folder {
    fn create(&self, name: &str) -> Result<Box<dyn Sink>> {
        let path = self.path.join(name);
        // A blob file has a folder of its own. The destination's may be missing too, because a failed
        // write of another process removes it if it is empty.
        let file = File::create_new(&path).or_else(|_| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create_new(&path)
        });
        let file = file.map_err(|cause| Error::io("write", path.display(), &cause))?;
        Ok(Box::new(LocalFile { file, path, fsync: self.fsync, size: 0 }))
    }

    fn discard(&self, name: &str) {
        // A file that cannot be removed is in no manifest, so it harms no reader.
        let _ = fs::remove_file(self.path.join(name));
        if let Some((folder, _)) = name.split_once('/') {
            let _ = fs::remove_dir(self.path.join(folder));
        }
    }
}

struct LocalFile {
    file: File,
    path: PathBuf,
    fsync: bool,
    size: u64,
}

#[async_trait]
impl Sink for LocalFile {
    async fn write(&mut self, buffers: Vec<Buffer>) -> Result<()> {
        let bytes = buffers.iter().map(Buffer::len).sum::<usize>() as u64;
        if bytes >= MIN_RESERVED_BYTES {
            reserve(&self.file, self.size, bytes);
        }
        self.size += bytes;
        write_all(&mut self.file, &buffers)
            .map_err(|cause| Error::io("write", self.path.display(), &cause))?;
        if self.fsync {
            start_writeback(&self.file);
        }
        Ok(())
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        if !self.fsync {
            return Ok(());
        }
        runtime::spawn_blocking(move || {
            self.file.sync_all().map_err(|cause| Error::io("sync", self.path.display(), &cause))
        })
        .await
    }
}

fn write_all(file: &mut File, buffers: &[Buffer]) -> io::Result<()> {
    let filled = buffers.iter().filter(|buffer| !buffer.is_empty());
    let mut slices: Vec<_> = filled.map(|buffer| IoSlice::new(buffer)).collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match file.write_vectored(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut rest, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Allocates the blocks for a write. ext4 would otherwise allocate each block separately, which
/// takes a third of the write's time.
#[cfg(target_os = "linux")]
fn reserve(file: &File, start: u64, bytes: u64) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointers, and `file` keeps the descriptor open. A failure needs no
    // handling: the write then does without, or reports the full disk itself.
    unsafe { libc::fallocate(file.as_raw_fd(), 0, start as _, bytes as _) };
}

#[cfg(not(target_os = "linux"))]
fn reserve(_: &File, _: u64, _: u64) {}

/// Starts writing dirty pages to disk while later pages are encoded, so that little is left for the
/// final sync.
#[cfg(target_os = "linux")]
fn start_writeback(file: &File) {
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes no pointers, and `file` keeps the descriptor open. A failure needs no
    // handling, because the final sync reports it.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn start_writeback(_: &File) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserving_blocks_and_starting_writeback_leave_exactly_the_written_bytes() {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let path = folder.path().join("missing");
        let large = MIN_RESERVED_BYTES as usize + 1;
        let pieces = [vec![1u8; 3], vec![], vec![2; large], vec![3; 5], vec![4; large]];
        let mut sink =
            Folder { path: path.clone(), fsync: true }.create("file").expect("a new file");
        futures::executor::block_on(async {
            for piece in &pieces {
                sink.write(vec![Buffer::from_vec(piece.clone())]).await?;
            }
            sink.finish().await
        })
        .expect("the writes succeed");
        assert!(fs::read(path.join("file")).expect("the file exists") == pieces.concat());
    }
}
