//! Sorts one batch in memory, in the order of Lance's indices: nulls first, strings by their bytes,
//! and floats by the IEEE total order.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt8Array, UInt32Array, cast::AsArray, types::UInt8Type};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use lancewright_file::{Result, arrays::Batch};

use super::compare::comparator;
use crate::rows::{batch_of, lists_of};

/// The bytes of a string that one sort key holds. Its last byte says how many of them there are.
const KEY_BYTES: usize = 7;

/// Fewer strings than this are sorted by comparing them whole.
const MIN_KEYED_ROWS: usize = 16;

/// A number that orders as a row's value does, and the row.
type Keyed = (u64, u32);

/// The rows of `batch` by their first column. Equal ones keep their order. It is quicker the longer
/// the runs that are in order already.
pub fn sorted(batch: &Batch) -> Result<Batch> {
    use DataType::*;
    let keys = batch.column(0);
    let (mut order, mut valid) = (Vec::with_capacity(keys.len()), Vec::with_capacity(keys.len()));
    match keys.nulls() {
        None => valid.extend((0..keys.len() as u32).map(|row| (0, row))),
        Some(nulls) => {
            order.extend((!nulls.inner()).set_indices_u32());
            valid.extend(nulls.inner().set_indices_u32().map(|row| (0, row)));
        }
    }
    match (keys.data_type(), keys.data_type().primitive_width()) {
        (Utf8, _) => sort_bytes(&mut valid, |row| keys.as_string::<i32>().value(row).as_bytes()),
        (LargeUtf8, _) => {
            sort_bytes(&mut valid, |row| keys.as_string::<i64>().value(row).as_bytes());
        }
        (Binary, _) => sort_bytes(&mut valid, |row| keys.as_binary::<i32>().value(row)),
        (Interval(_), _) => sort_slowly(&mut valid, batch)?,
        (_, Some(1)) => sort_words::<u8>(&mut valid, keys),
        (_, Some(2)) => sort_words::<u16>(&mut valid, keys),
        (_, Some(4)) => sort_words::<u32>(&mut valid, keys),
        (_, Some(8)) => sort_words::<u64>(&mut valid, keys),
        _ => sort_slowly(&mut valid, batch)?,
    }
    order.extend(valid.into_iter().map(|(_, row)| row));
    if order.is_sorted() {
        return Ok(batch.clone());
    }
    let order = UInt32Array::from(order);
    batch_of(batch.columns().iter().map(|column| take(column, &order)).collect::<Result<_>>()?)
}

/// Arrow would copy the codes of a vector byte by byte.
fn take(column: &ArrayRef, order: &UInt32Array) -> Result<ArrayRef> {
    if let Some(lists) = column.as_fixed_size_list_opt()
        && let Some(codes) = lists.values().as_primitive_opt::<UInt8Type>()
        && lists.null_count() + codes.null_count() == 0
    {
        let (size, mut taken) = (lists.value_length() as usize, Vec::with_capacity(codes.len()));
        for &row in order.values() {
            taken.extend_from_slice(&codes.values()[row as usize * size..][..size]);
        }
        return lists_of(Arc::new(UInt8Array::from(taken)), size);
    }
    Ok(arrow_select::take::take(column, order, None)?)
}

fn sort_by_keys(rows: &mut [Keyed]) {
    rows.sort_by_key(|&(key, _)| key);
}

fn sort_words<Word: ArrowNativeType + Into<u64>>(rows: &mut [Keyed], keys: &dyn Array) {
    let data = keys.to_data();
    let (words, sign) = (data.buffer::<Word>(0), 1u64 << (size_of::<Word>() * 8 - 1));
    // The bits to invert in a word without its top bit, and in one with it.
    let flips = match keys.data_type() {
        float if float.is_floating() => [sign, sign | (sign - 1)],
        unsigned if unsigned.is_unsigned_integer() => [0, 0],
        _ => [sign, sign],
    };
    for (key, row) in rows.iter_mut() {
        let word: u64 = words[*row as usize].into();
        *key = word ^ flips[usize::from(word & sign != 0)];
    }
    sort_by_keys(rows);
}

/// Sorts by the first bytes, and then each group that has those in common by its next bytes.
fn sort_bytes<'a>(rows: &mut [Keyed], value: impl Fn(usize) -> &'a [u8]) {
    let mut groups = vec![(rows, 0)];
    while let Some((rows, depth)) = groups.pop() {
        let rest = |row: u32| &value(row as usize)[depth..];
        if rows.len() < MIN_KEYED_ROWS {
            rows.sort_by_key(|&(_, row)| rest(row));
            continue;
        }
        rows.iter_mut().for_each(|(key, row)| *key = key_of(rest(*row)));
        sort_by_keys(rows);
        let goes_on = |group: &&mut [Keyed]| group.len() > 1 && group[0].0 as u8 > KEY_BYTES as u8;
        let ties = rows.chunk_by_mut(|a, b| a.0 == b.0).filter(goes_on);
        groups.extend(ties.map(|group| (group, depth + KEY_BYTES)));
    }
}

fn key_of(bytes: &[u8]) -> u64 {
    let mut key = [0; KEY_BYTES + 1];
    match bytes.first_chunk() {
        Some(first) => key = *first,
        None => key[..bytes.len()].copy_from_slice(bytes),
    }
    u64::from_be_bytes(key) & !0xff | bytes.len().min(KEY_BYTES + 1) as u64
}

fn sort_slowly(rows: &mut [Keyed], batch: &Batch) -> Result<()> {
    let compare = comparator(batch.column(0), batch.column(0))?;
    rows.sort_by(|a, b| compare(a.1 as usize, b.1 as usize));
    Ok(())
}

#[cfg(test)]
mod tests {
    use arrow_array::{BinaryArray, Float64Array, types::UInt32Type};
    use lancewright_testing::{check, pick};

    use super::*;

    fn assert_sorts_as_arrow_compares(keys: ArrayRef) {
        let mut expected: Vec<_> = (0..keys.len() as u32).collect();
        let rows = Arc::new(UInt32Array::from(expected.clone()));
        let batch = batch_of(vec![keys, rows]).expect("a batch");
        let compare = comparator(batch.column(0), batch.column(0)).expect("the type has an order");
        expected.sort_by(|&a, &b| compare(a as usize, b as usize));
        let sorted = sorted(&batch).expect("the sort succeeds");
        assert_eq!(sorted.column(1).as_primitive::<UInt32Type>().values()[..], expected);
    }

    #[test]
    fn strings_sort_by_their_bytes_whatever_their_common_prefixes_and_zeros() {
        check(100, |rng| {
            let prefix = vec![b'a'; pick(rng, &[0, 6, 7, 8, 30])];
            let mut value = || {
                let tail: Vec<u8> = (0..rng.usize(..10)).map(|_| pick(rng, &[0, 0, 255])).collect();
                (rng.u8(..20) > 0).then(|| [&prefix[..], &tail].concat())
            };
            assert_sorts_as_arrow_compares(Arc::new(BinaryArray::from_iter(
                (0..300).map(|_| value()),
            )));
        });
    }

    #[test]
    fn numbers_of_every_width_sort_in_their_total_order() {
        use DataType::*;
        let special = [f64::NAN, -f64::NAN, 0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, 200.0];
        check(20, |rng| {
            let mut value = || match rng.u8(..4) {
                0 => None,
                1 => Some(pick(rng, &special)),
                _ => Some(rng.i8(..).into()),
            };
            let floats = Float64Array::from_iter((0..200).map(|_| value())).slice(3, 190);
            for to in
                [Int8, UInt8, Int16, Float16, Int32, Float32, Int64, Float64, Decimal128(9, 1)]
            {
                assert_sorts_as_arrow_compares(arrow_cast::cast(&floats, &to).expect("a cast"));
            }
        });
    }
}
