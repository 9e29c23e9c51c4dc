//! Presents a [`Source`] as the reader that upstream's decoders want.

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

use super::StoredFile;
use crate::Error;

const PARALLEL_READS: usize = 8;

#[derive(Clone)]
pub struct Adapter {
    file: Arc<StoredFile>,
    path: Path,
    /// Upstream flattens errors to text, so the first failed read is kept here.
    pub failure: Arc<OnceLock<Error>>,
}

impl Adapter {
    pub fn new(file: Arc<StoredFile>) -> Self {
        Self { file, path: Path::from("file"), failure: Arc::default() }
    }
}

impl Reader for Adapter {
    fn path(&self) -> &Path {
        &self.path
    }

    fn block_size(&self) -> usize {
        self.file.source.gap_bytes() as usize
    }

    fn io_parallelism(&self) -> usize {
        PARALLEL_READS
    }

    fn size(&self) -> BoxFuture<'_, object_store::Result<usize>> {
        std::future::ready(Ok(self.file.size as usize)).boxed()
    }

    fn get_range(&self, range: Range<usize>) -> BoxFuture<'static, object_store::Result<Bytes>> {
        let Self { file, failure, .. } = self.clone();
        let range = range.start as u64..range.end as u64;
        async move {
            let bytes = match range {
                _ if range.start > range.end || range.end > file.size => {
                    Err(Error::corrupt(&file.label, "it refers to bytes past its end"))
                }
                _ if range.is_empty() => Ok(Bytes::new()),
                _ => file.source.read(range).await,
            };
            bytes.map_err(|error| {
                let _ = failure.set(error.clone());
                object_store::Error::Generic { store: "lancewright", source: Box::new(error) }
            })
        }
        .boxed()
    }

    fn get_all(&self) -> BoxFuture<'_, object_store::Result<Bytes>> {
        self.get_range(0..self.file.size as usize)
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.file.label)
    }
}

impl DeepSizeOf for Adapter {
    fn deep_size_of_children(&self, _: &mut Context) -> usize {
        0
    }
}
