//! Scans a fragment: decodes its files in parallel, joins them, and drops unwanted rows.

mod adapter;
mod batches;
mod bloom_filter;
mod checksummed;
mod column_reader;
mod data_file;
mod deletions;
mod field_reader;
mod filter;
mod fragment;
mod index_file;
mod key_sampler;
mod keys;
mod literals;
mod metadata;
mod prune;
mod query;
mod source;
mod take;

use std::{ops::Range, sync::Arc};

use arrow_array::{Array, cast::AsArray};
pub use deletions::DeletionFile;
pub use filter::Filter;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
pub use index_file::OpenIndexFile;
pub use key_sampler::KeySampler;
pub(crate) use keys::comparable;
pub use keys::{CollectedKeys, KeySet};
pub use query::{Query, ScanOptions};
pub use source::{LocalSource, Source};
pub use take::take;

use self::{data_file::DataFile, fragment::OpenFragment, metadata::Access};
use crate::{
    Result, RowSet,
    arrays::{Batch, memory_size},
    runtime,
};

/// The number of fragments that are opened concurrently.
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
    /// The file's name in error messages.
    pub label: String,
    pub source: Box<dyn Source>,
    pub size: u64,
    /// Whether the file's name shows that lancewright wrote it. Such a file is corrupt if it has no
    /// checksums.
    pub has_checksums: bool,
    pub fields: Vec<i32>,
    pub columns: Vec<i32>,
    /// The start of the reference that a scan gives for each of the file's blobs.
    pub blob_origin: Option<String>,
}

/// Some of a fragment's physical rows.
#[derive(Clone)]
enum Rows<'a> {
    Range(Range<usize>),
    /// Ascending offsets.
    Scattered(&'a [u32]),
}

impl Rows<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Scattered(offsets) => offsets.len(),
        }
    }
}

/// Scans the rows of a fragment that pass the query's filter, in order, in non-empty batches of
/// bounded size.
///
/// `live` is a range of the fragment's undeleted rows, and applies before the filter. Work starts
/// at once, and stops when the stream is dropped.
pub fn scan(
    query: Arc<Query>,
    fragment: Fragment,
    live: Range<usize>,
) -> BoxStream<'static, Result<Batch>> {
    let opening = runtime::spawn(async move {
        let open = OpenFragment::new(query, fragment).await?;
        let [start, end] =
            [live.start, live.end].map(|count| open.deleted.offset_after_live(count, open.rows));
        let all = start..end;
        let mut wanted = open.candidates().unwrap_or_else(|| vec![all]);
        wanted.iter_mut().for_each(|run| *run = run.start.max(start)..run.end.min(end));
        // A few scattered rows would each be a batch. With a filter, joining them could keep a
        // reader that wants only the first row waiting.
        let is_sparse = open.query.filter.is_none() && open.deleted.count() > open.rows / 8 * 7;
        let batches = open.select(wanted).try_filter(|it| std::future::ready(!it.is_empty()));
        Ok(if is_sparse { joined(batches.boxed()) } else { batches.boxed() })
    });
    futures::stream::once(opening).try_flatten().boxed()
}

/// Scans several small fragments, and concatenates their rows into larger batches. Work starts at
/// the first poll.
pub fn scan_small(
    query: Arc<Query>,
    fragments: Vec<Fragment>,
) -> BoxStream<'static, Result<Batch>> {
    let start = move |fragment| std::future::ready(scan(query.clone(), fragment, 0..usize::MAX));
    joined(futures::stream::iter(fragments).map(start).buffered(OPEN_AHEAD).flatten().boxed())
}

/// Concatenates small batches.
fn joined(batches: BoxStream<'static, Result<Batch>>) -> BoxStream<'static, Result<Batch>> {
    futures::stream::try_unfold(batches.fuse(), async |mut batches| {
        let (mut parts, mut bytes) = (Vec::new(), 0);
        while bytes < JOINED_BYTES
            && let Some(batch) = batches.try_next().await?
        {
            bytes += memory_size(&batch);
            parts.push(batch);
        }
        let parts: Vec<_> = parts.iter().map(|part| part as &dyn Array).collect();
        let joined =
            (!parts.is_empty()).then(|| arrow_select::concat::concat(&parts)).transpose()?;
        Ok(joined.map(|batch| (batch.as_struct().clone(), batches)))
    })
    .boxed()
}

/// The stored size of the query's columns in a fragment.
pub async fn stored_bytes(query: Arc<Query>, fragment: Fragment) -> Result<u64> {
    Ok(OpenFragment::new(query, fragment).await?.stored_bytes())
}

/// Verifies all checksums of a file. Returns false if the file has none.
pub async fn verify(file: StoredFile) -> Result<bool> {
    let checksummed = DataFile::open_whole(file, Access::Sequential).await?.0.checksummed;
    checksummed.check_all().await?;
    Ok(checksummed.footer.page_metadata.is_some())
}

/// Finds the rows of a fragment whose key is in `keys` or, without `keys`, that pass the query's
/// filter. The result includes deleted rows. With `keys`, it also gives the number of each row's key.
pub async fn find(
    query: Arc<Query>,
    fragment: Fragment,
    keys: Option<Arc<KeySet>>,
) -> Result<(RowSet, Vec<u32>)> {
    let open = OpenFragment::new(query, fragment).await?;
    if keys.is_none()
        && let Some(passes) = open.verdict_without_files().await?
    {
        return Ok((RowSet::range(0..if passes { open.rows as u32 } else { 0 }), Vec::new()));
    }
    let wanted = match &keys {
        Some(keys) => keys.candidates(&open),
        None => open.candidates().unwrap_or_default(),
    };
    let parts = open.read(wanted, move |open, rows, batch| {
        let (found, numbers): (Vec<_>, Vec<_>) = match (&keys, &open.query.filter) {
            (Some(keys), _) => keys.matches(&batch)?.into_iter().unzip(),
            (None, Some(filter)) => {
                (filter.matches(&batch)?.set_indices_u32().collect(), Vec::new())
            }
            (None, None) => Default::default(),
        };
        Ok((found.into_iter().map(|row| rows.start as u32 + row).collect(), numbers))
    });
    let join = async |mut all: (RowSet, Vec<u32>), (rows, numbers): (RowSet, Vec<u32>)| {
        all.0.0 |= rows.0;
        all.1.extend(numbers);
        Ok(all)
    };
    parts.try_fold(Default::default(), join).await
}
