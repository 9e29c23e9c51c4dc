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
mod query;
mod sieve;
mod source;

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, cast::AsArray};
pub use deletions::DeletionFile;
pub use filter::Filter;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
pub use key_survey::KeySurvey;
pub use keys::{Gathered, KeySet, Position};
pub use query::{Extras, Query};
pub use source::{LocalSource, Source};

use self::{data_file::DataFile, fragment::OpenFragment};
use crate::{
    Result, RowSet,
    arrays::{Batch, weight},
    runtime,
};

/// Fragments of a list that are opened at once.
const OPEN_AHEAD: usize = 8;
const JOINED_BYTES: usize = 1 << 20;

pub struct Fragment {
    pub id: u32,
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
            let first_address = u64::from(open.id) << 32 | rows.start as u64;
            open.query.select(batch, open.deleted.others_in(rows), first_address)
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
