//! Scans a fragment: decodes its files in parallel, joins them, and drops unwanted rows.

mod adapter;
mod batches;
mod checked;
mod data_file;
mod deletions;
mod direct;
mod filter;
mod fragment;
mod key_survey;
mod keys;
mod prune;
mod sieve;
mod source;

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, BooleanArray, cast::AsArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
pub use deletions::DeletionFile;
pub use filter::Filter;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
pub use key_survey::KeySurvey;
pub use keys::{Gathered, KeySet, Position};
pub use source::{LocalSource, Source};

use self::{data_file::DataFile, fragment::OpenFragment};
use crate::{
    Code, Column, Error, Result, RowSet, Schema,
    arrays::{Batch, Conformed, Step, conform, weight},
    runtime,
};

/// Fragments of a list that are opened at once.
const OPEN_AHEAD: usize = 8;
const JOINED_BYTES: usize = 1 << 20;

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
    /// JSON is returned as text, unless the rows are wanted `as_stored`.
    pub fn new(schema: Schema, outputs: usize, filter: Option<Filter>, as_stored: bool) -> Self {
        let decoded = schema.root.map(&|column| column.required = false);
        let mut output = decoded.clone();
        output.children.truncate(outputs);
        let output = output.map(&|column| {
            if column.json && !as_stored {
                column.field = Column::leaf(column.field.name(), &DataType::Utf8).field;
            }
        });
        Self { schema, decoded, output, filter }
    }

    /// The query's answer for rows that come from no fragment. Their values must fit its columns.
    pub fn apply(&self, batch: Batch) -> Result<Batch> {
        let Conformed { array, faults } = conform(&(Arc::new(batch) as ArrayRef), &self.decoded)?;
        match faults.first().and_then(|fault| fault.path.first()) {
            Some(Step::Name(name)) => Err(Error::new(
                Code::InvalidValue,
                format!("a value does not fit column {name:?}."),
            )),
            _ => self.select(array.as_struct().clone(), None),
        }
    }

    /// The output for decoded rows: those that pass the filter, among those that are `live`.
    fn select(&self, batch: Batch, live: Option<BooleanBuffer>) -> Result<Batch> {
        let matches = self.filter.as_ref().map(|filter| filter.matches(&batch)).transpose()?;
        let mut batch: ArrayRef = Arc::new(batch);
        if let Some(keep) = matches.into_iter().chain(live).reduce(|a, b| &a & &b) {
            batch = arrow_select::filter::filter(&batch, &BooleanArray::from(keep))?;
        }
        Ok(conform(&batch, &self.output)?.array.as_struct().clone())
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
/// `live` selects among the rows that are not deleted, before the filter does.
/// Work starts at once, and stops when the stream is dropped.
pub fn scan(
    query: Arc<Query>,
    fragment: Fragment,
    live: Range<usize>,
) -> BoxStream<'static, Result<Batch>> {
    let opening = runtime::spawn(async move {
        let open = OpenFragment::new(query, fragment).await?;
        let [start, end] =
            [live.start, live.end].map(|count| open.deleted.after_others(count, open.rows));
        let all = start..end;
        let mut wanted = open.candidates().unwrap_or_else(|| vec![all]);
        wanted.iter_mut().for_each(|run| *run = run.start.max(start)..run.end.min(end));
        Ok(open.read(wanted, |open, rows, batch| {
            open.query.select(batch, open.deleted.others_in(rows))
        }))
    });
    let batches = futures::stream::once(opening).try_flatten();
    batches.try_filter(|batch| std::future::ready(!batch.is_empty())).boxed()
}

/// The rows of several small fragments, in batches that span them. Work starts with the first poll.
pub fn scan_small(
    query: Arc<Query>,
    fragments: Vec<Fragment>,
) -> BoxStream<'static, Result<Batch>> {
    let start = move |fragment| std::future::ready(scan(query.clone(), fragment, 0..usize::MAX));
    let batches = futures::stream::iter(fragments).map(start).buffered(OPEN_AHEAD).flatten().fuse();
    futures::stream::try_unfold(batches, async |mut batches| {
        let (mut parts, mut bytes) = (Vec::new(), 0);
        while bytes < JOINED_BYTES
            && let Some(batch) = batches.try_next().await?
        {
            bytes += weight(&batch);
            parts.push(batch);
        }
        let parts: Vec<_> = parts.iter().map(|part| part as &dyn Array).collect();
        let joined =
            (!parts.is_empty()).then(|| arrow_select::concat::concat(&parts)).transpose()?;
        Ok(joined.map(|batch| (batch.as_struct().clone(), batches)))
    })
    .boxed()
}

/// Checks every byte of a file that has checksums, and says whether it has.
pub async fn verify(file: StoredFile) -> Result<bool> {
    let checked = DataFile::open_whole(file).await?.0.checked;
    checked.check_all().await?;
    Ok(checked.notes.is_some())
}

/// The fragment's rows that have one of `keys`, or without those the rows that pass the query's
/// filter. Deleted rows are among them.
pub async fn find(
    query: Arc<Query>,
    fragment: Fragment,
    keys: Option<Arc<KeySet>>,
) -> Result<RowSet> {
    let open = OpenFragment::new(query, fragment).await?;
    let wanted = match &keys {
        Some(keys) => keys.candidates(&open),
        None => open.candidates().unwrap_or_default(),
    };
    let parts = open.read(wanted, move |open, rows, batch| {
        let found = match (&keys, &open.query.filter) {
            (Some(keys), _) => keys.matches(&batch)?,
            (None, Some(filter)) => filter.matches(&batch)?.set_indices_u32().collect(),
            (None, None) => Vec::new(),
        };
        Ok(RowSet(found.into_iter().map(|row| rows.start as u32 + row).collect()))
    });
    let join = async |mut all: RowSet, part: RowSet| {
        all.0 |= part.0;
        Ok(all)
    };
    parts.try_fold(RowSet::default(), join).await
}
