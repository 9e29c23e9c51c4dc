//! Reads Parquet files. The columns of a row group are decoded in parallel, one batch at a time.

use std::{io, ops::Range, sync::Arc};

use arrow_array::{Array, ArrayRef, StructArray, cast::AsArray, make_array, types::Int64Type};
use arrow_schema::{DataType, FieldRef, Schema, TimeUnit};
use bytes::{Buf, Bytes};
use futures::{
    StreamExt, TryStreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};
use lancewright_file::{
    Error, Result, Term,
    arrays::{fixed_width, struct_of},
    phrase, runtime,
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
        metadata::{ParquetMetaData, ParquetMetaDataReader},
        reader::{ChunkReader, Length},
    },
};

use super::{BATCH_BYTES, Decoded};
use crate::{
    errors::{damaged, decoding, excerpt, invalid, unsupported},
    input::{Input, Reader, Seekable, Window},
    options::SplitPoint,
    types::{Field, Kind, Type, Unit},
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
    declared: &[Field],
    split_points: &mut Vec<SplitPoint>,
) -> Result<(Arc<Schema>, BoxStream<'static, Result<Decoded>>)> {
    let label = reader.label.clone();
    let file = Seekable::new(reader).await?;
    let stored = Arc::new(read_footer(&file, &label).await?);
    let with = |options| {
        decoding(&label, FORMAT, || ArrowReaderMetadata::try_new(stored.clone(), options))
    };
    let natural = with(ArrowReaderOptions::new())?;

    let leaves = stored.file_metadata().schema_descr();
    let is_int96 = |leaf: usize| {
        leaves.columns().get(leaf).is_some_and(|leaf| leaf.physical_type() == PhysicalType::INT96)
    };
    let mut int96: Vec<_> = (0..leaves.num_columns())
        .filter(|&leaf| is_int96(leaf))
        .map(|leaf| leaves.get_column_root_idx(leaf))
        .collect();
    int96.dedup();
    let hinted = |is_check: bool| {
        let mut leaf = 0;
        let fields = natural.schema().fields().iter().map(|field| {
            let is_coarse = declared
                .iter()
                .any(|declared| declared.name == *field.name() && has_coarse_time(&declared.ty));
            with_leaves(field, &mut |data_type| {
                leaf += 1;
                match data_type {
                    // A dictionary can repeat one long value in every row, so strings are read as
                    // views, which share their bytes.
                    DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
                    DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
                    DataType::Timestamp(TimeUnit::Nanosecond, zone)
                        if is_int96(leaf - 1) && is_coarse != is_check =>
                    {
                        DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
                    }
                    other => other.clone(),
                }
            })
        });
        let schema = Schema::new_with_metadata(
            fields.collect::<Vec<_>>(),
            natural.schema().metadata().clone(),
        );
        with(ArrowReaderOptions::new().with_schema(Arc::new(schema)))
    };
    let metadata = hinted(false)?;
    let int96_check = (!int96.is_empty()).then(|| hinted(true)).transpose()?;
    let schema = metadata.schema().clone();

    let file = Arc::new(Parquet { label, file, metadata, int96_check, int96 });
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
    let groups = stream::iter(wanted.collect::<Vec<_>>())
        .map(move |(number, rows)| RowGroup::open(file.clone(), number, rows));
    // The next row group is fetched while this one is decoded.
    let batches = groups.buffered(2).map_ok(|group| stream::try_unfold(group, RowGroup::next));
    Ok((schema, batches.try_flatten().boxed()))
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

async fn read_footer(file: &Seekable, label: &str) -> Result<ParquetMetaData> {
    let cut = || damaged(label, FORMAT, "it does not end with a footer");
    let end = file.size.checked_sub(8).ok_or_else(cut)?;
    let mut tail = file.read(end..file.size).await?.ok_or_else(cut)?;
    let length = u64::from(tail.get_u32_le());
    match &tail[..] {
        b"PAR1" => {}
        b"PARE" => {
            return Err(unsupported("the file is encrypted. Decrypt it first.").at(label, None));
        }
        _ => return Err(cut()),
    }
    let footer = file.read(end.checked_sub(length).ok_or_else(cut)?..end).await?.ok_or_else(cut)?;
    decoding(label, FORMAT, || ParquetMetaDataReader::decode_metadata(&footer))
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

fn has_coarse_time(ty: &Type) -> bool {
    match &ty.kind {
        Kind::Timestamp { unit, .. } => *unit != Unit::Ns,
        Kind::List { item } | Kind::Vector { item, .. } | Kind::Map { value: item, .. } => {
            has_coarse_time(item)
        }
        Kind::Struct { fields } => fields.iter().any(|field| has_coarse_time(&field.ty)),
        _ => false,
    }
}

struct Parquet {
    label: Arc<str>,
    file: Seekable,
    metadata: ArrowReaderMetadata,
    /// Reads the `int96` columns again in the other unit, microseconds or nanoseconds. The
    /// `parquet` crate wraps around on overflow, and only comparing both results detects that.
    int96_check: Option<ArrowReaderMetadata>,
    int96: Vec<usize>,
}

struct RowGroup {
    parquet: Arc<Parquet>,
    /// One reader for each task. The reader that checks INT96 columns, if there is one, comes last.
    readers: Vec<ParquetRecordBatchReader>,
    bytes: Range<u64>,
    rows: usize,
    rows_read: usize,
}

impl RowGroup {
    async fn open(parquet: Arc<Parquet>, number: usize, wanted: Range<usize>) -> Result<Self> {
        let Parquet { label, metadata, .. } = &*parquet;
        let group = metadata.metadata().row_group(number);
        let bytes = decoding(label, FORMAT, || {
            let ranges = group
                .columns()
                .iter()
                .map(|column| column.byte_range())
                .map(|(at, size)| at..at + size);
            ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).ok_or("it has no columns")
        })?;
        let window = parquet.file.window(bytes.clone()).await?;

        let (rows, fields) = (group.num_rows().max(0) as usize, metadata.schema().fields());
        let stored_width = group.total_byte_size().max(0) as usize / rows.max(1);
        let width = stored_width.max(fixed_width(&DataType::Struct(fields.clone()))).max(1);
        let reader = |metadata: &ArrowReaderMetadata, columns: &[usize]| {
            let columns = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                window.clone(),
                metadata.clone(),
            );
            let mut builder = builder.with_row_groups(vec![number]).with_projection(columns);
            if wanted.len() < rows {
                builder = builder.with_offset(wanted.start).with_limit(wanted.len());
            }
            builder
                .with_batch_size((BATCH_BYTES / width).min(rows).clamp(1, MAX_BATCH_ROWS))
                .build()
        };
        let readers = decoding(label, FORMAT, || {
            let all: Vec<_> = (0..fields.len()).collect();
            let own =
                all.chunks(all.len().div_ceil(MAX_TASKS)).map(|columns| reader(metadata, columns));
            own.chain(
                parquet.int96_check.iter().map(|int96_check| reader(int96_check, &parquet.int96)),
            )
            .collect::<Result<_, _>>()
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
        let mut columns: Vec<_> =
            batches.iter().flatten().flat_map(|batch| batch.columns()).cloned().collect();
        let int96_checks = columns.split_off(columns.len() - self.parquet.int96.len());
        for (&index, int96_check) in self.parquet.int96.iter().zip(&int96_checks) {
            let name = self.parquet.metadata.schema().field(index).name();
            check_int96(name, &columns[index], int96_check)
                .map_err(|error| error.at(label, None))?;
        }
        let batch: StructArray =
            struct_of(columns.into_iter().map(|c| (String::new(), c)).collect(), None, rows)?;
        let read =
            (self.bytes.end - self.bytes.start) as f64 * self.rows_read as f64 / self.rows as f64;
        Ok(Some(((batch, self.bytes.start + read as u64), self)))
    }
}

fn check_int96(name: &str, column: &ArrayRef, int96_check: &ArrayRef) -> Result<()> {
    if column.data_type() == int96_check.data_type() {
        return Ok(());
    }
    if column.data_type().is_nested() {
        let children =
            |array: &ArrayRef| array.to_data().into_parts().5.into_iter().map(make_array);
        return children(column)
            .zip(children(int96_check))
            .try_for_each(|(own, int96_check)| check_int96(name, &own, &int96_check));
    }
    let is_fine = matches!(column.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _));
    let (nanos, micros) = if is_fine { (column, int96_check) } else { (int96_check, column) };
    let (nanos, micros) =
        (arrow_cast::cast(nanos, &DataType::Int64)?, arrow_cast::cast(micros, &DataType::Int64)?);
    let mut pairs = nanos
        .as_primitive::<Int64Type>()
        .iter()
        .flatten()
        .zip(micros.as_primitive::<Int64Type>().iter().flatten());
    let (problem, ty) = match is_fine {
        true if pairs.any(|(nanos, micros)| nanos.div_euclid(1000) != micros) => (
            "a time outside the years 1678 to 2261, which nanoseconds cannot hold",
            "t.timestamp('us', null)",
        ),
        false if pairs.any(|(nanos, micros)| micros.wrapping_mul(1000) != nanos) => {
            ("a time with nanoseconds, which its type cannot hold", "t.timestamp('ns', null)")
        }
        _ => return Ok(()),
    };
    Err(Error {
        path: vec![name.into()],
        ..invalid(format!("column {} has {problem}.", excerpt(name)))
    }
    .with_remedy(phrase![
        "give such times the type ",
        Term::method(ty),
        " in ",
        Term::option("types")
    ]))
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.range.end
    }
}

impl ChunkReader for Window {
    type T = io::BufReader<Cursor>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(io::BufReader::with_capacity(HEADER_BYTES as usize, Cursor(self.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let bytes = self.read(start..start.saturating_add(length as u64));
        let bytes = bytes.map_err(|error| ParquetError::External(Box::new(error)))?;
        bytes.ok_or_else(|| ParquetError::EOF("a page lies outside its row group".into()))
    }
}

pub struct Cursor(Window, u64);

impl io::Read for Cursor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Self(window, at) = self;
        let bytes =
            window.get_bytes(*at, out.len().min(window.range.end.saturating_sub(*at) as usize))?;
        out[..bytes.len()].copy_from_slice(&bytes);
        *at += bytes.len() as u64;
        Ok(bytes.len())
    }
}
