//! A fragment whose files are open: decodes ranges of its rows in parallel, and joins its files.

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, RecordBatch, StructArray, cast::AsArray};
use arrow_buffer::BooleanBuffer;
use futures::{
    StreamExt,
    future::{try_join, try_join_all},
    stream::BoxStream,
};
use lance_arrow::RecordBatchExt;
use lance_encoding::decoder::ColumnInfo;

use super::{
    Fragment, Query, Rows, batches, column_reader::stored_bytes, data_file::DataFile,
    metadata::Access, prune, query::Part,
};
use crate::{
    Result, RowSet,
    arrays::{Batch, conform, fixed_width, side_by_side},
    file_metadata::BLOCK_BYTES,
    runtime,
    statistics::PageStatistics,
};

/// The most batches that are decoded ahead of the consumer, and about the most bytes in them.
const MAX_READ_AHEAD: usize = 8;
const READ_AHEAD_BYTES: usize = 96 << 20;

/// The memory that a column takes while it is decoded, beyond its values.
const COLUMN_OVERHEAD: usize = 4 << 10;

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
        Self::open(query, fragment, Access::Sequential).await
    }

    pub async fn open(query: Arc<Query>, fragment: Fragment, access: Access) -> Result<Self> {
        let Fragment { id, files, physical_rows, deletions } = fragment;
        let deleted = deletions.map(|file| file.decode(physical_rows));
        let deleted = deleted.transpose()?.unwrap_or_default();
        let files =
            files.into_iter().map(|file| DataFile::open(file, &query, physical_rows, access));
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

    /// Whether the rows pass the filter, if no file holds its columns, so that all rows are alike.
    pub async fn verdict_without_files(&self) -> Result<Option<bool>> {
        let Some(filter) = self.query.filter.as_ref().filter(|_| self.files.is_empty()) else {
            return Ok(None);
        };
        Ok(Some(filter.matches(&self.decode(Part::Tested, 0..1).await?)?.value(0)))
    }

    /// Decodes the `wanted` rows in batches of bounded size: the filter's columns, or all if there is
    /// no filter. Passes each batch
    /// through `finish` on the thread that decoded it. Work starts at once, and the results come in
    /// order.
    pub fn read<T: Send + 'static>(
        self,
        wanted: Vec<Range<usize>>,
        finish: impl Fn(&Self, Range<usize>, Batch) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let finish = Arc::new(finish);
        let part = if self.query.filter.is_some() { Part::Tested } else { Part::Rest };
        self.for_each_batch(wanted, move |open, rows| {
            let finish = finish.clone();
            async move { finish(&open, rows.clone(), open.decode(part, rows).await?) }
        })
    }

    /// Gives the query's output for the `wanted` rows, in batches that may be empty. The filter's
    /// columns are decoded first, and the others only around the rows that pass.
    pub fn select(self, wanted: Vec<Range<usize>>) -> BoxStream<'static, Result<Batch>> {
        let least_gap = self.least_gap();
        self.for_each_batch(wanted, move |open, rows| async move {
            let (query, fragment) = (&open.query, u64::from(open.id) << 32);
            let tested = open.decode(Part::Tested, rows.clone()).await?;
            let keep = query.matches(&tested, open.deleted.live_mask(rows.clone()))?;
            let addresses = fragment + rows.start as u64..fragment + rows.end as u64;
            let mut parts = vec![query.narrow(&tested, Some(addresses), keep.clone())?];
            if !parts[0].is_empty() && !query.part(Part::Rest).children.is_empty() {
                parts.push(open.decode_rest(rows, keep, least_gap).await?);
            }
            query.project(&parts)
        })
    }

    fn for_each_batch<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        self,
        wanted: Vec<Range<usize>>,
        task: impl Fn(Arc<Self>, Range<usize>) -> F + Send + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let columns = || self.columns(Part::Tested).chain(self.columns(Part::Rest));
        let count = columns().count();
        let width = fixed_width(self.query.decoded.data_type());
        let ranges = batches::plan(columns(), self.rows, wanted, width);
        let batch_bytes = ranges.iter().map(|rows| rows.len() * width).max().unwrap_or(0);
        let most = READ_AHEAD_BYTES / (batch_bytes + count * COLUMN_OVERHEAD).max(1);
        let most = most.clamp(1, MAX_READ_AHEAD);
        let open = Arc::new(self);
        let mut reads =
            ranges.into_iter().map(move |rows| runtime::spawn(task(open.clone(), rows)));
        let first = reads.next();
        let reads = futures::stream::iter(first.into_iter().chain(reads));
        reads.buffered((runtime::threads() + 1).min(most)).boxed()
    }

    /// The stored size of the query's columns.
    pub fn stored_bytes(&self) -> u64 {
        self.bytes_of(Part::Tested) + self.bytes_of(Part::Rest)
    }

    fn bytes_of(&self, part: Part) -> u64 {
        self.columns(part).map(stored_bytes).sum()
    }

    fn columns(&self, part: Part) -> impl Iterator<Item = &ColumnInfo> {
        self.files.iter().flat_map(move |file| file.columns(part))
    }

    /// The fewest rows without a match that are worth skipping. Every further read costs each
    /// column a request, and at least a checksum block.
    fn least_gap(&self) -> usize {
        let row_bytes = self.bytes_of(Part::Rest) as f64 / self.rows as f64;
        let gap = self.files.iter().map(DataFile::coalesce_gap).fold(BLOCK_BYTES as u64, u64::max);
        ((self.columns(Part::Rest).count() + 2) as f64 * gap as f64 / row_bytes) as usize
    }

    /// Decodes the untested columns of those `rows` that are set in `keep`.
    async fn decode_rest(
        &self,
        rows: Range<usize>,
        keep: Option<BooleanBuffer>,
        least_gap: usize,
    ) -> Result<Batch> {
        let Some(keep) = keep else { return self.decode(Part::Rest, rows).await };
        let mut spans = Vec::<Range<usize>>::new();
        for (start, end) in keep.set_slices() {
            match spans.last_mut() {
                Some(last) if start - last.end <= least_gap => last.end = end,
                _ => spans.push(start..end),
            }
        }
        let pieces = try_join_all(spans.into_iter().map(async |span| {
            let batch = self.decode(Part::Rest, rows.start + span.start..rows.start + span.end);
            self.query.narrow(&batch.await?, None, Some(keep.slice(span.start, span.len())))
        }))
        .await?;
        let pieces: Vec<_> = pieces.iter().map(|piece| piece as &dyn Array).collect();
        Ok(arrow_select::concat::concat(&pieces)?.as_struct().clone())
    }

    /// Divides ascending `offsets` into groups of bounded size, for [`Self::take`].
    pub fn groups_of(&self, offsets: &[u32]) -> Vec<Range<usize>> {
        let columns = self.columns(Part::Tested).chain(self.columns(Part::Rest));
        batches::plan_scattered(columns, self.rows, offsets)
    }

    /// Decodes all of the query's columns for the rows at these ascending offsets.
    pub async fn take(&self, offsets: &[u32]) -> Result<Batch> {
        let part = |part| self.decode_rows(part, Rows::Scattered(offsets));
        let (tested, rest) = try_join(part(Part::Tested), part(Part::Rest)).await?;
        side_by_side(&[tested, rest])
    }

    async fn decode(&self, part: Part, rows: Range<usize>) -> Result<Batch> {
        self.decode_rows(part, Rows::Range(rows)).await
    }

    async fn decode_rows(&self, part: Part, rows: Rows<'_>) -> Result<Batch> {
        let batches = try_join_all(self.files.iter().map(|file| file.read(part, rows.clone())));
        let mut batches = batches.await?.into_iter().filter(|batch| batch.num_columns() > 0);
        let stored: ArrayRef = Arc::new(match batches.next() {
            Some(first) => {
                batches.try_fold(first, |all: RecordBatch, next| all.merge(&next))?.into()
            }
            None => StructArray::new_empty_fields(rows.len(), None),
        });
        // Fields that no file holds become null here.
        Ok(conform(&stored, self.query.part(part))?.array.as_struct().clone())
    }
}
