//! Measures the arrays and maps of Avro rows before they are decoded. An item can take one byte or
//! none in Avro, but takes its type's whole width in Arrow.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

/// How a value of some type is stored.
pub struct Shape {
    kind: Kind,
    /// The bytes that it takes in Arrow, even if it is null.
    width: usize,
    /// Whether it takes no bytes in Avro.
    is_empty: bool,
    /// The most bytes in Arrow that one byte in Avro can stand for, in any list inside it.
    pub expansion: usize,
}

enum Kind {
    Fixed(usize),
    Long,
    Bytes,
    Record(Vec<Arc<Shape>>),
    Union(Vec<Arc<Shape>>),
    List(Arc<Shape>),
}

/// The least width that a value is counted with.
const WORD: usize = 8;

impl Shape {
    /// Returns `None` for a schema that is malformed or refers to itself.
    pub fn of(schema: &Value) -> Option<Arc<Self>> {
        Self::parse(schema, "", &mut HashMap::new())
    }

    /// The bytes that the lists of the value at the start of `bytes` take in Arrow. Advances past
    /// the value, or returns `None` if it is malformed.
    pub fn list_bytes(&self, bytes: &mut &[u8]) -> Option<usize> {
        match &self.kind {
            _ if self.is_empty => Some(0),
            Kind::Fixed(size) => bytes.split_off(..*size).map(|_| 0),
            Kind::Long => long(bytes).map(|_| 0),
            Kind::Bytes => {
                let length = usize::try_from(long(bytes)?).ok()?;
                bytes.split_off(..length).map(|_| 0)
            }
            Kind::Record(fields) => fields
                .iter()
                .try_fold(0usize, |sum, field| Some(sum.saturating_add(field.list_bytes(bytes)?))),
            Kind::Union(branches) => {
                branches.get(usize::try_from(long(bytes)?).ok()?)?.list_bytes(bytes)
            }
            Kind::List(item) => {
                let mut sum = 0usize;
                loop {
                    let count = match long(bytes)? {
                        0 => return Some(sum),
                        // A negative count is followed by the size of its items.
                        count @ ..0 => long(bytes).map(|_| count.unsigned_abs() as usize)?,
                        count => count as usize,
                    };
                    sum = sum.saturating_add(count.saturating_mul(item.width));
                    for _ in 0..if item.is_empty { 0 } else { count } {
                        sum = sum.saturating_add(item.list_bytes(bytes)?);
                    }
                }
            }
        }
    }

    fn parse(
        schema: &Value,
        space: &str,
        named: &mut HashMap<String, Arc<Self>>,
    ) -> Option<Arc<Self>> {
        let qualified = |name: &str, space: &str| match name.contains('.') {
            true => name.to_owned(),
            false => format!("{space}.{name}"),
        };
        let kind = match schema {
            Value::String(name) => match name.as_str() {
                "null" => Kind::Fixed(0),
                "boolean" => Kind::Fixed(1),
                "float" => Kind::Fixed(4),
                "double" => Kind::Fixed(8),
                "int" | "long" => Kind::Long,
                "bytes" | "string" => Kind::Bytes,
                name => {
                    return [space, ""]
                        .iter()
                        .find_map(|space| named.get(&qualified(name, space)).cloned());
                }
            },
            Value::Array(branches) => {
                let branches = branches.iter().map(|branch| Self::parse(branch, space, named));
                Kind::Union(branches.collect::<Option<_>>()?)
            }
            _ => match schema.get("type")?.as_str() {
                Some("array") => Kind::List(Self::parse(&schema["items"], space, named)?),
                Some("map") => {
                    let entry =
                        vec![Self::new(Kind::Bytes), Self::parse(&schema["values"], space, named)?];
                    Kind::List(Self::new(Kind::Record(entry)))
                }
                Some(kind @ ("enum" | "fixed" | "record" | "error")) => {
                    let name = qualified(
                        schema["name"].as_str()?,
                        schema["namespace"].as_str().unwrap_or(space),
                    );
                    let (space, _) = name.rsplit_once('.')?;
                    let shape = Self::new(match kind {
                        "enum" => Kind::Long,
                        "fixed" => Kind::Fixed(schema["size"].as_u64()? as usize),
                        _ => {
                            let fields = schema["fields"].as_array()?.iter();
                            let fields =
                                fields.map(|field| Self::parse(&field["type"], space, named));
                            Kind::Record(fields.collect::<Option<_>>()?)
                        }
                    });
                    named.insert(name, shape.clone());
                    return Some(shape);
                }
                _ => return Self::parse(&schema["type"], space, named),
            },
        };
        Some(Self::new(kind))
    }

    fn new(kind: Kind) -> Arc<Self> {
        let (width, is_empty, expansion) = match &kind {
            Kind::Fixed(size) => (*size, *size == 0, 0),
            Kind::Long | Kind::Bytes => (WORD, false, 0),
            Kind::Record(parts) | Kind::Union(parts) => (
                parts
                    .iter()
                    .filter(|part| !part.is_empty)
                    .fold(0, |sum, part| part.width.saturating_add(sum)),
                matches!(kind, Kind::Record(_)) && parts.iter().all(|part| part.is_empty),
                parts.iter().map(|part| part.expansion).max().unwrap_or(0),
            ),
            Kind::List(item) if item.is_empty => (WORD, false, usize::MAX),
            Kind::List(item) => (WORD, false, item.width.max(item.expansion)),
        };
        let least = if is_empty { WORD } else { 1 };
        Arc::new(Self { kind, width: width.max(least), is_empty, expansion })
    }
}

fn long(bytes: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}
