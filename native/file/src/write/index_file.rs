//! Writes one file of an index. It is a Lance file like a data file, but its columns come from Arrow
//! fields, and it has metadata and global buffers of its own.

use std::{collections::VecDeque, sync::Arc};

use arrow_array::{Array, ArrayRef};
use arrow_schema::Field;
use lance_core::datatypes as lance;
use lance_file::versions;

use super::{
    container::{Container, PageEntry},
    format::Format,
    leaf_buffer::LeafSchema,
    pages::{self, Encoded},
    sink::Sink,
};
use crate::{
    Result,
    arrays::memory_size,
    runtime::{self, Task},
    upstream::unexpected,
};

/// The most pages that are being encoded at once.
const MAX_PAGES_IN_FLIGHT: usize = 4;

pub struct IndexFile {
    container: Container,
    schema: lance::Schema,
    format: Format,
    page_bytes: usize,
    columns: Vec<BufferedColumn>,
    /// The pages that are being encoded, each with the index of its column.
    in_flight: VecDeque<(usize, Task<Encoded>)>,
    rows: u64,
}

struct BufferedColumn {
    leaf: Arc<LeafSchema>,
    arrays: Vec<ArrayRef>,
    bytes: usize,
    flushed_rows: u64,
    /// The written pages of each physical column. A list has several of those in file version 2.0.
    pages: Vec<Vec<PageEntry>>,
}

impl IndexFile {
    /// Starts a file. None of `fields` may be a struct.
    pub fn new(
        sink: Box<dyn Sink>,
        fields: Vec<Field>,
        format: Format,
        page_bytes: usize,
    ) -> Result<Self> {
        let schema =
            lance::Schema::try_from(&arrow_schema::Schema::new(fields)).map_err(unexpected)?;
        let column_of = |leaf: LeafSchema| BufferedColumn {
            pages: vec![Vec::new(); versions::physical_column_count(format.version, &leaf.stored)],
            leaf: Arc::new(leaf),
            arrays: Vec::new(),
            bytes: 0,
            flushed_rows: 0,
        };
        let columns = LeafSchema::all_in(&schema, format).into_iter().map(column_of).collect();
        let (container, in_flight) = (Container::new(sink), VecDeque::new());
        Ok(Self { container, schema, format, page_bytes, columns, in_flight, rows: 0 })
    }

    /// Adds rows, as an array for each field.
    pub async fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        assert_eq!(arrays.len(), self.columns.len());
        self.rows += arrays[0].len() as u64;
        for (index, array) in arrays.iter().enumerate().filter(|(_, array)| !array.is_empty()) {
            let column = &mut self.columns[index];
            column.bytes += memory_size(array);
            column.arrays.push(array.clone());
            if column.bytes >= self.page_bytes {
                self.flush(index).await?;
            }
        }
        Ok(())
    }

    /// Completes the file with this schema metadata, and these global buffers from number 1 on.
    /// Returns its size.
    pub async fn finish(
        mut self,
        metadata: Vec<(&'static str, String)>,
        global_buffers: Vec<Vec<u8>>,
    ) -> Result<u64> {
        for index in 0..self.columns.len() {
            self.flush(index).await?;
        }
        self.write_pages(0).await?;
        for buffer in global_buffers {
            self.container.write_global_buffer(buffer).await?;
        }
        self.schema.metadata.extend(metadata.into_iter().map(|(key, text)| (key.into(), text)));
        let pages = self.columns.into_iter().flat_map(|column| column.pages).collect();
        self.container.finish(&self.schema, self.rows, pages, self.format.version).await
    }

    async fn flush(&mut self, index: usize) -> Result<()> {
        let column = &mut self.columns[index];
        let (arrays, first_row) = (std::mem::take(&mut column.arrays), column.flushed_rows);
        if arrays.is_empty() {
            return Ok(());
        }
        (column.bytes, column.flushed_rows) = (0, self.rows);
        let encoding = pages::encode(column.leaf.clone(), arrays, first_row, self.format);
        self.in_flight.push_back((index, runtime::spawn(encoding)));
        self.write_pages(MAX_PAGES_IN_FLIGHT).await
    }

    /// Writes the oldest pages, until no more than `left` are in flight.
    async fn write_pages(&mut self, left: usize) -> Result<()> {
        while self.in_flight.len() > left
            && let Some((index, encoding)) = self.in_flight.pop_front()
        {
            for (physical, page) in encoding.await?.pages {
                self.columns[index].pages[physical].push(self.container.write_page(page).await?);
            }
        }
        Ok(())
    }
}
