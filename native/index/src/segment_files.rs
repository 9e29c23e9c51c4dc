//! Creates the files in a segment's folder, and records their sizes for the manifest.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Field;
use lancewright_file::{
    Compression, Result,
    write::{Destination, Format, IndexFile},
};
use serde::Serialize;

use crate::Limits;

#[derive(Serialize)]
pub struct SegmentFile {
    pub path: String,
    pub size: u64,
}

/// The schema metadata of an index file.
pub(crate) type Metadata = Vec<(&'static str, String)>;

pub struct SegmentFiles {
    destination: Arc<dyn Destination>,
    format: Format,
    page_bytes: usize,
    finished: Vec<SegmentFile>,
}

/// A file that is being written. Pass it to [`SegmentFiles::finish`].
pub(crate) struct OpenFile {
    name: String,
    writer: IndexFile,
}

impl OpenFile {
    pub async fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.writer.write(columns).await
    }
}

impl SegmentFiles {
    pub fn new(
        destination: Arc<dyn Destination>,
        file_version: &str,
        limits: Limits,
    ) -> Result<Self> {
        let format = Format::new(file_version, Compression::None)?;
        Ok(Self { destination, format, page_bytes: limits.task_bytes / 2, finished: Vec::new() })
    }

    pub(crate) fn create(
        &self,
        name: impl Into<String>,
        fields: Vec<Field>,
        compression: Compression,
    ) -> Result<OpenFile> {
        let (name, format) = (name.into(), Format { compression, ..self.format });
        let sink = self.destination.create(&name)?;
        Ok(OpenFile { name, writer: IndexFile::new(sink, fields, format, self.page_bytes)? })
    }

    /// Completes files side by side, each with its metadata and its global buffers from number 1 on.
    pub(crate) async fn finish(
        &mut self,
        files: Vec<(OpenFile, Metadata, Vec<Vec<u8>>)>,
    ) -> Result<()> {
        let mut finishing = Vec::new();
        for (OpenFile { name: path, writer }, metadata, buffers) in files {
            finishing.push(async move {
                writer.finish(metadata, buffers).await.map(|size| SegmentFile { path, size })
            });
        }
        self.finished.extend(futures::future::try_join_all(finishing).await?);
        Ok(())
    }

    pub(crate) fn into_finished(self) -> Vec<SegmentFile> {
        self.finished
    }
}
