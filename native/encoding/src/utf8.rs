//! Validates UTF-8 with SIMD, several times as fast as Arrow does.

use arrow_array::{GenericBinaryArray, GenericStringArray, OffsetSizeTrait};

/// Converts a binary array to a string array without copying. If a value is not UTF-8, the error is
/// the unchanged array.
pub fn strings<O: OffsetSizeTrait>(
    binary: GenericBinaryArray<O>,
) -> Result<GenericStringArray<O>, GenericBinaryArray<O>> {
    let cuts_whole =
        |text: &str| binary.value_offsets().iter().all(|&at| text.is_char_boundary(at.as_usize()));
    let bytes = binary.value_data();
    if !bytes.is_ascii() && !simdutf8::basic::from_utf8(bytes).is_ok_and(cuts_whole) {
        return Err(binary);
    }
    let (offsets, bytes, nulls) = binary.into_parts();
    // SAFETY: the parts made a valid binary array, and each of its values was found to be UTF-8.
    Ok(unsafe { GenericStringArray::new_unchecked(offsets, bytes, nulls) })
}

#[cfg(test)]
mod tests {
    use arrow_array::{Array, BinaryArray};
    use arrow_buffer::OffsetBuffer;
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn accepts_exactly_the_arrays_whose_values_are_all_utf8() {
        check(5000, |rng| {
            let text: String =
                (0..rng.usize(..40)).map(|_| pick(rng, &['a', 'b', 'é', '€', '😀'])).collect();
            let mut bytes = text.into_bytes();
            if !bytes.is_empty() && rng.u8(..4) == 0 {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..);
            }
            let mut offsets = vec![0, bytes.len() as i32];
            offsets.extend((0..rng.usize(..3)).map(|_| rng.i32(0..=bytes.len() as i32)));
            offsets.sort_unstable();
            let binary = BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), None);
            let is_text = binary.iter().flatten().all(|value| str::from_utf8(value).is_ok());
            match strings(binary.clone()) {
                Ok(text) => assert!(is_text && text.to_data().validate_full().is_ok()),
                Err(unchanged) => assert!(!is_text && unchanged == binary),
            }
        });
    }
}
