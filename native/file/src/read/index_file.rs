//! Reads what a file of an index says of itself: its metadata, its columns and its global buffers.

use std::collections::HashMap;

use bytes::Bytes;
use lance_file::reader::FileReader;

use super::{
    StoredFile,
    adapter::ReaderAdapter,
    data_file::{DataFile, catch_corruption},
    metadata::Access,
};
use crate::Result;

pub struct OpenIndexFile {
    adapter: ReaderAdapter,
    reader: FileReader,
}

impl OpenIndexFile {
    pub async fn open(file: StoredFile) -> Result<Self> {
        let (adapter, reader) = DataFile::open_whole(file, Access::Sequential).await?;
        Ok(Self { adapter, reader })
    }

    pub fn rows(&self) -> u64 {
        self.reader.num_rows()
    }

    /// The metadata of the file's schema.
    pub fn metadata(&self) -> &HashMap<String, String> {
        &self.reader.schema().metadata
    }

    pub fn column_names(&self) -> Vec<&str> {
        self.reader.schema().fields.iter().map(|field| field.name.as_str()).collect()
    }

    pub async fn global_buffer(&self, number: u32) -> Result<Bytes> {
        catch_corruption(&self.adapter, self.reader.read_global_buffer(number)).await
    }
}
