//! Converts between the column types of the TypeScript API and Arrow's.

use std::sync::Arc;

use arrow_schema::{self as arrow, DataType, TimeUnit};

use super::{Field, Kind, Type, Unit};

const EXTENSION_NAME: &str = "ARROW:extension:name";
const EXTENSION_METADATA: &str = "ARROW:extension:metadata";
const JSON: &str = "arrow.json";
const BFLOAT16: &str = "lance.bfloat16";

const MAX_NARROW_PRECISION: u8 = 38;
const UNITS: [(Unit, TimeUnit); 4] = [
    (Unit::S, TimeUnit::Second),
    (Unit::Ms, TimeUnit::Millisecond),
    (Unit::Us, TimeUnit::Microsecond),
    (Unit::Ns, TimeUnit::Nanosecond),
];

impl Field {
    /// Converts an Arrow field. The error is the first Arrow type inside it that Lance cannot
    /// store.
    pub fn from_arrow(field: &arrow::Field) -> Result<Self, DataType> {
        let ty = Type::from_arrow(field)?;
        let is_implied = |key: &str| {
            key.starts_with("PARQUET:")
                || key.starts_with("avro.")
                || (matches!(ty.kind, Kind::Json)
                    && [EXTENSION_NAME, EXTENSION_METADATA].contains(&key))
        };
        let metadata = field.metadata().clone().into_iter().filter(|(key, _)| !is_implied(key));
        Ok(Self { name: field.name().clone(), metadata: metadata.collect(), ty })
    }

    pub fn to_arrow(&self) -> arrow::Field {
        let mut field = self.ty.to_field(&self.name);
        field.metadata_mut().extend(self.metadata.clone());
        field
    }
}

impl Type {
    /// The Arrow type in which values of this type are held in memory. JSON is held as UTF-8 text.
    pub fn to_arrow(&self) -> DataType {
        let unit = |unit: &Unit| UNITS[*unit as usize].1;
        match &self.kind {
            Kind::Null => DataType::Null,
            Kind::Bool => DataType::Boolean,
            Kind::Int8 => DataType::Int8,
            Kind::Int16 => DataType::Int16,
            Kind::Int32 => DataType::Int32,
            Kind::Int64 => DataType::Int64,
            Kind::Uint8 => DataType::UInt8,
            Kind::Uint16 => DataType::UInt16,
            Kind::Uint32 => DataType::UInt32,
            Kind::Uint64 => DataType::UInt64,
            Kind::Bfloat16 => DataType::FixedSizeBinary(2),
            Kind::Float16 => DataType::Float16,
            Kind::Float32 => DataType::Float32,
            Kind::Float64 => DataType::Float64,
            &Kind::Decimal { precision, scale }
                if self.large || precision > MAX_NARROW_PRECISION =>
            {
                DataType::Decimal256(precision, scale)
            }
            &Kind::Decimal { precision, scale } => DataType::Decimal128(precision, scale),
            Kind::String | Kind::Json => DataType::Utf8,
            Kind::Binary => DataType::Binary,
            Kind::FixedBinary { size } => DataType::FixedSizeBinary(*size),
            Kind::Date if self.large => DataType::Date64,
            Kind::Date => DataType::Date32,
            Kind::Timestamp { unit: of, zone } => {
                DataType::Timestamp(unit(of), zone.as_deref().map(Into::into))
            }
            Kind::Time { unit: of @ (Unit::S | Unit::Ms) } => DataType::Time32(unit(of)),
            Kind::Time { unit: of } => DataType::Time64(unit(of)),
            Kind::Duration { unit: of } => DataType::Duration(unit(of)),
            // Lance does not record whether a vector's items can be null, and other writers allow
            // it.
            Kind::Vector { size, item } => {
                DataType::FixedSizeList(Arc::new(item.to_field("item").with_nullable(true)), *size)
            }
            Kind::List { item } => DataType::List(Arc::new(item.to_field("item"))),
            Kind::Map { key, value } => {
                let entry = vec![key.to_field("key").with_nullable(false), value.to_field("value")];
                DataType::Map(Arc::new(arrow::Field::new_struct("entries", entry, false)), false)
            }
            Kind::Struct { fields } => {
                DataType::Struct(fields.iter().map(Field::to_arrow).collect())
            }
        }
    }

    fn to_field(&self, name: &str) -> arrow::Field {
        let mut field = arrow::Field::new(name, self.to_arrow(), self.nullable);
        let extension = match self.kind {
            Kind::Json => JSON,
            Kind::Bfloat16 => BFLOAT16,
            _ => return field,
        };
        let metadata = [(EXTENSION_NAME, extension), (EXTENSION_METADATA, "")];
        field
            .metadata_mut()
            .extend(metadata.map(|(key, value)| (key.to_owned(), value.to_owned())));
        field
    }

    fn from_arrow(field: &arrow::Field) -> Result<Self, DataType> {
        use DataType::*;
        let unit = |of: &TimeUnit| UNITS[*of as usize].0;
        let inner = |field: &arrow::Field| Self::from_arrow(field).map(Box::new);
        let as_type =
            |other: &DataType| Self::from_arrow(&field.clone().with_data_type(other.clone()));
        let extension = field.extension_type_name();
        let kind = match field.data_type() {
            Dictionary(_, values) => return as_type(values),
            RunEndEncoded(_, values) => {
                return Ok(Self { nullable: true, ..as_type(values.data_type())? });
            }
            Null => Kind::Null,
            Boolean => Kind::Bool,
            Int8 => Kind::Int8,
            Int16 => Kind::Int16,
            Int32 => Kind::Int32,
            Int64 => Kind::Int64,
            UInt8 => Kind::Uint8,
            UInt16 => Kind::Uint16,
            UInt32 => Kind::Uint32,
            UInt64 => Kind::Uint64,
            Float16 => Kind::Float16,
            Float32 => Kind::Float32,
            Float64 => Kind::Float64,
            &(Decimal32(precision, scale)
            | Decimal64(precision, scale)
            | Decimal128(precision, scale)
            | Decimal256(precision, scale)) => Kind::Decimal { precision, scale },
            Utf8 | LargeUtf8 | Utf8View if extension == Some(JSON) => Kind::Json,
            Utf8 | LargeUtf8 | Utf8View => Kind::String,
            Binary | LargeBinary | BinaryView => Kind::Binary,
            FixedSizeBinary(2) if extension == Some(BFLOAT16) => Kind::Bfloat16,
            &FixedSizeBinary(size) => Kind::FixedBinary { size },
            Date32 | Date64 => Kind::Date,
            Timestamp(of, zone) => {
                let zone = zone.as_deref().filter(|zone| !zone.is_empty());
                let zone = zone.map(|zone| if zone == "+00:00" { "UTC" } else { zone }.to_owned());
                Kind::Timestamp { unit: unit(of), zone }
            }
            Time32(of) | Time64(of) => Kind::Time { unit: unit(of) },
            Duration(of) => Kind::Duration { unit: unit(of) },
            FixedSizeList(item, size) => match *inner(item)? {
                item if *size > 0 && item.is_fixed_width() => {
                    Kind::Vector { size: *size, item: Box::new(Self { nullable: false, ..item }) }
                }
                item => Kind::List { item: Box::new(item) },
            },
            List(item) | LargeList(item) | ListView(item) | LargeListView(item) => {
                Kind::List { item: inner(item)? }
            }
            Map(entry, _) => match entry.data_type() {
                Struct(pair) if pair.len() == 2 => {
                    let key = Box::new(Self { nullable: false, ..*inner(&pair[0])? });
                    Kind::Map { key, value: inner(&pair[1])? }
                }
                other => return Err(other.clone()),
            },
            Struct(fields) => Kind::Struct {
                fields: fields.iter().map(|f| Field::from_arrow(f)).collect::<Result<_, _>>()?,
            },
            other @ (Interval(_) | Union(..)) => return Err(other.clone()),
        };
        let nullable = field.is_nullable() || kind == Kind::Null;
        Ok(Self { kind, nullable, large: *field.data_type() == Date64 })
    }

    fn is_fixed_width(&self) -> bool {
        use Kind::*;
        !matches!(self.kind, Null | String | Json | Binary | List { .. } | Map { .. })
    }
}
