//! Decodes rows of one data file. `lancewright-encoding` decodes the columns that it supports, and
//! the Lance crates decode the rest.

use std::{
    collections::BTreeMap,
    ops::Range,
    panic::AssertUnwindSafe,
    sync::{Arc, LazyLock},
};

use arrow_array::RecordBatch;
use futures::{
    FutureExt, TryStreamExt,
    future::{try_join, try_join_all},
};
use lance_core::{cache::LanceCache, datatypes as lance};
use lance_encoding::decoder::{ColumnInfo, FilterExpression};
use lance_file::{
    reader::{FileReader, FileReaderOptions, ReaderProjection},
    versions,
};
use lance_io::{
    ReadBatchParams,
    object_store::ObjectStore,
    scheduler::{ScanScheduler, SchedulerConfig},
};

use super::{
    StoredFile,
    adapter::ReaderAdapter,
    checksummed::ChecksummedFile,
    column_reader::ColumnReader,
    field_reader::FieldReader,
    query::{Part, Query},
};
use crate::{
    Code, Error, Result, arrays::struct_of, panic_text, schema::is_stored_whole,
    statistics::PageStatistics, upstream::upstream_text,
};

/// The size of the Lance reader's cache of chunk tables and dictionaries, which consecutive batches
/// share.
const CACHE_BYTES: usize = 32 << 20;

/// `ScanScheduler` requires an object store, but reads only through our `ReaderAdapter`.
static NO_STORE: LazyLock<Arc<ObjectStore>> = LazyLock::new(|| Arc::new(ObjectStore::memory()));

pub struct DataFile {
    /// The column index for each field id.
    columns: BTreeMap<u32, u32>,
    adapter: ReaderAdapter,
    reader: FileReader,
    /// The file's fields for each [`Part`] of the query.
    parts: [Projection; 2],
}

struct Projection {
    ours: Vec<FieldReader>,
    /// The fields that the Lance crates decode, if there are any.
    others: Option<ReaderProjection>,
}

impl DataFile {
    /// Opens a file to read the fields of `query`. Returns `None` if the file holds none of them.
    pub async fn open(file: StoredFile, query: &Query, rows: u64) -> Result<Option<Self>> {
        let pairs = file.fields.iter().zip(&file.columns);
        let columns: BTreeMap<u32, u32> = pairs
            .filter_map(|(&id, &column)| Some((id.try_into().ok()?, column.try_into().ok()?)))
            .collect();
        let fields = stored_fields(&query.schema.stored.fields, &columns);
        if fields.is_empty() {
            return Ok(None);
        }

        let (adapter, reader) = Self::open_whole(file).await?;
        if reader.num_rows() != rows {
            let cause = format!("it has {} rows where the manifest says {rows}", reader.num_rows());
            return Err(adapter.checksummed.corrupt(&cause));
        }

        let metadata = reader.metadata();
        let open_leaf = |field: &lance::Field, lists: &[bool]| {
            let column = *columns.get(&(field.id as u32))? as usize;
            let info = metadata.column_infos.get(column)?;
            let stored = metadata.column_metadatas.get(column)?;
            ColumnReader::new(&adapter.checksummed, field, lists, info, stored)
        };
        let project = |mut fields: Vec<lance::Field>| {
            let mut ours = Vec::new();
            fields.retain(|field| {
                FieldReader::new(field, &open_leaf).map(|it| ours.push(it)).is_none()
            });
            let schema = lance::Schema { fields, ..Default::default() };
            let others = || {
                versions::reader_projection_from_field_ids(metadata.version(), &schema, &columns)
            };
            let others = (!schema.fields.is_empty()).then(others).transpose()?;
            lance_core::Result::Ok(Projection { ours, others })
        };
        let (tested, rest) = fields.into_iter().partition(|field| query.is_tested(&field.name));
        let parts =
            catch_corruption(&adapter, async { Ok([project(tested)?, project(rest)?]) }).await?;
        Ok(Some(Self { adapter, reader, parts, columns }))
    }

    /// Reads and checks a file's metadata.
    pub async fn open_whole(file: StoredFile) -> Result<(ReaderAdapter, FileReader)> {
        let gap = file.source.coalesce_gap();
        let adapter = ReaderAdapter::new(Arc::new(ChecksummedFile::open(file).await?));
        let reader = catch_corruption(&adapter, async {
            // The scan bounds its own read-ahead. The scheduler's backpressure is bypassed, because
            // the two together could deadlock.
            let scheduler = ScanScheduler::new(NO_STORE.clone(), SchedulerConfig::new(1 << 30));
            let scheduler = scheduler.open_reader(Arc::new(adapter.clone()));
            let scheduler = scheduler.with_block_size(gap).with_bypass_backpressure();
            // Making a cache costs more than decoding a small file does.
            let cache = match adapter.checksummed.is_in_memory() {
                true => LanceCache::no_cache(),
                false => LanceCache::with_capacity(CACHE_BYTES),
            };
            FileReader::try_open(
                scheduler,
                None,
                Arc::default(),
                &cache,
                FileReaderOptions::default(),
            )
            .await
        })
        .await?;
        adapter.checksummed.locate_blocks(&reader.metadata().column_metadatas)?;
        Ok((adapter, reader))
    }

    /// The statistics of each page of a field, if this file holds the field and has statistics for
    /// it.
    pub fn statistics_of(&self, id: i32) -> Option<&[PageStatistics]> {
        let column = self.columns.get(&(id as u32))?;
        self.adapter.checksummed.page_metadata.as_ref()?.statistics.get(column).map(Vec::as_slice)
    }

    /// The metadata of the columns that `read` decodes for `part`.
    pub fn columns(&self, part: Part) -> impl Iterator<Item = &ColumnInfo> {
        let (all, Projection { ours, others }) =
            (&self.reader.metadata().column_infos, &self.parts[part as usize]);
        let indices = others.iter().flat_map(|projection| &projection.column_indices);
        let ours = ours.iter().flat_map(|field| &field.leaves).map(|leaf| &leaf.info);
        indices.filter_map(|&index| all.get(index as usize)).chain(ours).map(Arc::as_ref)
    }

    /// The gap below which two ranges of this file are cheaper to fetch in one read.
    pub fn coalesce_gap(&self) -> u64 {
        self.adapter.checksummed.file.source.coalesce_gap()
    }

    /// Decodes a range of rows. The batch's columns are in no particular order.
    pub async fn read(&self, part: Part, rows: Range<usize>) -> Result<RecordBatch> {
        let (file, Projection { ours, others }) =
            (&self.adapter.checksummed, &self.parts[part as usize]);
        let arrays = ours.iter().map(|field| field.read(file, rows.clone()));
        let arrays = async {
            let outcome = AssertUnwindSafe(try_join_all(arrays)).catch_unwind().await;
            outcome.unwrap_or_else(|panic| Err(file.corrupt(panic_text(panic.as_ref()))))
        };
        let others = others.iter().map(|projection| self.read_others(rows.clone(), projection));
        let (arrays, others) = try_join(arrays, try_join_all(others)).await?;

        let names = ours.iter().map(|field| field.column.field.name().clone());
        let mut columns: Vec<_> = names.zip(arrays).collect();
        for batch in others {
            let names = batch.schema_ref().fields().iter().map(|field| field.name().clone());
            columns.extend(names.zip(batch.columns().iter().cloned()));
        }
        Ok(struct_of(columns, None, rows.len())?.into())
    }

    async fn read_others(
        &self,
        rows: Range<usize>,
        projection: &ReaderProjection,
    ) -> Result<RecordBatch> {
        catch_corruption(&self.adapter, async {
            let (count, projection) = (rows.len() as u32, projection.clone());
            let (rows, everything) = (ReadBatchParams::Range(rows), FilterExpression::no_filter());
            let stream =
                self.reader.read_stream_projected(rows, count, 1, projection, everything).await?;
            let schema = stream.schema();
            let batches: Vec<_> = stream.try_collect().await?;
            let schema = batches.first().map_or(schema, RecordBatch::schema);
            Ok(arrow_select::concat::concat_batches(&schema, &batches)?)
        })
        .await
    }
}

/// Prunes `fields` to those that have a column in the file. `columns` maps field ids to column
/// indices.
fn stored_fields(fields: &[lance::Field], columns: &BTreeMap<u32, u32>) -> Vec<lance::Field> {
    let projected = |field: &lance::Field| {
        if is_stored_whole(field) {
            return columns.contains_key(&(field.id as u32)).then(|| field.clone());
        }
        let children = stored_fields(&field.children, columns);
        (!children.is_empty()).then(|| lance::Field { children, ..field.clone() })
    };
    fields.iter().filter_map(projected).collect()
}

/// Runs a call into the Lance decoders. A failed read keeps its own error. Any other error or panic
/// is reported as a corrupt file, except that an unsupported encoding is reported as such.
async fn catch_corruption<T>(
    adapter: &ReaderAdapter,
    work: impl Future<Output = lance_core::Result<T>>,
) -> Result<T> {
    let label = &adapter.checksummed.file.label;
    let error = match AssertUnwindSafe(work).catch_unwind().await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error @ lance_core::Error::NotSupported { .. })) => {
            let message = format!("{label} cannot be decoded: {}.", upstream_text(&error));
            Error::new(Code::Unsupported, message).about(label)
        }
        Ok(Err(error)) => Error::corrupt(label, upstream_text(&error)),
        Err(panic) => Error::corrupt(label, panic_text(panic.as_ref())),
    };
    Err(adapter.failure.get().cloned().unwrap_or(error))
}
