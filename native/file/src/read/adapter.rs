//! Implements `lance_io`'s `Reader` for a data file, so that the Lance crates can decode it.

use std::{
    fmt,
    ops::Range,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use lance_core::deepsize::{Context, DeepSizeOf};
use lance_io::traits::Reader;
use object_store::path::Path;

use super::checksummed::ChecksummedFile;
use crate::Error;

const PARALLEL_READS: usize = 8;

#[derive(Clone)]
pub struct ReaderAdapter {
    pub checksummed: Arc<ChecksummedFile>,
    path: Path,
    /// The first read error. The Lance crates turn errors into text, which would lose its code.
    pub failure: Arc<OnceLock<Error>>,
}

impl ReaderAdapter {
    pub fn new(checksummed: Arc<ChecksummedFile>) -> Self {
        Self { checksummed, path: Path::from("file"), failure: Arc::default() }
    }
}

impl Reader for ReaderAdapter {
    fn path(&self) -> &Path {
        &self.path
    }

    /// Lance reads this much of a file's end first, and joins any further metadata byte by byte.
    fn block_size(&self) -> usize {
        self.checksummed.footer.tail.len()
    }

    fn io_parallelism(&self) -> usize {
        PARALLEL_READS
    }

    fn size(&self) -> BoxFuture<'_, object_store::Result<usize>> {
        std::future::ready(Ok(self.checksummed.file.size as usize)).boxed()
    }

    fn get_range(&self, range: Range<usize>) -> BoxFuture<'static, object_store::Result<Bytes>> {
        let Self { checksummed, failure, .. } = self.clone();
        let range = range.start as u64..range.end as u64;
        async move {
            checksummed.read(range).await.map_err(|error| {
                let _ = failure.set(error.clone());
                object_store::Error::Generic { store: "lancewright", source: Box::new(error) }
            })
        }
        .boxed()
    }

    fn get_all(&self) -> BoxFuture<'_, object_store::Result<Bytes>> {
        self.get_range(0..self.checksummed.file.size as usize)
    }
}

impl fmt::Debug for ReaderAdapter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.checksummed.file.label)
    }
}

impl DeepSizeOf for ReaderAdapter {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        0
    }
}
