//! Reads Parquet files. The columns of a row group are decoded in parallel, one batch at a time.

mod footer;
mod int96;
mod pages;
mod thrift;

use std::{collections::BTreeMap, io, ops::Range, sync::Arc};

use arrow_array::StructArray;
use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use lancewright_file::{
    Result,
    arrays::{fixed_width, struct_of},
    runtime,
};
use parquet::{
    arrow::{
        ProjectionMask,
        arrow_reader::{
            ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
            ParquetRecordBatchReaderBuilder,
        },
    },
    basic::Type as PhysicalType,
    errors::ParquetError,
    file::{
        metadata::{ColumnChunkMetaData, ParquetMetaData},
        reader::{ChunkReader, Length},
    },
};

use super::{BATCH_BYTES, Decoded, Opened, spark::SparkCalendar};
use crate::{
    errors::{damaged, decoding},
    input::{Input, Reader, Seekable, Window, WindowReader},
    options::SplitPoint,
};

const FORMAT: &str = "Parquet";
const MAX_BATCH_ROWS: usize = 1 << 16;

/// The most parallel tasks for one batch. In a file with more columns, each task decodes several.
const MAX_TASKS: usize = 32;

/// Page headers are read through a buffer of this size.
const HEADER_BYTES: u64 = 1 << 10;

pub async fn open(
    reader: Reader,
    input: &Input,
    split_points: &mut Vec<SplitPoint>,
) -> Result<Opened> {
    let label = reader.label.clone();
    let file = Seekable::new(reader).await?;
    let stored = Arc::new(footer::read(&file, &label).await?);
    let pairs = stored.file_metadata().key_value_metadata();
    let calendar = SparkCalendar::of(|key| {
        let pair = pairs?.iter().find(|pair| pair.key == key)?;
        Some(pair.value.as_deref().unwrap_or_default())
    });

    let starts = starts_of(&stored);
    *split_points =
        split_points_near(&input.split_offsets, input.source.size().unwrap_or(1), &starts);
    let split =
        input.split.map_or(0..u64::MAX, |split| split.start.at..split.end.unwrap_or(u64::MAX));
    let wanted = starts.windows(2).enumerate().filter_map(|(number, ends)| {
        let [start, end] =
            [split.start, split.end].map(|row| (row.clamp(ends[0], ends[1]) - ends[0]) as usize);
        (start < end).then_some((number, start..end))
    });
    let wanted: Vec<_> = wanted.collect();

    let groups: Vec<_> = wanted.iter().map(|(number, _)| stored.row_group(*number)).collect();
    let mut int96_units = BTreeMap::new();
    for (leaf, column) in stored.file_metadata().schema_descr().columns().iter().enumerate() {
        let unit = match column.physical_type() {
            PhysicalType::INT96 if calendar.is_spark => TimeUnit::Microsecond,
            PhysicalType::INT96 => int96::unit_of(&file, &groups, leaf, &label).await?,
            _ => continue,
        };
        int96_units.insert(leaf, unit);
    }
    let metadata = decoding(&label, FORMAT, || with_read_types(&stored, &int96_units))?;
    let schema = metadata.schema().clone();

    let int96 = int96_units.into_keys().collect();
    let file = Arc::new(Parquet { label, file, metadata, calendar, int96 });
    let groups =
        stream::iter(wanted).map(move |(number, rows)| RowGroup::open(file.clone(), number, rows));
    // The next row group is fetched while this one is decoded.
    let batches = groups.buffered(2).map_ok(|group| stream::try_unfold(group, RowGroup::next));
    Ok(Opened { schema, rows: starts.last().copied(), batches: batches.try_flatten().boxed() })
}

/// Chooses the Arrow type in which each leaf is decoded.
fn with_read_types(
    stored: &Arc<ParquetMetaData>,
    int96_units: &BTreeMap<usize, TimeUnit>,
) -> parquet::errors::Result<ArrowReaderMetadata> {
    let natural = ArrowReaderMetadata::try_new(stored.clone(), ArrowReaderOptions::new())?;
    let mut leaves = 0..;
    let fields = natural.schema().fields().iter().map(|field| {
        with_leaves(field, &mut |data_type| {
            match (data_type, leaves.next().and_then(|leaf| int96_units.get(&leaf))) {
                // A dictionary can repeat one long value in every row, so strings are read as
                // views, which share their bytes.
                (DataType::Utf8 | DataType::LargeUtf8, _) => DataType::Utf8View,
                (DataType::Binary | DataType::LargeBinary, _) => DataType::BinaryView,
                (DataType::Timestamp(TimeUnit::Nanosecond, zone), Some(unit)) => {
                    DataType::Timestamp(*unit, zone.clone())
                }
                (other, _) => other.clone(),
            }
        })
    });
    let schema =
        Schema::new_with_metadata(fields.collect::<Vec<_>>(), natural.schema().metadata().clone());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    ArrowReaderMetadata::try_new(stored.clone(), options)
}

/// The first row of each row group, followed by the total number of rows.
fn starts_of(stored: &ParquetMetaData) -> Vec<u64> {
    let ends = stored.row_groups().iter().scan(0u64, |end, group| {
        *end = end.saturating_add(group.num_rows().max(0) as u64);
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

/// Maps byte `offsets` to rows at the same fraction of the file. A split point moves to the start
/// of a nearby row group, where reading is cheaper to begin.
fn split_points_near(offsets: &[u64], size: u64, starts: &[u64]) -> Vec<SplitPoint> {
    let rows = starts[starts.len() - 1];
    let near = rows / (offsets.len() as u64 + 1) / 8;
    let cut = |&offset: &u64| {
        let row = (u128::from(rows) * u128::from(offset) / u128::from(size.max(1))) as u64;
        let after = starts.partition_point(|&start| start < row);
        let nearest = starts[after.saturating_sub(1)..]
            .iter()
            .take(2)
            .min_by_key(|start| start.abs_diff(row));
        SplitPoint {
            at: nearest.copied().filter(|start| start.abs_diff(row) <= near).unwrap_or(row),
            line: 0,
        }
    };
    offsets.iter().map(cut).collect()
}

/// The range of the file that holds `columns`.
fn bytes_of(columns: &[ColumnChunkMetaData], label: &str) -> Result<Range<u64>> {
    decoding(label, FORMAT, || {
        let ranges =
            columns.iter().map(|column| column.byte_range()).map(|(at, size)| at..at + size);
        ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).ok_or("it has no columns")
    })
}

fn with_leaves(field: &FieldRef, change: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| with_leaves(field, change)).collect())
        }
        DataType::List(item) => DataType::List(with_leaves(item, change)),
        DataType::LargeList(item) => DataType::LargeList(with_leaves(item, change)),
        DataType::FixedSizeList(item, size) => {
            DataType::FixedSizeList(with_leaves(item, change), *size)
        }
        DataType::Map(entry, is_sorted) => DataType::Map(with_leaves(entry, change), *is_sorted),
        leaf => change(leaf),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

struct Parquet {
    label: Arc<str>,
    file: Seekable,
    metadata: ArrowReaderMetadata,
    calendar: SparkCalendar,
    /// The numbers of the leaves that are stored as INT96.
    int96: Vec<usize>,
}

struct RowGroup {
    parquet: Arc<Parquet>,
    /// One reader for each task.
    readers: Vec<ParquetRecordBatchReader>,
    bytes: Range<u64>,
    rows: usize,
    rows_read: usize,
}

impl RowGroup {
    async fn open(parquet: Arc<Parquet>, number: usize, wanted: Range<usize>) -> Result<Self> {
        let Parquet { label, metadata, .. } = &*parquet;
        let group = metadata.metadata().row_group(number);
        let bytes = bytes_of(group.columns(), label)?;
        let window = parquet.file.window(bytes.clone()).await?;

        let (rows, fields) = (group.num_rows().max(0) as usize, metadata.schema().fields());
        let stored_width = group.total_byte_size().max(0) as usize / rows.max(1);
        let width = stored_width.max(fixed_width(&DataType::Struct(fields.clone()))).max(1);
        let batch_rows = pages::batch_rows(&window, group.columns(), rows, label)?;
        let batch_rows = batch_rows.min(BATCH_BYTES / width).min(rows).clamp(1, MAX_BATCH_ROWS);
        let reader = |columns: &[usize]| {
            let columns = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                window.clone(),
                metadata.clone(),
            );
            let mut builder = builder.with_row_groups(vec![number]).with_projection(columns);
            if wanted.len() < rows {
                builder = builder.with_offset(wanted.start).with_limit(wanted.len());
            }
            builder.with_batch_size(batch_rows).build()
        };
        let readers = decoding(label, FORMAT, || {
            let all: Vec<_> = (0..fields.len()).collect();
            all.chunks(all.len().div_ceil(MAX_TASKS)).map(reader).collect::<Result<_, _>>()
        })?;
        Ok(Self { parquet, readers, bytes, rows: wanted.len(), rows_read: 0 })
    }

    async fn next(mut self) -> Result<Option<(Decoded, Self)>> {
        let label = &self.parquet.label;
        let steps = std::mem::take(&mut self.readers).into_iter().map(|mut reader| {
            let label = label.clone();
            runtime::spawn(async move {
                Ok((decoding(&label, FORMAT, || reader.next().transpose())?, reader))
            })
        });
        let batches: Vec<_>;
        (batches, self.readers) = try_join_all(steps).await?.into_iter().unzip();

        let count = |batch: &Option<arrow_array::RecordBatch>| {
            batch.as_ref().map_or(0, |batch| batch.num_rows())
        };
        let rows = count(&batches[0]);
        self.rows_read += rows;
        if batches.iter().any(|batch| count(batch) != rows)
            || self.rows_read > self.rows
            || (rows == 0 && self.rows_read < self.rows)
        {
            return Err(damaged(
                label,
                FORMAT,
                "a column has another number of rows than its row group",
            ));
        }
        if rows == 0 {
            return Ok(None);
        }
        let columns = batches.iter().flatten().flat_map(|batch| batch.columns());
        let batch: StructArray =
            struct_of(columns.map(|column| (String::new(), column.clone())).collect(), None, rows)?;
        let Parquet { calendar, metadata, int96, .. } = &*self.parquet;
        let batch = calendar.rebase(batch, metadata.schema(), int96);
        let batch = batch.map_err(|error| error.at(label, None))?;
        let read =
            (self.bytes.end - self.bytes.start) as f64 * self.rows_read as f64 / self.rows as f64;
        Ok(Some(((batch, self.bytes.start + read as u64), self)))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.range.end
    }
}

impl ChunkReader for Window {
    type T = io::BufReader<WindowReader>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(io::BufReader::with_capacity(HEADER_BYTES as usize, self.reader_at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let bytes = self.read(start..start.saturating_add(length as u64));
        let bytes = bytes.map_err(|error| ParquetError::External(Box::new(error)))?;
        bytes.ok_or_else(|| ParquetError::EOF("a page lies outside its row group".into()))
    }
}
