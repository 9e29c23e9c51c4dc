//! Measures the bytes that rows take in memory. Arrow's own measure counts whole buffers, even for
//! a slice.

use std::ops::Range;

use arrow_array::{Array, cast::AsArray};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

use super::runs::physical_range;

pub fn memory_size(array: &dyn Array) -> usize {
    memory_size_of(array, 0..array.len())
}

/// The number of leading rows of `array` that take at most `bytes`.
pub fn rows_within(array: &dyn Array, bytes: usize) -> usize {
    if memory_size(array) <= bytes {
        return array.len();
    }
    let (mut fits, mut too_many) = (0, array.len());
    while too_many - fits > 1 {
        let middle = fits.midpoint(too_many);
        *if memory_size_of(array, 0..middle) <= bytes { &mut fits } else { &mut too_many } = middle;
    }
    fits
}

/// The bytes that a row takes even when it is null.
pub fn fixed_width(data_type: &DataType) -> usize {
    match data_type {
        DataType::Null => 0,
        DataType::Struct(fields) => fields.iter().map(|field| fixed_width(field.data_type())).sum(),
        DataType::FixedSizeList(item, size) => fixed_width(item.data_type()) * *size as usize,
        DataType::FixedSizeBinary(size) => *size as usize,
        DataType::Utf8 | DataType::Binary | DataType::List(_) | DataType::Map(..) => 4,
        DataType::LargeUtf8 | DataType::LargeBinary | DataType::LargeList(_) => 8,
        other => other.primitive_width().unwrap_or(1),
    }
}

fn memory_size_of(array: &dyn Array, rows: Range<usize>) -> usize {
    let count = rows.len();
    let variable = match array.data_type() {
        DataType::Struct(_) => {
            let columns = array.as_struct().columns();
            return columns.iter().map(|column| memory_size_of(column, rows.clone())).sum();
        }
        DataType::RunEndEncoded(..) => {
            let runs = array.as_run();
            let used = physical_range(runs, rows);
            // A page takes a byte for about 32 null rows.
            return used.len() * size_of::<i32>()
                + memory_size_of(runs.values(), used)
                + count / 32;
        }
        DataType::FixedSizeList(_, size) => {
            let size = *size as usize;
            return memory_size_of(
                array.as_fixed_size_list().values(),
                rows.start * size..rows.end * size,
            );
        }
        DataType::Utf8 => span(array.as_string::<i32>().value_offsets(), rows).len(),
        DataType::LargeUtf8 => span(array.as_string::<i64>().value_offsets(), rows).len(),
        DataType::Binary => span(array.as_binary::<i32>().value_offsets(), rows).len(),
        DataType::LargeBinary => span(array.as_binary::<i64>().value_offsets(), rows).len(),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            items_size(lists.values(), span(lists.value_offsets(), rows))
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            items_size(lists.values(), span(lists.value_offsets(), rows))
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            items_size(maps.entries(), span(maps.value_offsets(), rows))
        }
        _ => 0,
    };
    variable + count * fixed_width(array.data_type())
}

/// The size of a range of list items, at least one byte each: encoding needs levels even for items
/// of the null type.
fn items_size(items: &dyn Array, range: Range<usize>) -> usize {
    memory_size_of(items, range.clone()).max(range.len())
}

fn span<O: ArrowNativeType>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}
