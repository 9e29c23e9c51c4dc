//! Writes an Avro container file.

use std::{
    io::{self, Write},
    sync::{Arc, Mutex},
};

use arrow_array::RecordBatch;
use arrow_avro::writer::AvroWriter;
use arrow_schema::Schema;
use lancewright_file::{Error, Result, runtime::lock};

use crate::{
    errors::{excerpt, unsupported},
    types::{Field, Kind, Type, Unit},
};

pub struct AvroFile {
    writer: AvroWriter<Written>,
    written: Written,
}

/// A shared output buffer, because `AvroWriter` gives no access to its own sink.
#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<u8>>>);

impl AvroFile {
    /// The Arrow field in which `field` is written: the nearest type that Avro has and that holds
    /// its values.
    pub fn stored(field: &Field) -> Result<arrow_schema::Field> {
        let stored = for_avro(field).map_err(|what| {
            let message = format!(
                "Column {} has {what}, which Avro lacks. Change it, or use Parquet.",
                excerpt(&field.name)
            );
            Error { path: vec![field.name.clone()], ..unsupported(message) }
        });
        Ok(stored?.to_arrow())
    }

    pub fn new(schema: &Schema) -> Result<Self> {
        let written = Written::default();
        Ok(Self {
            writer: AvroWriter::new(written.clone(), schema.clone()).map_err(refusal)?,
            written,
        })
    }

    /// Encodes `batch`, and returns the next bytes of the file.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        self.writer.write(batch).map_err(refusal)?;
        Ok(self.take())
    }

    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut lock(&self.written.0))
    }
}

impl Write for Written {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn for_avro(Field { name, ty, .. }: &Field) -> Result<Field, &'static str> {
    let is_allowed = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    if !is_allowed {
        return Err("a name with more than letters, digits and _");
    }
    let inner =
        |ty: &Type| for_avro(&Field::new("item", ty.clone())).map(|field| Box::new(field.ty));
    let kind = match &ty.kind {
        Kind::Int8 | Kind::Int16 | Kind::Uint8 | Kind::Uint16 => Kind::Int32,
        Kind::Uint32 | Kind::Uint64 => Kind::Int64,
        Kind::Float16 => Kind::Float32,
        Kind::Json => Kind::String,
        Kind::Timestamp { unit, zone } => Kind::Timestamp {
            unit: (*unit).max(Unit::Ms),
            zone: zone.as_ref().map(|_| "+00:00".into()),
        },
        Kind::Time { unit: Unit::S } => Kind::Time { unit: Unit::Ms },
        Kind::Time { unit: Unit::Ns } => return Err("times of day in nanoseconds"),
        Kind::Duration { .. } => return Err("durations"),
        Kind::Bfloat16 => return Err("bfloat16"),
        Kind::Decimal { scale: ..0, .. } => return Err("a negative scale"),
        Kind::Vector { item, .. } => {
            Kind::List { item: inner(&Type { nullable: true, ..(**item).clone() })? }
        }
        Kind::List { item } => Kind::List { item: inner(item)? },
        Kind::Map { key, .. } if key.kind != Kind::String => {
            return Err("a map whose keys are not strings");
        }
        Kind::Map { key, value } => Kind::Map { key: key.clone(), value: inner(value)? },
        Kind::Struct { fields } => {
            Kind::Struct { fields: fields.iter().map(for_avro).collect::<Result<_, _>>()? }
        }
        same => same.clone(),
    };
    Ok(Field::new(name, Type { nullable: ty.nullable && kind != Kind::Null, kind, large: false }))
}

fn refusal(cause: impl std::fmt::Display) -> Error {
    unsupported(format!("These rows cannot be written as Avro: {cause}."))
}
