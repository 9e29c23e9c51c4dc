//! Reads the formats that carry a schema: Parquet, Avro and Arrow.
//!
//! Libraries decode the data, but this module checks the framing first. The libraries trust sizes
//! that may be corrupt, and some take a truncated file for a complete one.

mod avro;
mod ipc;
mod normalize;
mod pandas;
mod parquet;
mod size;
mod spark;

use std::sync::Arc;

use arrow_array::{Array, StructArray};
use arrow_schema::Schema;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use lancewright_file::{Error, Result, arrays::Batch};

use self::pandas::RangeIndex;
use crate::{
    errors::{decoding, excerpt, invalid, unsupported},
    input::{Input, Reader},
    options::{Format, SplitPoint},
    types::{Field, column_names},
};

/// The target size of a batch in memory.
const BATCH_BYTES: usize = 4 << 20;

pub struct Columnar {
    pub fields: Arc<Vec<Field>>,
    /// Each column's name in the file, and its name in the dataset.
    pub names: Vec<(String, String)>,
    pub split_points: Vec<SplitPoint>,
    pub notes: Vec<String>,
    pub batches: BoxStream<'static, Result<RawBatch>>,
}

/// A file as the reader of its format opens it.
struct Opened {
    schema: Arc<Schema>,
    /// The rows of the whole file. They are counted at least for a file with a [`RangeIndex`],
    /// unless it is a stream.
    rows: Option<u64>,
    batches: BoxStream<'static, Result<Decoded>>,
}

/// A batch as a library decodes it, and the bytes of the file that have been read so far.
type Decoded = (StructArray, u64);

/// A batch of bounded size that may still have dictionary, view or run-end layouts.
pub struct RawBatch {
    rows: StructArray,
    fields: Arc<Vec<Field>>,
    label: Arc<str>,
    pub progress: u64,
}

/// Opens a file and reads its schema. Rows are read when `batches` is polled.
pub async fn open(format: Format, reader: Reader, input: &Input) -> Result<Columnar> {
    let label = reader.label.clone();
    let (mut split_points, mut notes) = (Vec::new(), Vec::new());
    let mut file = match format {
        Format::Parquet => parquet::open(reader, input, &mut split_points).await?,
        Format::Avro => avro::open(reader).await?,
        _ => ipc::open(reader).await?,
    };
    match RangeIndex::of(&file.schema) {
        Some(index) if file.rows.is_some_and(|rows| rows != index.rows()) => {
            notes.push(format!("{}, so the index is left out", index.mismatch()));
        }
        Some(index) => file = file.with_index(index, input),
        None => {}
    }
    let Opened { schema, batches: decoded, .. } = file;
    let fields = Arc::new(fields_of(&schema).map_err(|error| error.at(&label, None))?);
    let names = schema
        .fields()
        .iter()
        .zip(fields.iter())
        .map(|(old, new)| (old.name().clone(), new.name.clone()));
    let names = names.collect();

    let shared = fields.clone();
    let batches = decoded.map_ok(move |(rows, progress)| {
        let (fields, label) = (shared.clone(), label.clone());
        let raw_batch = move |rows: Result<_>| {
            let rows = rows.map_err(|error| error.at(&label, None))?;
            Ok(RawBatch { rows, fields: fields.clone(), label: label.clone(), progress })
        };
        stream::iter(size::split(rows, BATCH_BYTES).map(raw_batch))
    });
    Ok(Columnar { fields, names, split_points, notes, batches: batches.try_flatten().boxed() })
}

impl Opened {
    fn with_index(self, index: RangeIndex, input: &Input) -> Self {
        let added = Arc::new(index.field(&self.schema));
        let fields: Vec<_> = self.schema.fields().iter().cloned().chain([added]).collect();
        let (mut row, label) = (input.split.map_or(0, |split| split.start.at), input.label.clone());
        let is_counted = self.rows.is_some();
        // Rows of nulls take no memory until they get an index, so a batch is cut first.
        let slices = self.batches.map_ok(|(rows, progress)| {
            stream::iter(size::split(rows, BATCH_BYTES).map(move |rows| Ok((rows?, progress))))
        });
        let batches = slices.try_flatten().map_ok(Some).chain(stream::iter([Ok(None)]));
        let batches = batches.try_filter_map(move |batch: Option<Decoded>| {
            let first = row;
            row += batch.as_ref().map_or(0, |(rows, _)| rows.len() as u64);
            std::future::ready(match batch {
                Some((rows, progress)) if row <= index.rows() => {
                    index.add_to(&rows, first).map(|rows| Some((rows, progress)))
                }
                None if is_counted || row == index.rows() => Ok(None),
                _ => Err(invalid(format!("{}.", index.mismatch()))
                    .with_remedy("save it with the index as a column")
                    .at(&label, None)),
            })
        });
        Self { schema: Arc::new(Schema::new(fields)), batches: batches.boxed(), ..self }
    }
}

impl RawBatch {
    pub fn decode(self) -> Result<(Batch, Arc<Vec<Field>>)> {
        let columns = decoding(&self.label, "columnar", || {
            let columns = self.fields.iter().zip(self.rows.columns());
            columns
                .map(|(field, array)| {
                    Ok((field.name.clone(), normalize::convert(array, &field.ty)?))
                })
                .collect::<Result<_>>()
        })?;
        Ok((lancewright_file::arrays::struct_of(columns, None, self.rows.len())?, self.fields))
    }
}

fn fields_of(schema: &Schema) -> Result<Vec<Field>> {
    let names = column_names(schema.fields().iter().map(|field| field.name().as_str()));
    let field_of =
        |(field, name): (&Arc<arrow_schema::Field>, String)| match Field::from_arrow(field) {
            Ok(field) => Ok(Field { name, ..field }),
            Err(arrow) => {
                let kind = arrow.to_string();
                let kind = kind.split('(').next().unwrap_or_default().to_lowercase();
                let message = format!(
                    "column {} has the type {kind}, which Lance cannot store.",
                    excerpt(&name)
                );
                Err(Error {
                    path: vec![name],
                    ..unsupported(message).with_remedy("convert it first")
                })
            }
        };
    schema.fields().iter().zip(names).map(field_of).collect()
}
