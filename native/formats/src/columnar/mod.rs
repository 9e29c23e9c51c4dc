//! Reads the formats that carry a schema: Parquet, Avro and Arrow.
//!
//! Libraries decode the data, but this module checks the framing first. The libraries trust sizes
//! that may be corrupt, and some take a truncated file for a complete one.

mod avro;
mod ipc;
mod normalize;
mod parquet;

use std::sync::Arc;

use arrow_array::{Array, StructArray};
use arrow_schema::Schema;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use lancewright_file::{Error, Result, arrays::Batch};

use crate::{
    errors::{decoding, excerpt, unsupported},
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
    pub batches: BoxStream<'static, Result<RawBatch>>,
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

/// Opens a file and reads its schema. Rows are read when `batches` is polled. `declared` selects
/// the unit of Parquet's INT96 timestamps.
pub async fn open(
    format: Format,
    reader: Reader,
    input: &Input,
    declared: &[Field],
) -> Result<Columnar> {
    let label = reader.label.clone();
    let mut split_points = Vec::new();
    let (schema, decoded) = match format {
        Format::Parquet => parquet::open(reader, input, declared, &mut split_points).await?,
        Format::Avro => avro::open(reader).await?,
        _ => ipc::open(reader).await?,
    };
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
        let raw_batch = move |rows| {
            Ok(RawBatch { rows, fields: fields.clone(), label: label.clone(), progress })
        };
        stream::iter(normalize::split(rows, BATCH_BYTES).map(raw_batch))
    });
    Ok(Columnar { fields, names, split_points, batches: batches.try_flatten().boxed() })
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
                    "column {} has the type {kind}, which Lance cannot store. Convert it first.",
                    excerpt(&name)
                );
                Err(Error { path: vec![name], ..unsupported(message) })
            }
        };
    schema.fields().iter().zip(names).map(field_of).collect()
}
