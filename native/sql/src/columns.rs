//! The Arrow fields in which DataFusion holds the columns of the host's tables.

use datafusion::arrow::datatypes::{self as arrow, DataType};
use lancewright_base::types::{Field, Kind, Type};

/// The name of the row address column, which comes last in the target of an `UPDATE` or `DELETE`.
pub const ADDRESS: &str = "_rowaddr";

/// The Arrow field for a column inside DataFusion. Strings become `Utf8View`, on which DataFusion
/// is fastest.
pub fn column_of(name: &str, ty: &Type) -> arrow::Field {
    let field = Field::new(name, nullable_type(ty)).to_arrow();
    match field.data_type() {
        DataType::Utf8 => field.with_data_type(DataType::Utf8View),
        _ => field,
    }
}

/// Makes `ty` and its nested fields nullable, as in the core's arrays. The keys of maps and the
/// items of vectors stay non-nullable.
pub fn nullable_type(ty: &Type) -> Type {
    let inner = |ty: &Type| Box::new(nullable_type(ty));
    let kind = match &ty.kind {
        Kind::Vector { size, item } => Kind::Vector {
            size: *size,
            item: Box::new(Type { nullable: false, ..nullable_type(item) }),
        },
        Kind::List { item } => Kind::List { item: inner(item) },
        Kind::Map { key, value } => Kind::Map {
            key: Box::new(Type { nullable: false, ..nullable_type(key) }),
            value: inner(value),
        },
        Kind::Struct { fields } => Kind::Struct {
            fields: fields
                .iter()
                .map(|field| Field::new(&field.name, nullable_type(&field.ty)))
                .collect(),
        },
        leaf => leaf.clone(),
    };
    Type { kind, nullable: true, large: ty.large }
}

/// A type's name in SQL, for messages.
pub fn sql_name(ty: &DataType) -> String {
    use DataType::*;
    let name = match ty {
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INT",
        Int64 => "BIGINT",
        UInt8 => "TINYINT UNSIGNED",
        UInt16 => "SMALLINT UNSIGNED",
        UInt32 => "INT UNSIGNED",
        UInt64 => "BIGINT UNSIGNED",
        Float32 => "REAL",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "TEXT",
        Binary | LargeBinary | BinaryView => "BLOB",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Interval(_) => "INTERVAL",
        Decimal128(digits, scale) | Decimal256(digits, scale) => {
            &format!("DECIMAL({digits}, {scale})")
        }
        Timestamp(unit, zone) => {
            &format!("TIMESTAMP{}({})", if zone.is_some() { "TZ" } else { "" }, *unit as u8 * 3)
        }
        other => &other.to_string(),
    };
    name.into()
}
