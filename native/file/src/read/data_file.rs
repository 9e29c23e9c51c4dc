//! Decodes rows of one data file. `lancewright-encoding` decodes the columns that it supports, and
//! the Lance crates decode the rest.

use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    sync::{Arc, LazyLock},
};

use arrow_array::RecordBatch;
use futures::{
    FutureExt, TryStreamExt,
    future::{try_join, try_join_all},
};
use lance_core::datatypes as lance;
use lance_encoding::decoder::{ColumnInfo, FilterExpression};
use lance_file::{
    LanceEncodingsIo,
    reader::{FileReader, FileReaderOptions, ReaderProjection},
    versions,
};
use lance_io::{
    ReadBatchParams,
    object_store::ObjectStore,
    scheduler::{FileScheduler, ScanScheduler, SchedulerConfig},
    traits::Reader,
};

use super::{
    Rows, StoredFile,
    adapter::ReaderAdapter,
    checksummed::ChecksummedFile,
    field_reader::FieldReader,
    metadata::{Access, FileMetadata, lance_cache_for},
    query::{Part, Query},
};
use crate::{
    Code, Error, Result, arrays::struct_of, blobs, panic_text, schema::is_stored_whole,
    statistics::PageStatistics, upstream::upstream_text,
};

/// `ScanScheduler` requires an object store, but reads only through our `ReaderAdapter`.
static NO_STORE: LazyLock<Arc<ObjectStore>> = LazyLock::new(|| Arc::new(ObjectStore::memory()));

pub struct DataFile {
    /// The column index for each field id.
    columns: BTreeMap<u32, u32>,
    adapter: ReaderAdapter,
    metadata: Arc<FileMetadata>,
    /// The reader for the fields that the Lance crates decode, if there are any.
    reader: Option<FileReader>,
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
    pub async fn open(
        file: StoredFile,
        query: &Query,
        rows: u64,
        access: Access,
    ) -> Result<Option<Self>> {
        let pairs = file.fields.iter().zip(&file.columns);
        let columns: BTreeMap<u32, u32> = pairs
            .filter_map(|(&id, &column)| Some((id.try_into().ok()?, column.try_into().ok()?)))
            .collect();
        let mut fields = stored_fields(&query.schema.stored.fields, &columns);
        if fields.is_empty() {
            return Ok(None);
        }
        fields.iter_mut().for_each(lance::Field::unload_blobs_recursive);

        let (adapter, metadata, mut reader) = match FileMetadata::cached(&file, access) {
            Some(metadata) => {
                let file = ChecksummedFile { file, footer: metadata.footer.clone() };
                (ReaderAdapter::new(Arc::new(file)), metadata, None)
            }
            None => {
                let (adapter, reader) = Self::open_whole(file, access).await?;
                let metadata =
                    FileMetadata::new(&adapter.checksummed, reader.metadata().clone(), access);
                (adapter, metadata, Some(reader))
            }
        };
        if metadata.lance.num_rows != rows {
            let stored = metadata.lance.num_rows;
            let cause = format!("it has {stored} rows where the manifest says {rows}");
            return Err(adapter.checksummed.corrupt(&cause));
        }

        let open_leaf = |field: &lance::Field, lists: &[bool]| {
            let column = *columns.get(&(field.id as u32))? as usize;
            metadata.reader_of(&adapter.checksummed, column, field, lists)
        };
        let project = |mut fields: Vec<lance::Field>| {
            let mut ours = Vec::new();
            fields.retain(|field| {
                FieldReader::new(field, &open_leaf).map(|it| ours.push(it)).is_none()
            });
            let schema = lance::Schema { fields, ..Default::default() };
            let others = || {
                versions::reader_projection_from_field_ids(
                    metadata.lance.version(),
                    &schema,
                    &columns,
                )
            };
            let others = (!schema.fields.is_empty()).then(others).transpose()?;
            lance_core::Result::Ok(Projection { ours, others })
        };
        let (tested, rest) = fields.into_iter().partition(|field| query.is_tested(&field.name));
        let parts = catch_corruption(&adapter, async {
            let parts = [project(tested)?, project(rest)?];
            if reader.is_none() && parts.iter().any(|part| part.others.is_some()) {
                let opening = FileReader::try_open_with_file_metadata(
                    Arc::new(LanceEncodingsIo::new(scheduler_of(&adapter))),
                    adapter.path().clone(),
                    None,
                    Arc::default(),
                    metadata.lance.clone(),
                    &lance_cache_for(&adapter.checksummed, access),
                    FileReaderOptions::default(),
                )
                .await;
                reader = Some(opening?);
            }
            Ok(parts)
        })
        .await?;
        Ok(Some(Self { adapter, metadata, reader, parts, columns }))
    }

    /// Reads and checks a file's metadata.
    pub async fn open_whole(
        file: StoredFile,
        access: Access,
    ) -> Result<(ReaderAdapter, FileReader)> {
        let adapter = ReaderAdapter::new(Arc::new(ChecksummedFile::open(file).await?));
        let reader = catch_corruption(&adapter, async {
            let cache = lance_cache_for(&adapter.checksummed, access);
            let options = FileReaderOptions::default();
            FileReader::try_open(scheduler_of(&adapter), None, Arc::default(), &cache, options)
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
        self.metadata.footer.page_metadata.as_ref()?.statistics.get(column).map(Vec::as_slice)
    }

    /// The metadata of the columns that `read` decodes for `part`.
    pub fn columns(&self, part: Part) -> impl Iterator<Item = &ColumnInfo> {
        let (all, Projection { ours, others }) =
            (&self.metadata.lance.column_infos, &self.parts[part as usize]);
        let indices = others.iter().flat_map(|projection| &projection.column_indices);
        let ours = ours.iter().flat_map(|field| &field.leaves).map(|leaf| &leaf.pages.info);
        indices.filter_map(|&index| all.get(index as usize)).chain(ours).map(Arc::as_ref)
    }

    /// The gap below which two ranges of this file are cheaper to fetch in one read.
    pub fn coalesce_gap(&self) -> u64 {
        self.adapter.checksummed.file.source.coalesce_gap()
    }

    /// Decodes rows. The batch's columns are in no particular order.
    pub async fn read(&self, part: Part, rows: Rows<'_>) -> Result<RecordBatch> {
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
            let origin = file.file.blob_origin.as_deref().unwrap_or_default();
            let arrays = batch.schema_ref().fields().iter().zip(batch.columns());
            let arrays = arrays.map(|(field, array)| blobs::with_references(field, array, origin));
            columns.extend(names.zip(arrays.collect::<Result<Vec<_>>>()?));
        }
        Ok(struct_of(columns, None, rows.len())?.into())
    }

    async fn read_others(
        &self,
        rows: Rows<'_>,
        projection: &ReaderProjection,
    ) -> Result<RecordBatch> {
        catch_corruption(&self.adapter, async {
            let (count, projection) = (rows.len() as u32, projection.clone());
            let rows = match rows {
                Rows::Range(range) => ReadBatchParams::Range(range),
                Rows::Scattered(offsets) => ReadBatchParams::Indices(offsets.to_vec().into()),
            };
            let reader = self.reader.as_ref().expect("a file with such fields has a reader");
            let everything = FilterExpression::no_filter();
            let stream =
                reader.read_stream_projected(rows, count, 1, projection, everything).await?;
            let schema = stream.schema();
            let batches: Vec<_> = stream.try_collect().await?;
            let schema = batches.first().map_or(schema, RecordBatch::schema);
            Ok(arrow_select::concat::concat_batches(&schema, &batches)?)
        })
        .await
    }
}

/// Makes the scheduler through which the Lance crates read a file. The scan bounds its own
/// read-ahead, so the scheduler's backpressure is bypassed: the two together could deadlock.
fn scheduler_of(adapter: &ReaderAdapter) -> FileScheduler {
    let scheduler = ScanScheduler::new(NO_STORE.clone(), SchedulerConfig::new(1 << 30));
    let gap = adapter.checksummed.file.source.coalesce_gap();
    scheduler.open_reader(Arc::new(adapter.clone())).with_block_size(gap).with_bypass_backpressure()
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
pub(super) async fn catch_corruption<T>(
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
