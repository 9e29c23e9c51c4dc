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
