//! Page statistics: the row count, null count, minimum and maximum that let scans skip pages.

use arrow_array::{
    Array, ArrayRef, GenericByteArray,
    cast::AsArray,
    types::{ByteArrayType, Decimal128Type, Float64Type, Int64Type, UInt64Type},
};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use arrow_schema::DataType;
use lancewright_encoding::segments::Segments;
use serde::{Deserialize, Serialize};

use crate::{Result, arrays::Runs};

/// A value mapped to an integer of the same order. Integers, times and decimals map to themselves.
/// See [`float_key`] and [`bytes_key`] for other types.
pub type SortKey = i128;

/// A page's row count, its null count, and the sort keys of its minimum and maximum if those are
/// known.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PageStatistics(pub usize, pub usize, pub Option<(SortKey, SortKey)>);

/// The sort key of a float, in SQL's order: -0 equals 0, and NaN is greatest.
#[inline]
pub fn float_key(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    let (magnitude, sign) = (bits & i64::MAX, bits >> 63);
    if value.is_nan() { i64::MAX } else { (magnitude ^ sign) - sign }
}

/// The sort key of a string or binary value, made from its first 16 bytes. Different values can
/// share a key, but a greater value never has a lesser key.
pub fn bytes_key(value: &[u8]) -> SortKey {
    let mut prefix = [0; 16];
    let length = value.len().min(16);
    prefix[..length].copy_from_slice(&value[..length]);
    signed(u128::from_be_bytes(prefix))
}

/// The sort key of each value in a non-nested array without nulls. The result is empty for a type
/// without sort keys.
pub fn sort_keys(array: &dyn Array) -> Result<Vec<SortKey>> {
    use DataType::*;
    let cast = |to| arrow_cast::cast(array, &to);
    Ok(match array.data_type() {
        Decimal128(..) => array.as_primitive::<Decimal128Type>().values().to_vec(),
        UInt64 => array.as_primitive::<UInt64Type>().values().iter().map(|&n| n.into()).collect(),
        Float32 | Float64 => {
            let floats = cast(Float64)?;
            floats
                .as_primitive::<Float64Type>()
                .values()
                .iter()
                .map(|&n| float_key(n).into())
                .collect()
        }
        Utf8 | LargeUtf8 | Binary | FixedSizeBinary(_) => {
            cast(LargeBinary)?.as_binary::<i64>().iter().flatten().map(bytes_key).collect()
        }
        whole if whole.is_integer() || whole.is_temporal() || whole == &Boolean => {
            cast(Int64)?.as_primitive::<Int64Type>().values().iter().map(|&n| n.into()).collect()
        }
        _ => Vec::new(),
    })
}

impl PageStatistics {
    /// Computes the statistics of a leaf column, possibly inside single-field structs. Returns
    /// `None` for other columns. `distinct`, if given, lists rows that between them hold every
    /// value in `arrays`.
    pub fn of(arrays: &[ArrayRef], distinct: Option<&[u32]>) -> Option<Self> {
        let (leaves, nulls): (Vec<_>, Vec<_>) = arrays.iter().map(|array| leaf_of(array)).unzip();
        if leaves[0].data_type().is_nested() {
            return None;
        }
        let segments = Segments::new(leaves.iter().map(|leaf| leaf.len()).enumerate());
        let null_count = nulls.iter().flatten().map(NullBuffer::null_count).sum();
        // A dictionary stores a zero for nulls, which may not be among the page's values. So
        // `distinct` is used only without nulls.
        let distinct_values = distinct.filter(|_| null_count == 0).and_then(|rows| {
            let positions: Vec<_> = rows.iter().map(|&row| segments.locate(row as usize)).collect();
            arrow_select::interleave::interleave(&leaves, &positions).ok()
        });
        let keys = match distinct_values {
            Some(distinct_values) => keys_of(&distinct_values, None),
            None => (leaves.iter().zip(&nulls))
                .filter_map(|(&leaf, nulls)| keys_of(leaf, nulls.as_ref()))
                .reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))),
        };
        Some(Self(segments.rows(), null_count, keys))
    }

    pub fn of_runs(runs: &Runs) -> Option<Self> {
        let Self(count, null_runs, keys) = Self::of(std::slice::from_ref(&runs.values), None)?;
        Some(Self(runs.rows(), runs.rows() - (count - null_runs), keys))
    }
}

/// Descends through single-field structs. Returns the leaf array, and the rows that are null at any
/// depth.
fn leaf_of(column: &dyn Array) -> (&dyn Array, Option<NullBuffer>) {
    let (mut leaf, mut nulls) = (column, column.logical_nulls());
    while let Some([only]) = leaf.as_struct_opt().map(|parent| parent.columns()) {
        leaf = only.as_ref();
        nulls = NullBuffer::union(nulls.as_ref(), leaf.logical_nulls().as_ref());
    }
    (leaf, nulls.filter(|nulls| nulls.null_count() > 0))
}

fn keys_of(array: &dyn Array, nulls: Option<&NullBuffer>) -> Option<(SortKey, SortKey)> {
    use DataType::*;
    match array.data_type() {
        Boolean => {
            let bits = array.as_boolean().values();
            let (set, valid) = match nulls {
                Some(nulls) => {
                    ((bits & nulls.inner()).count_set_bits(), nulls.len() - nulls.null_count())
                }
                None => (bits.count_set_bits(), bits.len()),
            };
            (valid > 0).then(|| ((set == valid).into(), (set > 0).into()))
        }
        Int8 => numbers(array, nulls, |value: i8| value),
        Int16 => numbers(array, nulls, |value: i16| value),
        Int32 | Date32 | Time32(_) => numbers(array, nulls, |value: i32| value),
        Int64 | Date64 | Time64(_) | Timestamp(..) | Duration(_) => {
            numbers(array, nulls, |value: i64| value)
        }
        UInt8 => numbers(array, nulls, |value: u8| value),
        UInt16 => numbers(array, nulls, |value: u16| value),
        UInt32 => numbers(array, nulls, |value: u32| value),
        UInt64 => numbers(array, nulls, |value: u64| value),
        Decimal128(..) => numbers(array, nulls, |value: i128| value),
        Float32 => numbers(array, nulls, |value: f32| float_key(value.into())),
        Float64 => numbers(array, nulls, float_key),
        Utf8 => strings(array.as_string::<i32>(), nulls),
        LargeUtf8 => strings(array.as_string::<i64>(), nulls),
        Binary => strings(array.as_binary::<i32>(), nulls),
        FixedSizeBinary(_) => {
            let values = array.as_fixed_size_binary();
            min_max(array.len(), nulls, |rows| rows.map(|row| bytes_key(values.value(row))))
        }
        _ => None,
    }
}

fn numbers<T: ArrowNativeType, K: Ord + Copy + Into<SortKey>>(
    array: &dyn Array,
    nulls: Option<&NullBuffer>,
    key: impl Fn(T) -> K + Copy,
) -> Option<(SortKey, SortKey)> {
    let data = array.to_data();
    let values = data.buffer::<T>(0);
    min_max(array.len(), nulls, |rows| values[rows].iter().map(move |&value| key(value)))
}

fn strings<T: ByteArrayType>(
    array: &GenericByteArray<T>,
    nulls: Option<&NullBuffer>,
) -> Option<(SortKey, SortKey)> {
    let (offsets, bytes) = (array.value_offsets(), array.value_data());
    // Loading past a value's end and masking is several times as fast as copying the value.
    let key = |ends: &[T::Offset]| {
        let (start, end) = (ends[0].as_usize(), ends[1].as_usize());
        match bytes[start..].first_chunk() {
            Some(&word) => signed(u128::from_be_bytes(word) & PREFIX_MASKS[(end - start).min(16)]),
            None => bytes_key(&bytes[start..end]),
        }
    };
    min_max(array.len(), nulls, |rows| offsets[rows.start..=rows.end].windows(2).map(key))
}

/// The least and greatest key among the non-null rows. `keys` gives the keys of one run of such
/// rows.
fn min_max<K: Ord + Copy + Into<SortKey>, I: Iterator<Item = K>>(
    rows: usize,
    nulls: Option<&NullBuffer>,
    keys: impl Fn(std::ops::Range<usize>) -> I,
) -> Option<(SortKey, SortKey)> {
    let mut found = None;
    let mut visit = |(start, end)| {
        let mut keys = keys(start..end);
        let Some(first) = found.or_else(|| keys.next().map(|key| (key, key))) else { return };
        found = Some(keys.fold(first, |(min, max), key| {
            // Few keys are a new minimum or maximum. For wide keys, a well-predicted branch is
            // faster than `min` and `max`.
            if size_of::<K>() >= 8 {
                if min <= key && key <= max {
                    return (min, max);
                }
                std::hint::cold_path();
            }
            (min.min(key), max.max(key))
        }));
    };
    match nulls {
        Some(nulls) => nulls.valid_slices().for_each(visit),
        None => visit((0, rows)),
    }
    found.map(|(min, max)| (min.into(), max.into()))
}

/// For each length from 0 to 16, a mask that keeps that many leading bytes of a big-endian `u128`.
const PREFIX_MASKS: [u128; 17] = {
    let mut masks = [u128::MAX; 17];
    let mut length = 0;
    while length < 16 {
        masks[length] = !(u128::MAX >> (length * 8));
        length += 1;
    }
    masks
};

fn signed(prefix: u128) -> SortKey {
    (prefix ^ 1 << 127) as SortKey
}
