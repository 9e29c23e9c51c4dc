//! Evaluates predicates, with SQL's treatment of null.

use std::cmp::Ordering;

use arrow_array::{
    Array, ArrayAccessor, ArrayRef, ArrowPrimitiveType, PrimitiveArray, cast::AsArray, types::*,
};
use arrow_buffer::{BooleanBuffer, NullBuffer, i256};
use arrow_schema::DataType;
use serde::Deserialize;

use super::literals::{List, Literals, Operand};
use crate::{Error, Result, arrays::Batch, statistics::float_key};

/// The most literals that a value is compared with one by one, instead of by binary search.
const FEW_LITERALS: usize = 8;

/// A predicate in postfix order, so that no depth of nesting needs recursion.
pub struct Filter {
    program: Vec<Instruction>,
    lists: Vec<List>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
pub(super) enum Instruction {
    Test { path: Vec<String>, test: Test, values: Operand },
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

/// The rows in which a predicate is true, and those in which it is false. In the rest it is null.
struct Truth {
    yes: BooleanBuffer,
    no: BooleanBuffer,
}

impl Filter {
    /// Parses the JSON of a program. `lists` are the long lists of literals to which it refers.
    pub fn parse(program: &str, lists: Vec<ArrayRef>) -> Result<Self> {
        let program = serde_json::from_str(program).map_err(Error::internal)?;
        Ok(Self { program, lists: lists.into_iter().map(Literals::list).collect() })
    }

    pub(super) fn literals<'a>(&'a self, operand: &'a Operand) -> &'a Literals {
        match operand {
            Operand::Inline(literals) => literals,
            Operand::List(index) => &self.lists[*index],
        }
    }

    pub(super) fn instructions(&self) -> &[Instruction] {
        &self.program
    }

    /// The top-level columns that the predicate reads, perhaps with repeats.
    pub(super) fn columns(&self) -> impl Iterator<Item = &String> {
        self.program.iter().filter_map(|instruction| match instruction {
            Instruction::Test { path, .. } | Instruction::IsNull { path } => path.first(),
            _ => None,
        })
    }

    /// Marks the rows in which the predicate is true.
    pub fn matches(&self, batch: &Batch) -> Result<BooleanBuffer> {
        let (none, all) =
            (BooleanBuffer::new_unset(batch.len()), BooleanBuffer::new_set(batch.len()));
        let mut stack: Vec<Truth> = Vec::new();
        for instruction in &self.program {
            let truth = match instruction {
                Instruction::Test { path, test, values } => {
                    let (array, nulls) = column_at(batch, path)?;
                    let known = nulls.map_or_else(|| all.clone(), NullBuffer::into_inner);
                    let passes = match array.data_type() {
                        DataType::Null => none.clone(),
                        _ => test.run(array, self.literals(values))?,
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
    fn run(self, array: &dyn Array, literals: &Literals) -> Result<BooleanBuffer> {
        use DataType::*;
        Ok(match (array.data_type(), literals) {
            (Decimal256(..), _) => {
                self.wide(array.as_primitive::<Decimal256Type>(), literals, |n| n)
            }
            (Decimal128(..), Literals::Integers(values)) if values.len() <= FEW_LITERALS => {
                let values: Vec<_> = values.iter().copied().map(i128::from).collect();
                self.ordered(array.as_primitive::<Decimal128Type>().values(), &values, |n| n)
            }
            (Decimal128(..), _) => {
                self.wide(array.as_primitive::<Decimal128Type>(), literals, i256::from_i128)
            }
            (UInt64, _) => {
                let widen = |number: u64| i256::from_i128(number.into());
                self.wide(array.as_primitive::<UInt64Type>(), literals, widen)
            }
            (_, Literals::Wide(_)) => {
                let array = arrow_cast::cast(array, &Int64)?;
                self.wide(array.as_primitive::<Int64Type>(), literals, i256::from)
            }
            (Int32 | Date32, Literals::Integers(values)) => {
                let array = arrow_cast::cast(array, &Int32)?;
                self.ordered(array.as_primitive::<Int32Type>().values(), values, i64::from)
            }
            (_, Literals::Integers(values)) => {
                let array = arrow_cast::cast(array, &Int64)?;
                self.ordered(array.as_primitive::<Int64Type>().values(), values, |n| n)
            }
            (_, Literals::Floats(keys)) => {
                let array = arrow_cast::cast(array, &Float64)?;
                self.ordered(array.as_primitive::<Float64Type>().values(), keys, float_key)
            }
            (Utf8, _) => self.bytes(array.as_string::<i32>(), literals),
            (LargeUtf8, _) => self.bytes(array.as_string::<i64>(), literals),
            (Binary, _) => self.bytes(array.as_binary::<i32>(), literals),
            (LargeBinary, _) => self.bytes(array.as_binary::<i64>(), literals),
            (FixedSizeBinary(_), _) => self.bytes(array.as_fixed_size_binary(), literals),
            (other, _) => return Err(Error::internal(format!("{other} is not bytes"))),
        })
    }

    /// Compares the `key` of each value with the sorted `literals`.
    fn ordered<T: Copy, K: Ord + Copy>(
        self,
        values: &[T],
        literals: &[K],
        key: impl Fn(T) -> K,
    ) -> BooleanBuffer {
        match (self, literals) {
            (Self::In, &[only]) => mark(values, |value| key(value) == only),
            (Self::In, _) => mark(values, |value| literals.binary_search(&key(value)).is_ok()),
            (Self::Lt, &[bound, ..]) => mark(values, |value| key(value) < bound),
            (Self::Gt, &[bound, ..]) => mark(values, |value| key(value) > bound),
            (_, []) => unreachable!("a range has a bound"),
        }
    }

    /// Compares integers as 256 bits, which hold those of every column and literal.
    fn wide<T: ArrowPrimitiveType>(
        self,
        array: &PrimitiveArray<T>,
        literals: &Literals,
        widen: impl Fn(T::Native) -> i256,
    ) -> BooleanBuffer {
        self.each(array.len(), literals, |row, index| {
            widen(array.value(row)).cmp(&match literals {
                Literals::Integers(values) => values[index].into(),
                Literals::Wide(values) => values[index],
                _ => unreachable!("integers are compared with integers"),
            })
        })
    }

    fn bytes<A: ArrayAccessor<Item: AsRef<[u8]>>>(
        self,
        array: A,
        literals: &Literals,
    ) -> BooleanBuffer {
        let Literals::Bytes(values) = literals else {
            unreachable!("bytes are compared with bytes")
        };
        let short: Option<Vec<_>> = (matches!(self, Self::In) && values.len() <= FEW_LITERALS)
            .then(|| values.iter().map(|value| short_key(value?)).collect())
            .flatten();
        if let Some(short) = short {
            return BooleanBuffer::collect_bool(array.len(), |row| {
                short_key(array.value(row).as_ref())
                    .is_some_and(|key| short.iter().fold(false, |any, &it| any | (it == key)))
            });
        }
        let compare = |row, index| array.value(row).as_ref().cmp(values.value(index));
        self.each(array.len(), literals, compare)
    }

    /// `compare` orders the value in a row against the literal at an index.
    fn each(
        self,
        rows: usize,
        literals: &Literals,
        compare: impl Fn(usize, usize) -> Ordering,
    ) -> BooleanBuffer {
        let is_listed = |row| {
            let index = literals.partition_point(|index| compare(row, index).is_gt());
            index < literals.len() && compare(row, index).is_eq()
        };
        match self {
            Self::In if literals.len() == 1 => {
                BooleanBuffer::collect_bool(rows, |row| compare(row, 0).is_eq())
            }
            Self::In => BooleanBuffer::collect_bool(rows, is_listed),
            Self::Lt => BooleanBuffer::collect_bool(rows, |row| compare(row, 0).is_lt()),
            Self::Gt => BooleanBuffer::collect_bool(rows, |row| compare(row, 0).is_gt()),
        }
    }
}

/// Marks the values that pass. Without an index to check, the compiler vectorises the test.
fn mark<T: Copy>(values: &[T], passes: impl Fn(T) -> bool) -> BooleanBuffer {
    let word = |values: &[T]| {
        let bits = values.iter().enumerate();
        bits.fold(0u64, |word, (bit, &value)| word | u64::from(passes(value)) << bit)
    };
    let (whole, rest) = values.as_chunks::<64>();
    let words = whole.iter().map(|values| word(values)).chain([word(rest)]);
    BooleanBuffer::new(words.collect(), 0, values.len())
}

/// Words that are equal only for equal `bytes`, if those are at most 16. Comparing them needs no
/// call of `memcmp`.
#[inline(always)]
fn short_key(bytes: &[u8]) -> Option<(usize, u64, u64)> {
    let length = bytes.len();
    let (first, last) = match length {
        0 => (0, 0),
        1..=3 => {
            (u64::from(bytes[0]) << 8 | u64::from(bytes[length / 2]), bytes[length - 1].into())
        }
        4..=7 => (
            u32::from_le_bytes(*bytes.first_chunk()?).into(),
            u32::from_le_bytes(*bytes.last_chunk()?).into(),
        ),
        8..=16 => {
            (u64::from_le_bytes(*bytes.first_chunk()?), u64::from_le_bytes(*bytes.last_chunk()?))
        }
        _ => return None,
    };
    Some((length, first, last))
}

impl Instruction {
    pub fn path(&self) -> Option<&[String]> {
        match self {
            Self::Test { path, .. } | Self::IsNull { path } => Some(path),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::{BinaryArray, Date32Array, Decimal128Array};
    use lancewright_testing::{Rng, check, pick};

    use super::*;

    #[test]
    fn integers_compare_as_numbers_at_any_length() {
        check(500, |rng| {
            let values: Vec<i32> = (0..rng.usize(..200)).map(|_| rng.i32(-3..3)).collect();
            let test = pick(rng, &[Test::In, Test::Lt, Test::Gt]);
            let count = if matches!(test, Test::In) { rng.usize(..4) } else { 1 };
            let mut literals: Vec<_> =
                (0..count).map(|_| pick(rng, &[-1, 0, 2, 1 << 32, i64::MIN])).collect();
            literals.sort();
            let expected = values.iter().map(|&value| match test {
                Test::In => literals.contains(&value.into()),
                Test::Lt => i64::from(value) < literals[0],
                Test::Gt => i64::from(value) > literals[0],
            });
            let expected: BooleanBuffer = expected.collect();
            let decimals = Decimal128Array::from_iter_values(values.iter().map(|&it| it.into()));
            let literals = Literals::Integers(literals);
            for array in [&decimals as &dyn Array, &Date32Array::from(values)] {
                assert_eq!(test.run(array, &literals).ok(), Some(expected.clone()));
            }
        });
    }

    #[test]
    fn bytes_are_listed_only_if_every_byte_agrees() {
        let text = |rng: &mut Rng| -> Vec<u8> {
            (0..rng.usize(..20)).map(|_| u8::from(rng.u8(..12) == 0)).collect()
        };
        check(2000, |rng| {
            let values: Vec<_> = (0..100).map(|_| text(rng)).collect();
            let mut literals: Vec<_> = (0..rng.usize(..11)).map(|_| text(rng)).collect();
            literals.sort();
            let expected = values.iter().map(|value| literals.contains(value)).collect();
            let literals = Literals::Bytes(BinaryArray::from_iter_values(literals));
            let found = Test::In.run(&BinaryArray::from_iter_values(&values), &literals);
            assert_eq!(found.ok(), Some(expected));
        });
    }
}
