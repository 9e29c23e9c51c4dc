//! Evaluates predicates, with SQL's treatment of null.

use std::cmp::Ordering;

use arrow_array::{
    Array, ArrayAccessor, ArrowPrimitiveType, PrimitiveArray, cast::AsArray, types::*,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, i256};
use arrow_schema::DataType;
use serde::Deserialize;

use crate::{Error, Result, arrays::Batch, statistics::float_key};

/// A predicate in postfix order, so that no depth of nesting needs recursion.
#[derive(Deserialize)]
pub struct Filter(Vec<Instruction>);

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
pub(super) enum Instruction {
    Test { path: Vec<String>, test: Test, values: Literals },
    IsNull { path: Vec<String> },
    Unknown,
    And { count: usize },
    Or { count: usize },
    Not,
}

/// A comparison with literals. `In` takes any number of literals, and `Lt` and `Gt` take one.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Test {
    In,
    Lt,
    Gt,
}

/// The sorted literals of a comparison. Times and decimals are integers in the column's unit.
#[derive(Deserialize)]
#[serde(try_from = "JsonLiterals")]
pub(super) enum Literals {
    Integers(Vec<i256>, Vec<i128>),
    /// Floats, as their sort keys.
    Floats(Vec<i64>),
    Bytes(Vec<Vec<u8>>),
}

/// The JSON form of `Literals`. Numbers are strings, so that none loses precision.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum JsonLiterals {
    Integers(Vec<String>),
    Floats(Vec<String>),
    Strings(Vec<String>),
    Bytes(Vec<Vec<u8>>),
}

/// The rows in which a predicate is true, and those in which it is false. In the rest it is null.
struct Truth {
    yes: BooleanBuffer,
    no: BooleanBuffer,
}

impl Filter {
    pub(super) fn instructions(&self) -> &[Instruction] {
        &self.0
    }

    /// Marks the rows in which the predicate is true.
    pub fn matches(&self, batch: &Batch) -> Result<BooleanBuffer> {
        let (none, all) =
            (BooleanBuffer::new_unset(batch.len()), BooleanBuffer::new_set(batch.len()));
        let mut stack: Vec<Truth> = Vec::new();
        for instruction in &self.0 {
            let truth = match instruction {
                Instruction::Test { path, test, values } => {
                    let (array, nulls) = column_at(batch, path)?;
                    let known = nulls.map_or_else(|| all.clone(), NullBuffer::into_inner);
                    let passes = match array.data_type() {
                        DataType::Null => none.clone(),
                        _ => test.run(array, values)?,
                    };
                    Truth { yes: &passes & &known, no: &!&passes & &known }
                }
                Instruction::IsNull { path } => {
                    let no = column_at(batch, path)?
                        .1
                        .map_or_else(|| all.clone(), NullBuffer::into_inner);
                    Truth { yes: !&no, no }
                }
                Instruction::Unknown => Truth { yes: none.clone(), no: none.clone() },
                Instruction::And { count } => stack.drain(stack.len() - count..).fold(
                    Truth { yes: all.clone(), no: none.clone() },
                    |a, b| Truth { yes: &a.yes & &b.yes, no: &a.no | &b.no },
                ),
                Instruction::Or { count } => stack.drain(stack.len() - count..).fold(
                    Truth { yes: none.clone(), no: all.clone() },
                    |a, b| Truth { yes: &a.yes | &b.yes, no: &a.no & &b.no },
                ),
                Instruction::Not => {
                    let Truth { yes, no } = stack.pop().expect("an operand precedes its operator");
                    Truth { yes: no, no: yes }
                }
            };
            stack.push(truth);
        }
        Ok(stack.pop().map_or(all, |truth| truth.yes))
    }
}

/// The array at `path`, and the rows in which it or a struct around it is null.
fn column_at<'a>(batch: &'a Batch, path: &[String]) -> Result<(&'a dyn Array, Option<NullBuffer>)> {
    let (mut array, mut nulls): (&dyn Array, _) = (batch, None);
    for name in path {
        let child = array.as_struct_opt().and_then(|parent| parent.column_by_name(name));
        array = child
            .ok_or_else(|| Error::internal(format!("the filter's column {name:?} was not read")))?;
        nulls = NullBuffer::union(nulls.as_ref(), array.logical_nulls().as_ref());
    }
    Ok((array, nulls))
}

impl Test {
    fn run(self, array: &dyn Array, values: &Literals) -> Result<BooleanBuffer> {
        use DataType::*;
        Ok(match (array.data_type(), values) {
            (Decimal256(..), Literals::Integers(wide, _)) => {
                self.numbers(array.as_primitive::<Decimal256Type>(), wide, |value| value)
            }
            (Decimal128(..), Literals::Integers(_, values)) => {
                self.numbers(array.as_primitive::<Decimal128Type>(), values, |value| value)
            }
            (UInt64, Literals::Integers(_, values)) => {
                self.numbers(array.as_primitive::<UInt64Type>(), values, i128::from)
            }
            (_, Literals::Integers(_, values)) => {
                let array = arrow_cast::cast(array, &Int64)?;
                self.numbers(array.as_primitive::<Int64Type>(), values, i128::from)
            }
            (_, Literals::Floats(values)) => {
                let array = arrow_cast::cast(array, &Float64)?;
                self.numbers(array.as_primitive::<Float64Type>(), values, float_key)
            }
            (Utf8, Literals::Bytes(values)) => self.bytes(array.as_string::<i32>(), values),
            (LargeUtf8, Literals::Bytes(values)) => self.bytes(array.as_string::<i64>(), values),
            (Binary, Literals::Bytes(values)) => self.bytes(array.as_binary::<i32>(), values),
            (LargeBinary, Literals::Bytes(values)) => self.bytes(array.as_binary::<i64>(), values),
            (FixedSizeBinary(_), Literals::Bytes(values)) => {
                self.bytes(array.as_fixed_size_binary(), values)
            }
            (other, _) => return Err(Error::internal(format!("{other} is not bytes"))),
        })
    }

    fn numbers<T: ArrowPrimitiveType, V: Ord>(
        self,
        array: &PrimitiveArray<T>,
        values: &[V],
        widen: impl Fn(T::Native) -> V,
    ) -> BooleanBuffer {
        self.each(array.len(), values, |row, value| widen(array.value(row)).cmp(value))
    }

    fn bytes<A: ArrayAccessor<Item: AsRef<[u8]>>>(
        self,
        array: A,
        values: &[Vec<u8>],
    ) -> BooleanBuffer {
        self.each(array.len(), values, |row, value| array.value(row).as_ref().cmp(value))
    }

    fn each<V>(
        self,
        rows: usize,
        values: &[V],
        compare: impl Fn(usize, &V) -> Ordering,
    ) -> BooleanBuffer {
        let is_listed =
            |row| values.binary_search_by(|value| compare(row, value).reverse()).is_ok();
        match self {
            Self::In => BooleanBuffer::collect_bool(rows, is_listed),
            Self::Lt => BooleanBuffer::collect_bool(rows, |row| compare(row, &values[0]).is_lt()),
            Self::Gt => BooleanBuffer::collect_bool(rows, |row| compare(row, &values[0]).is_gt()),
        }
    }
}

impl Instruction {
    pub fn path(&self) -> Option<&[String]> {
        match self {
            Self::Test { path, .. } | Self::IsNull { path } => Some(path),
            _ => None,
        }
    }
}

impl TryFrom<JsonLiterals> for Literals {
    type Error = &'static str;

    fn try_from(json: JsonLiterals) -> Result<Self, Self::Error> {
        fn sorted<T: Ord>(values: impl Iterator<Item = Option<T>>) -> Result<Vec<T>, &'static str> {
            let mut values = values.collect::<Option<Vec<_>>>().ok_or("not a number")?;
            values.sort_unstable();
            Ok(values)
        }
        Ok(match json {
            JsonLiterals::Integers(texts) => {
                let wide = sorted(texts.iter().map(|text| i256::from_string(text)))?;
                // No narrower column holds either end of this range, so clamping keeps the order.
                let clamp = |n: &i256| {
                    n.to_i128().unwrap_or(if n.is_negative() { i128::MIN } else { i128::MAX })
                };
                let narrow = wide.iter().map(clamp).collect();
                Self::Integers(wide, narrow)
            }
            JsonLiterals::Floats(texts) => {
                Self::Floats(sorted(texts.iter().map(|t| t.parse().ok().map(float_key)))?)
            }
            JsonLiterals::Strings(texts) => {
                Self::Bytes(sorted(texts.into_iter().map(|t| Some(t.into_bytes())))?)
            }
            JsonLiterals::Bytes(values) => Self::Bytes(sorted(values.into_iter().map(Some))?),
        })
    }
}
