//! Column types, as the TypeScript API describes them. They cross N-API as JSON.

mod arrow;
mod widen;

use std::{borrow::Cow, collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

pub use widen::merge_schemas;

/// The most fields in a schema, counting nested fields, list items, and the keys and values of
/// maps.
pub const MAX_FIELDS: usize = 10_000;

const RESERVED_NAMES: [&str; 5] =
    ["_rowid", "_rowaddr", "_rowoffset", "_row_created_at_version", "_row_last_updated_at_version"];

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Type,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Type {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub nullable: bool,
    /// Selects Arrow's wider type: `Date64` for a date, `Decimal256` for a decimal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub large: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Kind {
    Null,
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Bfloat16,
    Float16,
    Float32,
    Float64,
    Decimal { precision: u8, scale: i8 },
    String,
    Json,
    Binary,
    FixedBinary { size: i32 },
    Date,
    Timestamp { unit: Unit, zone: Option<String> },
    Time { unit: Unit },
    Duration { unit: Unit },
    Vector { size: i32, item: Box<Type> },
    List { item: Box<Type> },
    Map { key: Box<Type>, value: Box<Type> },
    Struct { fields: Vec<Field> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

impl Unit {
    /// The decimal places of a second that this unit holds.
    pub fn digits(self) -> u32 {
        self as u32 * 3
    }

    pub fn per_second(self) -> i64 {
        10i64.pow(self.digits())
    }
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, metadata: BTreeMap::new() }
    }
}

impl Kind {
    /// For an integer type, its width in bits and whether it is signed.
    pub fn integer(&self) -> Option<(u32, bool)> {
        Some(match self {
            Self::Int8 => (8, true),
            Self::Int16 => (16, true),
            Self::Int32 => (32, true),
            Self::Int64 => (64, true),
            Self::Uint8 => (8, false),
            Self::Uint16 => (16, false),
            Self::Uint32 => (32, false),
            Self::Uint64 => (64, false),
            _ => return None,
        })
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Bfloat16 | Self::Float16 | Self::Float32 | Self::Float64)
    }
}

/// Makes a nullable type of this kind.
impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        Self { kind, nullable: true, large: false }
    }
}

/// Prints the JavaScript expression that makes the type, such as `t.int32()`, without its
/// nullability.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lower = |name: &dyn fmt::Debug| format!("{name:?}").to_lowercase();
        match &self.kind {
            Kind::Decimal { precision, scale } => write!(f, "t.decimal({precision}, {scale})"),
            Kind::FixedBinary { size } => write!(f, "t.fixedBinary({size})"),
            Kind::Timestamp { unit, zone: None } => {
                write!(f, "t.timestamp('{}', null)", lower(unit))
            }
            Kind::Timestamp { unit, .. } => write!(f, "t.timestamp('{}')", lower(unit)),
            Kind::Time { unit } => write!(f, "t.time('{}')", lower(unit)),
            Kind::Duration { unit } => write!(f, "t.duration('{}')", lower(unit)),
            Kind::Vector { size, item } => write!(f, "t.vector({size}, {item})"),
            Kind::List { item } => write!(f, "t.list({item})"),
            Kind::Map { key, value } => write!(f, "t.map({key}, {value})"),
            Kind::Struct { .. } => f.write_str("t.struct(…)"),
            simple => write!(f, "t.{}()", lower(simple)),
        }
    }
}

/// Returns `name`, changed as little as possible so that Lance allows it for a top-level column.
pub fn column_name(name: &str) -> Cow<'_, str> {
    const FORBIDDEN: [char; 3] = ['.', '`', '\0'];
    match name {
        _ if name.is_empty() || RESERVED_NAMES.contains(&name) => format!("{name}_").into(),
        _ if name.contains(FORBIDDEN) => name.replace(FORBIDDEN, "_").into(),
        _ => name.into(),
    }
}

/// Makes the `given` column names legal in Lance and unique.
///
/// The first column with a legal name keeps it. A duplicate gets a suffix from `_2` on, and an
/// empty name becomes `column1`, `column2` and so on, by its position.
pub fn column_names<'a>(given: impl Iterator<Item = &'a str>) -> Vec<String> {
    let given: Vec<_> = given.collect();
    let mut last_numbers = BTreeMap::new();
    let mut keeps =
        |name: &str| column_name(name) == name && last_numbers.insert(name.to_owned(), 1).is_none();
    let kept: Vec<_> = given.iter().map(|name| keeps(name)).collect();
    let name_of = |(index, (name, is_kept)): (usize, (&str, bool))| {
        let stem =
            if name.is_empty() { format!("column{}", index + 1) } else { column_name(name).into() };
        let mut name = stem.clone();
        while !is_kept && last_numbers.contains_key(&name) {
            name = format!(
                "{stem}_{}",
                last_numbers.entry(stem.clone()).and_modify(|last| *last += 1).or_default()
            );
        }
        last_numbers.entry(name.clone()).or_insert(1);
        name
    };
    given.into_iter().zip(kept).enumerate().map(name_of).collect()
}
