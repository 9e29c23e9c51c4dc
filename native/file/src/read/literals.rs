//! The literals of a comparison, sorted so that they can be searched.

use std::sync::LazyLock;

use arrow_array::{
    Array, ArrayRef, BinaryArray,
    cast::AsArray,
    types::{Float64Type, Int64Type},
};
use arrow_buffer::i256;
use arrow_schema::DataType;
use serde::Deserialize;

use crate::statistics::float_key;

/// Times and decimals are integers in the column's unit.
pub(super) enum Literals {
    Integers(Vec<i64>),
    /// Integers of which some need more than 64 bits.
    Wide(Vec<i256>),
    /// Floats, as their sort keys.
    Floats(Vec<i64>),
    Bytes(BinaryArray),
}

/// A long list of literals. The first thread that needs it sorts it, which is never JavaScript's.
pub(super) type List = LazyLock<Literals, Box<dyn FnOnce() -> Literals + Send>>;

/// How a filter program gives the literals of a comparison.
#[derive(Deserialize)]
#[serde(try_from = "JsonOperand")]
pub(super) enum Operand {
    Inline(Literals),
    /// The index of a [`List`] that comes with the program.
    List(usize),
}

/// Numbers are strings, so that none loses precision.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum JsonOperand {
    Integers(Vec<String>),
    Floats(Vec<String>),
    Strings(Vec<String>),
    Bytes(Vec<Vec<u8>>),
    List(usize),
}

impl Literals {
    /// Makes a list from an array of 64-bit integers, 64-bit floats, strings or binary values.
    pub fn list(array: ArrayRef) -> List {
        LazyLock::new(Box::new(move || match array.data_type() {
            DataType::Int64 => {
                Self::Integers(sorted(array.as_primitive::<Int64Type>().values().to_vec()))
            }
            DataType::Float64 => {
                let floats = array.as_primitive::<Float64Type>().values().iter();
                Self::Floats(sorted(floats.copied().map(float_key).collect()))
            }
            DataType::Utf8 => Self::bytes(&array.as_string::<i32>().clone().into()),
            _ => Self::bytes(array.as_binary()),
        }))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Integers(values) | Self::Floats(values) => values.len(),
            Self::Wide(values) => values.len(),
            Self::Bytes(values) => values.len(),
        }
    }

    /// The index of the first literal for which `is_before` is false. It must be true for all
    /// earlier ones.
    #[inline(always)]
    pub fn partition_point(&self, is_before: impl Fn(usize) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if is_before(middle) { (middle + 1, high) } else { (low, middle) };
        }
        low
    }

    fn bytes(values: &BinaryArray) -> Self {
        let mut order: Vec<_> = (0..values.len() as u32).collect();
        order.sort_unstable_by_key(|&index| values.value(index as usize));
        let values = order.into_iter().map(|index| values.value(index as usize));
        Self::Bytes(BinaryArray::from_iter_values(values))
    }
}

impl TryFrom<JsonOperand> for Operand {
    type Error = &'static str;

    fn try_from(json: JsonOperand) -> Result<Self, Self::Error> {
        fn parsed<T: Ord>(
            texts: Vec<String>,
            parse: impl Fn(&str) -> Option<T>,
        ) -> Result<Vec<T>, &'static str> {
            let values: Option<_> = texts.iter().map(|text| parse(text)).collect();
            values.map(sorted).ok_or("not a number")
        }
        Ok(Self::Inline(match json {
            JsonOperand::Integers(texts) => {
                let wide = parsed(texts, i256::from_string)?;
                let narrow: Option<_> = wide.iter().map(|n| n.to_i128()?.try_into().ok()).collect();
                narrow.map_or(Literals::Wide(wide), Literals::Integers)
            }
            JsonOperand::Floats(texts) => {
                Literals::Floats(parsed(texts, |text| text.parse().ok().map(float_key))?)
            }
            JsonOperand::Strings(texts) => Literals::bytes(&BinaryArray::from_iter_values(texts)),
            JsonOperand::Bytes(values) => Literals::bytes(&BinaryArray::from_iter_values(values)),
            JsonOperand::List(index) => return Ok(Self::List(index)),
        }))
    }
}

fn sorted<T: Ord>(mut values: Vec<T>) -> Vec<T> {
    values.sort_unstable();
    values
}
