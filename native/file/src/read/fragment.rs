//! A fragment whose files are open: decodes ranges of its rows in parallel, and joins its files.

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, StructArray, cast::AsArray};
use futures::{StreamExt, future::try_join_all, stream::BoxStream};
use lance_arrow::RecordBatchExt;

use super::{Fragment, Query, batches, data_file::DataFile, prune};
use crate::{
    Result, RowSet,
    arrays::{Batch, conform, fixed_width},
    runtime,
    statistics::PageStatistics,
};

/// The most batches that are decoded ahead of the consumer.
const MAX_READ_AHEAD: usize = 8;

pub struct OpenFragment {
    pub query: Arc<Query>,
    pub id: u32,
    /// The number of physical rows, including deleted ones.
    pub rows: usize,
    pub deleted: RowSet,
    files: Vec<DataFile>,
}

impl OpenFragment {
    pub async fn new(query: Arc<Query>, fragment: Fragment) -> Result<Self> {
        let Fragment { id, files, physical_rows, deletions } = fragment;
        let deleted = deletions.map(|file| file.decode(physical_rows));
        let deleted = deleted.transpose()?.unwrap_or_default();
        let files =
            files.into_iter().map(|file| DataFile::open(file, &query.schema.stored, physical_rows));
        let files = try_join_all(files).await?.into_iter().flatten().collect();
        Ok(Self { query, id, rows: physical_rows as usize, deleted, files })
    }

    /// The statistics of each page of the column at `path`, if its file has them.
    pub fn pages_of(&self, path: &[String]) -> Option<&[PageStatistics]> {
        let id = self.query.field_at(path).filter(|field| field.children.is_empty())?.id;
        self.files.iter().find_map(|file| file.statistics_of(id))
    }

    /// The row ranges that may pass the query's filter, by page statistics. `None` if there is no
    /// filter.
    pub fn candidates(&self) -> Option<Vec<Range<usize>>> {
        Some(prune::candidates(self.query.filter.as_ref()?, self.rows, |path| self.pages_of(path)))
    }

    /// Decodes the `wanted` rows in batches of bounded size, and passes each through `finish` on
    /// the thread that decoded it. Work starts at once, and the results come in order.
    pub fn read<T: Send + 'static>(
        self,
        wanted: Vec<Range<usize>>,
        finish: impl Fn(&Self, Range<usize>, Batch) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let columns = self.files.iter().flat_map(DataFile::columns);
        let width = fixed_width(self.query.decoded.data_type());
        let ranges = batches::plan(columns, self.rows, wanted, width);
        let shared = Arc::new((self, finish));
        let mut reads = ranges.into_iter().map(move |rows| {
            let shared = shared.clone();
            runtime::spawn(async move {
                let (open, finish) = &*shared;
                let batch = open.decode(rows.clone()).await?;
                finish(open, rows, batch)
            })
        });
        let first = reads.next();
        let reads = futures::stream::iter(first.into_iter().chain(reads));
        reads.buffered((runtime::threads() + 1).min(MAX_READ_AHEAD)).boxed()
    }

    async fn decode(&self, rows: Range<usize>) -> Result<Batch> {
        let mut parts =
            try_join_all(self.files.iter().map(|file| file.read(rows.clone()))).await?.into_iter();
        let stored: ArrayRef = Arc::new(match parts.next() {
            Some(first) => parts.try_fold(first, |all: RecordBatch, part| all.merge(&part))?.into(),
            None => StructArray::new_empty_fields(rows.len(), None),
        });
        // Fields that no file holds become null here.
        Ok(conform(&stored, &self.query.decoded)?.array.as_struct().clone())
    }
}
