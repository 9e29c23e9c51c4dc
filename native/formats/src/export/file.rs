//! Writes one export file in any format.

use std::{io::Write, sync::Arc};

use arrow_array::{Array, RecordBatch, RecordBatchOptions};
use arrow_cast::CastOptions;
use arrow_ipc::{
    CompressionType,
    writer::{FileWriter, IpcWriteOptions},
};
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef, TimeUnit};
use futures::{TryStreamExt, stream::FuturesOrdered};
use lancewright_file::{
    Error, Result,
    arrays::{Batch, rows_within},
    runtime,
    write::{Destination, Sink},
};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

use super::{Settings, avro::AvroFile, text, workbook::WorkbookFile};
use crate::{
    errors::{excerpt, unsupported},
    options::Format,
    types::{Field, Kind, Type, Unit},
};

/// The least data for which a parallel task of formatting text is worthwhile.
const MIN_TASK_BYTES: usize = 128 << 10;

/// The most bytes in one write to the sink, because each is copied on the JavaScript thread.
const STEP: usize = 4 << 20;
const PIECE_BYTES: usize = 64 << 10;

pub struct OpenFile {
    name: String,
    sink: Box<dyn Sink>,
    encoder: Encoder,
    fields: Arc<Vec<Field>>,
    schema: SchemaRef,
    settings: Arc<Settings>,
    pub rows: usize,
    sent_bytes: usize,
}

enum Encoder {
    Text { has_begun: bool },
    Parquet(Box<ArrowWriter<Pieces>>),
    Arrow(Box<FileWriter<Vec<u8>>>),
    Avro(Box<AvroFile>),
    Workbook(Box<WorkbookFile>),
}

/// Collects a writer's output in small blocks. One growing block would be copied each time it
/// doubled, and could be freed only once all of it had been sent.
#[derive(Default)]
struct Pieces(Vec<Vec<u8>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        match self.0.last_mut() {
            Some(last) if last.len() + bytes.len() <= PIECE_BYTES => last.extend_from_slice(bytes),
            _ => self.0.push(bytes.to_vec()),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl OpenFile {
    pub fn new(
        name: String,
        destination: &dyn Destination,
        fields: Arc<Vec<Field>>,
        settings: Arc<Settings>,
    ) -> Result<Self> {
        let stored = fields.iter().map(|field| match settings.format {
            Format::Parquet => Ok(Field {
                ty: for_parquet(&field.ty).ok_or_else(|| not_in_parquet(field))?,
                ..field.clone()
            }
            .to_arrow()),
            Format::Avro => AvroFile::stored(field),
            _ => Ok(field.to_arrow()),
        });
        let schema = Arc::new(Schema::new(stored.collect::<Result<Vec<_>>>()?));
        let encoder = match settings.format {
            Format::Parquet => Encoder::Parquet(Box::new(parquet_writer(&schema, &settings)?)),
            Format::Arrow => {
                let compression = match &settings.compression[..] {
                    "zstd" => Some(CompressionType::ZSTD),
                    "lz4" => Some(CompressionType::LZ4_FRAME),
                    _ => None,
                };
                let options = IpcWriteOptions::default().try_with_compression(compression)?;
                Encoder::Arrow(Box::new(FileWriter::try_new_with_options(
                    Vec::new(),
                    &schema,
                    options,
                )?))
            }
            Format::Avro => Encoder::Avro(Box::new(AvroFile::new(&schema)?)),
            Format::Xlsx => Encoder::Workbook(Box::new(WorkbookFile::new(&fields, &settings)?)),
            _ => Encoder::Text { has_begun: false },
        };
        Ok(Self {
            sink: destination.create(&name)?,
            name,
            encoder,
            fields,
            schema,
            settings,
            rows: 0,
            sent_bytes: 0,
        })
    }

    /// Whether the file has grown to about `bytes`. This may end the current Parquet row group.
    pub fn reaches(&mut self, bytes: usize) -> Result<bool> {
        let Encoder::Parquet(writer) = &mut self.encoder else {
            return Ok(self.sent_bytes >= bytes);
        };
        if writer.bytes_written() + writer.in_progress_size() < bytes {
            return Ok(false);
        }
        // The estimate is from before compression. The real size is known only after the row group
        // is flushed.
        writer.flush().map_err(Error::internal)?;
        Ok(writer.bytes_written() >= bytes - bytes / 5)
    }

    /// The memory of the rows that wait for their Parquet row group to end.
    pub fn buffered_bytes(&self) -> usize {
        match &self.encoder {
            Encoder::Parquet(writer) => writer.memory_size(),
            _ => 0,
        }
    }

    pub async fn end_row_group(&mut self) -> Result<()> {
        let Encoder::Parquet(writer) = &mut self.encoder else { return Ok(()) };
        writer.flush().map_err(Error::internal)?;
        let pieces = std::mem::take(&mut writer.inner_mut().0);
        self.send(pieces).await
    }

    pub async fn write(&mut self, batch: Batch) -> Result<()> {
        self.rows += batch.len();
        let pieces = match &mut self.encoder {
            Encoder::Text { has_begun } => {
                let is_first = !std::mem::replace(has_begun, true);
                encode_text(batch, is_first, &self.fields, &self.settings).await?
            }
            Encoder::Parquet(writer) => {
                writer.write(&with_schema(&batch, &self.schema)?).map_err(Error::internal)?;
                std::mem::take(&mut writer.inner_mut().0)
            }
            Encoder::Arrow(writer) => {
                writer.write(&with_schema(&batch, &self.schema)?)?;
                vec![std::mem::take(writer.get_mut())]
            }
            Encoder::Avro(file) => vec![file.write(&with_schema(&batch, &self.schema)?)?],
            Encoder::Workbook(file) => return file.write(&batch, &self.fields),
        };
        self.send(pieces).await
    }

    /// Completes the file, and returns its name.
    pub async fn finish(mut self) -> Result<String> {
        let pieces = match std::mem::replace(&mut self.encoder, Encoder::Text { has_begun: true }) {
            Encoder::Text { has_begun: true } => Vec::new(),
            Encoder::Text { has_begun: false } => {
                let no_rows = RecordBatch::new_empty(self.schema.clone()).into();
                encode_text(no_rows, true, &self.fields, &self.settings).await?
            }
            Encoder::Parquet(writer) => writer.into_inner().map_err(Error::internal)?.0,
            Encoder::Arrow(writer) => vec![writer.into_inner()?],
            Encoder::Avro(file) => vec![file.take()],
            Encoder::Workbook(file) => {
                let mut packed = file.pack()?;
                while let Some(piece) = packed.recv().await {
                    self.send(vec![piece?]).await?;
                }
                Vec::new()
            }
        };
        self.send(pieces).await?;
        self.sink.finish().await?;
        Ok(self.name)
    }

    async fn send(&mut self, pieces: Vec<Vec<u8>>) -> Result<()> {
        for piece in pieces.into_iter().map(arrow_buffer::Buffer::from_vec) {
            self.sent_bytes += piece.len();
            for start in (0..piece.len()).step_by(STEP) {
                self.sink
                    .write(vec![piece.slice_with_length(start, STEP.min(piece.len() - start))])
                    .await?;
            }
        }
        Ok(())
    }
}

/// Formats and compresses slices of `batch` in parallel. The results can be concatenated, as both
/// gzip and zstd allow.
async fn encode_text(
    batch: Batch,
    is_first: bool,
    fields: &Arc<Vec<Field>>,
    settings: &Arc<Settings>,
) -> Result<Vec<Vec<u8>>> {
    let step =
        batch.len().div_ceil(runtime::threads()).max(rows_within(&batch, MIN_TASK_BYTES)).max(1);
    let tasks = (0..batch.len().max(1)).step_by(step).map(|start| {
        let (rows, fields, settings) =
            (batch.slice(start, step.min(batch.len() - start)), fields.clone(), settings.clone());
        runtime::spawn(async move {
            let text = text::encode(&rows, &fields, &settings, is_first && start == 0)?;
            match &settings.compression[..] {
                "gzip" => {
                    let mut gzip =
                        flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                    gzip.write_all(&text).and_then(|()| gzip.finish())
                }
                "zstd" => zstd::bulk::Compressor::new(0).and_then(|mut zstd| {
                    zstd.include_checksum(true).and_then(|()| zstd.compress(&text))
                }),
                _ => Ok(text),
            }
            .map_err(Error::internal)
        })
    });
    // The results are taken in order, so that an error is about the first row that has one.
    tasks.collect::<FuturesOrdered<_>>().try_collect().await
}

fn parquet_writer(schema: &SchemaRef, settings: &Settings) -> Result<ArrowWriter<Pieces>> {
    let compression = match &settings.compression[..] {
        "zstd" => Compression::ZSTD(Default::default()),
        "gzip" => Compression::GZIP(Default::default()),
        "snappy" => Compression::SNAPPY,
        "lz4" => Compression::LZ4_RAW,
        _ => Compression::UNCOMPRESSED,
    };
    let properties = WriterProperties::builder().set_compression(compression);
    let properties = properties.set_max_row_group_row_count(Some(settings.row_group_size)).build();
    ArrowWriter::try_new(Pieces::default(), schema.clone(), Some(properties)).map_err(|cause| {
        unsupported(format!("These columns cannot be written as Parquet: {cause}."))
    })
}

/// The type in which `ty` is written to Parquet, which has no unit of seconds and counts dates in
/// days. Returns `None` if Parquet cannot hold the type.
fn for_parquet(ty: &Type) -> Option<Type> {
    let inner = |ty: &Type| for_parquet(ty).map(Box::new);
    let kind = match ty.kind.clone() {
        Kind::Timestamp { unit: Unit::S, zone } => Kind::Timestamp { unit: Unit::Ms, zone },
        Kind::Time { unit: Unit::S } => Kind::Time { unit: Unit::Ms },
        Kind::Decimal { scale: ..0, .. } => return None,
        Kind::Vector { size, item } => Kind::Vector { size, item: inner(&item)? },
        Kind::List { item } => Kind::List { item: inner(&item)? },
        Kind::Map { key, value } => Kind::Map { key: inner(&key)?, value: inner(&value)? },
        Kind::Struct { fields } => {
            let fields = fields
                .into_iter()
                .map(|field| Some(Field { ty: for_parquet(&field.ty)?, ..field }));
            Kind::Struct {
                fields: fields.collect::<Option<Vec<_>>>().filter(|fields| !fields.is_empty())?,
            }
        }
        same => same,
    };
    Some(Type { large: ty.large && kind != Kind::Date, kind, nullable: ty.nullable })
}

fn not_in_parquet(field: &Field) -> Error {
    let message = format!(
        "Column {} has a struct without fields or a decimal with a negative scale, which Parquet lacks.",
        excerpt(&field.name)
    );
    let error = unsupported(message).with_remedy("leave it out").with_remedy("export to Arrow");
    Error { path: vec![field.name.clone()], ..error }
}

fn with_schema(batch: &Batch, schema: &SchemaRef) -> Result<RecordBatch> {
    let exactly = CastOptions { safe: false, ..Default::default() };
    let columns = batch.columns().iter().zip(schema.fields()).map(|(array, field)| {
        let cast = arrow_cast::cast_with_options(array, field.data_type(), &exactly);
        let cast = cast.and_then(|cast| {
            let is_exact = !may_round(array.data_type())
                || &arrow_cast::cast_with_options(&cast, array.data_type(), &exactly)? == array;
            let changed = || {
                ArrowError::CastError("a date has a time of day, or a time is out of range".into())
            };
            is_exact.then_some(cast).ok_or_else(changed)
        });
        cast.map_err(|cause| {
            let message = format!(
                "Column {} has a value that this format cannot hold: {cause}.",
                excerpt(field.name())
            );
            Error { path: vec![field.name().clone()], ..unsupported(message) }
        })
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.len()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &options,
    )?)
}

/// Whether the type holds dates or times that Arrow's casts change without an error.
fn may_round(data_type: &DataType) -> bool {
    match data_type {
        DataType::Date64 | DataType::Time32(TimeUnit::Second) => true,
        DataType::List(item) | DataType::FixedSizeList(item, _) | DataType::Map(item, _) => {
            may_round(item.data_type())
        }
        DataType::Struct(fields) => fields.iter().any(|field| may_round(field.data_type())),
        _ => false,
    }
}
