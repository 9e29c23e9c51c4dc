//! Scans a fragment: decodes its files in parallel, joins them, and drops unwanted rows.

mod adapter;
mod batches;
mod checked;
mod data_file;
mod deletions;
mod direct;
mod filter;
mod prune;
mod source;

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch, StructArray, cast::AsArray};
use arrow_schema::DataType;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream::BoxStream};
use lance_arrow::RecordBatchExt;

pub use deletions::DeletionFile;
pub use filter::Filter;
pub use source::{LocalSource, Source};

use self::{data_file::DataFile, deletions::Deletions};
use crate::{
    Column, Result, Schema,
    arrays::{Batch, conform, fixed_width},
    runtime,
};

/// Batches decoded ahead of the consumer, at most.
const MAX_READ_AHEAD: usize = 8;

/// What to read from each fragment of a scan.
pub struct Query {
    schema: Schema,
    /// The shape in which rows are filtered: that of `schema`, with nothing required.
    decoded: Column,
    output: Column,
    filter: Option<Filter>,
}

impl Query {
    /// The first `outputs` columns of `schema` are returned; the rest serve the filter only.
    /// JSON is returned as text.
    pub fn new(schema: Schema, outputs: usize, filter: Option<Filter>) -> Self {
        let decoded = schema.root.map(&|column| column.required = false);
        let mut output = decoded.clone();
        output.children.truncate(outputs);
        let output = output.map(&|column| {
            if column.json {
                column.field = Column::leaf(column.field.name(), &DataType::Utf8).field;
            }
        });
        Self { schema, decoded, output, filter }
    }

    fn field_at(&self, path: &[String]) -> Option<&lance_core::datatypes::Field> {
        let top = self.schema.stored.fields.iter().find(|field| field.name == path[0]);
        path[1..].iter().try_fold(top?, |field, name| field.child(name))
    }
}

pub struct Fragment {
    pub files: Vec<StoredFile>,
    pub physical_rows: u64,
    pub deletions: Option<DeletionFile>,
}

/// A data file as the manifest lists it.
pub struct StoredFile {
    /// Names the file in errors.
    pub label: String,
    pub source: Box<dyn Source>,
    pub size: u64,
    /// Our writer made it, so it has checksums, and is damaged if it seems to have none.
    pub is_sealed: bool,
    pub fields: Vec<i32>,
    pub columns: Vec<i32>,
}

/// The fragment's matching rows in order, in batches of bounded size, none of them empty.
/// Work starts at once. It may stop after `limit` rows, and stops when the stream is dropped.
pub fn scan(
    query: Arc<Query>,
    fragment: Fragment,
    limit: usize,
) -> BoxStream<'static, Result<Batch>> {
    let opening = runtime::spawn(async move {
        let (open, ranges) = OpenFragment::new(query, fragment, limit).await?;
        let open = Arc::new(open);
        let mut reads = ranges.into_iter().map(move |rows| runtime::spawn(open.clone().read(rows)));
        let first = reads.next();
        let reads = futures::stream::iter(first.into_iter().chain(reads));
        Ok(reads.buffered((runtime::threads() + 1).min(MAX_READ_AHEAD)))
    });
    let batches = futures::stream::once(opening).try_flatten();
    batches.try_filter(|batch| std::future::ready(!batch.is_empty())).boxed()
}

/// Checks every byte of a file that has checksums, and says whether it has.
pub async fn verify(file: StoredFile) -> Result<bool> {
    let checked = DataFile::open_whole(file).await?.0.checked;
    checked.check_all().await?;
    Ok(checked.notes.is_some())
}

struct OpenFragment {
    query: Arc<Query>,
    files: Vec<DataFile>,
    deletions: Deletions,
}

impl OpenFragment {
    async fn new(
        query: Arc<Query>,
        fragment: Fragment,
        limit: usize,
    ) -> Result<(Self, Vec<Range<usize>>)> {
        let Fragment { files, physical_rows, deletions } = fragment;
        let deletions = deletions.map(|file| Deletions::decode(&file, physical_rows));
        let deletions = deletions.transpose()?.unwrap_or_default();
        let files =
            files.into_iter().map(|file| DataFile::open(file, &query.schema.stored, physical_rows));
        let files: Vec<_> = try_join_all(files).await?.into_iter().flatten().collect();

        let physical_rows = physical_rows as usize;
        let pages_of = |path: &[String]| {
            let id = query.field_at(path).filter(|field| field.children.is_empty())?.id;
            files.iter().find_map(|file| file.ranges_of(id))
        };
        let unfiltered = 0..physical_rows.min(limit.saturating_add(deletions.count()));
        let wanted_rows = match &query.filter {
            Some(filter) => prune::candidates(filter, physical_rows, pages_of),
            None => vec![unfiltered],
        };
        let columns = files.iter().flat_map(DataFile::columns);
        let ranges = batches::plan(
            columns,
            physical_rows,
            wanted_rows,
            fixed_width(query.decoded.data_type()),
        );
        Ok((Self { query, files, deletions }, ranges))
    }

    async fn read(self: Arc<Self>, rows: Range<usize>) -> Result<Batch> {
        let mut parts =
            try_join_all(self.files.iter().map(|file| file.read(rows.clone()))).await?.into_iter();
        let stored: ArrayRef = Arc::new(match parts.next() {
            Some(first) => parts.try_fold(first, |all: RecordBatch, part| all.merge(&part))?.into(),
            None => StructArray::new_empty_fields(rows.len(), None),
        });

        // Fields that no file holds become null here.
        let mut batch = conform(&stored, &self.query.decoded)?.array;
        let matches = self.query.filter.as_ref().map(|filter| filter.matches(batch.as_struct()));
        let keep = matches.transpose()?.into_iter().chain(self.deletions.live_in(rows));
        if let Some(keep) = keep.reduce(|a, b| &a & &b) {
            batch = arrow_select::filter::filter(&batch, &BooleanArray::from(keep))?;
        }
        Ok(conform(&batch, &self.query.output)?.array.as_struct().clone())
    }
}
