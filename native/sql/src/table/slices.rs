//! Slices the core addon's large arrays into DataFusion's smaller batches.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, MutableArrayData, StringArray, make_array},
    buffer::{Buffer, OffsetBuffer},
    datatypes::DataType,
    error::ArrowError,
};

/// Slices `array` so that the result reports only its own size. DataFusion counts the whole
/// underlying buffer of an ordinary slice, and would spill far too early. Numbers and string bytes
/// are not copied.
pub fn slice(array: &ArrayRef, rows: Range<usize>) -> Result<ArrayRef, ArrowError> {
    if rows.len() == array.len() {
        return Ok(array.clone());
    }
    let part = array.slice(rows.start, rows.len());
    Ok(match part.data_type() {
        ty if ty.is_primitive() => {
            let data = part.to_data();
            let values = with_exact_capacity(data.buffers()[0].clone());
            make_array(data.into_builder().buffers(vec![values]).build()?)
        }
        DataType::Utf8 => {
            let texts = part.as_string::<i32>();
            let (start, end) = (texts.value_offsets()[0], texts.value_offsets()[texts.len()]);
            let values = with_exact_capacity(
                texts.values().slice_with_length(start as usize, (end - start) as usize),
            );
            let offsets = OffsetBuffer::new(
                texts.value_offsets().iter().map(|offset| offset - start).collect(),
            );
            // SAFETY: these are the strings of a valid array. The bytes were sliced from `start`,
            // and `start` was subtracted from every offset, so each value is the same valid UTF-8.
            Arc::new(unsafe { StringArray::new_unchecked(offsets, values, texts.nulls().cloned()) })
        }
        _ => {
            let data = part.to_data();
            let mut copy = MutableArrayData::new(vec![&data], false, data.len());
            copy.try_extend(0, 0, data.len())?;
            make_array(copy.freeze())
        }
    })
}

/// Wraps `buffer` without copying, so that its reported capacity equals its length.
fn with_exact_capacity(buffer: Buffer) -> Buffer {
    struct Owner(Buffer);
    impl AsRef<[u8]> for Owner {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    Bytes::from_owner(Owner(buffer)).into()
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::array::{BooleanArray, Int64Array};
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn a_slice_is_a_valid_array_of_the_same_rows() {
        check(500, |rng| {
            let values: Vec<_> =
                (0..rng.usize(2..100)).map(|_| rng.bool().then(|| rng.usize(..5))).collect();
            let text = pick(rng, &["a", "é", "😀b"]);
            let arrays: [ArrayRef; 3] = [
                Arc::new(
                    values.iter().map(|&value| Some(text.repeat(value?))).collect::<StringArray>(),
                ),
                Arc::new(values.iter().map(|&value| Some(value? as i64)).collect::<Int64Array>()),
                Arc::new(values.iter().map(|&value| Some(value? > 2)).collect::<BooleanArray>()),
            ];
            for array in arrays.map(|array| array.slice(1, array.len() - 1)) {
                let start = rng.usize(..array.len());
                let rows = start..rng.usize(start..=array.len());
                let sliced = slice(&array, rows.clone()).expect("a range of the array");
                sliced.to_data().validate_full().expect("a valid array");
                assert_eq!(&sliced, &array.slice(start, rows.len()));
            }
        });
    }

    #[test]
    fn a_slice_counts_only_its_own_bytes() {
        let numbers = Arc::new(Int64Array::from_iter_values(0..100_000));
        let texts =
            Arc::new(StringArray::from_iter_values((0..100_000).map(|row| row.to_string())));
        for array in [numbers as ArrayRef, texts] {
            assert!(
                slice(&array, 500..510).expect("a range of the array").get_buffer_memory_size()
                    < 200
            );
        }
    }
}
