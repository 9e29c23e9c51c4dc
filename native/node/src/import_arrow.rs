//! Copies a range of rows out of Arrow buffers that JavaScript owns, then validates the copy.
//!
//! Views and dictionaries are converted to plain layouts, and maps to lists of structs.

use std::{
    ops::{BitOr, Range},
    sync::Arc,
};

use arrow_array::{
    ArrayRef, ArrowNativeTypeOp, BooleanArray, FixedSizeListArray, GenericBinaryArray,
    GenericListArray, NullArray, OffsetSizeTrait, make_array,
};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow_data::{ArrayData, ByteView};
use arrow_schema::DataType;
use arrow_select::take::{TakeOptions, take};
use lancewright_file::{
    Result,
    arrays::{fixed_width, item_of, strings, struct_of},
    leaf_type,
};
use napi::bindgen_prelude::Object;

use crate::values::{TypedArray, field, malformed, optional, too_short};

const VIEW_BYTES: usize = 16;
const MAX_INLINE_VIEW: usize = 12;

/// Copies `rows` of the array that `node` describes. `dictionary_of` gives the values of a
/// dictionary node.
pub fn import(
    node: &Object,
    rows: Range<usize>,
    dictionary_of: fn(&Object) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let bits = |array: TypedArray| {
        let start = field::<i64>(node, "bitOffset")? as usize + rows.start;
        let bytes = array.copy(start / 8..(start + rows.len()).div_ceil(8))?;
        Result::<_>::Ok(BooleanBuffer::new(bytes, start % 8, rows.len()))
    };
    let validity = optional(node, "validity")?.map(bits).transpose()?;
    let nulls = validity.map(NullBuffer::new).filter(|nulls| nulls.null_count() > 0);
    let values = || field::<TypedArray>(node, "values");
    let data_type = || leaf_type(&field::<String>(node, "type")?);
    let has_wide_offsets =
        || Result::<_>::Ok(field::<TypedArray>(node, "offsets")?.element_bytes() == 8);
    let only_child = |items| import(&field::<Object>(node, "item")?, items, dictionary_of);

    Ok(match field::<String>(node, "layout")?.as_str() {
        "null" => Arc::new(NullArray::new(rows.len())),
        "bool" => Arc::new(BooleanArray::new(bits(values()?)?, nulls)),
        "fixed" => fixed_array(data_type()?, &values()?, rows, nulls)?,
        "bytes" if has_wide_offsets()? => {
            let (offsets, span) = offsets::<i64>(node, rows)?;
            byte_array(&data_type()?, offsets, values()?.copy(span)?, nulls)?
        }
        "bytes" => {
            let (offsets, span) = offsets::<i32>(node, rows)?;
            byte_array(&data_type()?, offsets, values()?.copy(span)?, nulls)?
        }
        "view" => {
            let views = values()?.copy(rows.start * VIEW_BYTES..rows.end * VIEW_BYTES)?;
            let (offsets, bytes) =
                gather_views(&views, &field::<Vec<_>>(node, "buffers")?, nulls.as_ref())?;
            byte_array(&data_type()?, offsets, bytes, nulls)?
        }
        "dictionary" => {
            let indices = fixed_array(data_type()?, &values()?, rows, nulls)?;

            let checked = Some(TakeOptions { check_bounds: true });
            take(&dictionary_of(node)?, &indices, checked).map_err(malformed)?
        }
        "list" if has_wide_offsets()? => {
            let (offsets, span) = offsets::<i64>(node, rows)?;
            list_array(offsets, only_child(span)?, nulls)?
        }
        "list" => {
            let (offsets, span) = offsets::<i32>(node, rows)?;
            list_array(offsets, only_child(span)?, nulls)?
        }
        "vector" => {
            let size = field::<u32>(node, "size")? as usize;
            vector_array(size, only_child(rows.start * size..rows.end * size)?, nulls)?
        }
        _ => {
            let column = |child: Object| {
                Ok((field(&child, "name")?, import(&child, rows.clone(), dictionary_of)?))
            };
            let columns = field::<Vec<Object>>(node, "children")?.into_iter().map(column);
            Arc::new(struct_of(columns.collect::<Result<_>>()?, nulls, rows.len())?)
        }
    })
}

pub fn fixed_array(
    data_type: DataType,
    values: &TypedArray,
    rows: Range<usize>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let width = fixed_width(&data_type);
    let values = values.copy(rows.start * width..rows.end * width)?;
    let data = ArrayData::builder(data_type).len(rows.len()).add_buffer(values).nulls(nulls);
    Ok(make_array(data.build().map_err(malformed)?))
}

pub fn list_array<O: OffsetSizeTrait>(
    offsets: OffsetBuffer<O>,
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let item = item_of(&items);
    Ok(Arc::new(GenericListArray::try_new(item, offsets, items, nulls).map_err(malformed)?))
}

pub fn vector_array(size: usize, items: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let item = item_of(&items);
    Ok(Arc::new(FixedSizeListArray::try_new(item, size as i32, items, nulls).map_err(malformed)?))
}

/// Builds a string or binary array. Strings with invalid UTF-8 stay binary, so that `conform` later
/// reports their rows.
pub fn byte_array<O: OffsetSizeTrait>(
    data_type: &DataType,
    offsets: OffsetBuffer<O>,
    bytes: Buffer,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let binary = GenericBinaryArray::try_new(offsets, bytes, nulls).map_err(malformed)?;
    if *data_type != DataType::Utf8 {
        return Ok(Arc::new(binary));
    }
    Ok(match strings(binary) {
        Ok(text) => Arc::new(text),
        // The offsets are narrowed, because a JSON column would take large binary for JSONB.
        Err(binary) => Arc::new(binary.iter().collect::<GenericBinaryArray<i32>>()),
    })
}

/// Copies and validates the offsets of `rows`, rebased to start at 0. Also returns the range of
/// bytes or items that they cover.
fn offsets<O>(node: &Object, rows: Range<usize>) -> Result<(OffsetBuffer<O>, Range<usize>)>
where
    O: OffsetSizeTrait + ArrowNativeTypeOp + BitOr<Output = O>,
{
    if rows.is_empty() {
        return Ok((OffsetBuffer::new_empty(), 0..0));
    }
    let bytes = rows.start * size_of::<O>()..(rows.end + 1) * size_of::<O>();
    rebase_offsets(field::<TypedArray>(node, "offsets")?.copy_mut(bytes)?)
}

/// Validates a non-empty copy of untrusted offsets, and rebases it to start at 0. Also returns the
/// range that the offsets covered.
fn rebase_offsets<O>(mut copy: MutableBuffer) -> Result<(OffsetBuffer<O>, Range<usize>)>
where
    O: OffsetSizeTrait + ArrowNativeTypeOp + BitOr<Output = O>,
{
    let offsets = copy.typed_data_mut::<O>();
    let (first, last) = (offsets[0], offsets[offsets.len() - 1]);

    // The sign bit is set if any offset or any length is negative.
    let ends = offsets.iter().zip(&offsets[1..]);
    let signs = ends.fold(first, |signs, (&start, &end)| signs | end | end.sub_wrapping(start));
    if signs < O::ZERO || (last - first).as_usize() > i32::MAX as usize {
        return Err(malformed("its offsets do not ascend, or span more than 2 GiB"));
    }
    offsets.iter_mut().for_each(|offset| *offset = *offset - first);
    // SAFETY: the offsets are not empty, start at 0, and were just found to ascend.
    let offsets = unsafe { OffsetBuffer::new_unchecked(Buffer::from(copy).into()) };
    Ok((offsets, first.as_usize()..last.as_usize()))
}

fn gather_views(
    views: &Buffer,
    buffers: &[TypedArray],
    nulls: Option<&NullBuffer>,
) -> Result<(OffsetBuffer<i32>, Buffer)> {
    let (views, _) = views.as_chunks::<VIEW_BYTES>();
    let (mut lengths, mut bytes) = (vec![0; views.len()], Vec::new());
    for (row, raw) in
        views.iter().enumerate().filter(|(row, _)| nulls.is_none_or(|n| n.is_valid(*row)))
    {
        let view = ByteView::from(u128::from_le_bytes(*raw));
        let (start, length) = (view.offset as usize, view.length as usize);
        lengths[row] = length;
        if length <= MAX_INLINE_VIEW {
            bytes.extend_from_slice(&raw[4..4 + length]);
        } else {
            let buffer = buffers.get(view.buffer_index as usize).ok_or_else(too_short)?;
            let copied = buffer.with_bytes(|all| {
                all.get(start..start + length).map(|v| bytes.extend_from_slice(v))
            });
            copied.ok_or_else(too_short)?;
        }
    }
    Ok((OffsetBuffer::from_lengths(lengths), Buffer::from_vec(bytes)))
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn offsets_are_accepted_only_if_they_ascend_from_zero_or_more() {
        check(20_000, |rng| {
            let edges =
                [i64::MIN, i32::MIN.into(), -1, 0, 1, 5, i32::MAX.into(), 1 << 31, i64::MAX];
            let mut wide: Vec<i64> = (0..rng.usize(2..5)).map(|_| pick(rng, &edges)).collect();
            if rng.bool() {
                wide.sort_unstable();
            }
            check_offsets(wide.iter().map(|&offset| offset as i32).collect());
            check_offsets(wide);
        });
    }

    fn check_offsets<O: OffsetSizeTrait + ArrowNativeTypeOp + BitOr<Output = O>>(given: Vec<O>) {
        let (first, last) = (given[0], given[given.len() - 1]);
        let is_valid =
            first >= O::ZERO && given.is_sorted() && (last - first).as_usize() <= i32::MAX as usize;
        let result = rebase_offsets::<O>(given.clone().into()).ok();
        let expected = is_valid.then(|| {
            let rebased = OffsetBuffer::new(given.iter().map(|&offset| offset - first).collect());
            (rebased, first.as_usize()..last.as_usize())
        });
        assert_eq!(result, expected, "{given:?}");
    }
}
