//! Cuts decoded rows into slices that stay small when their dictionaries, views and runs are spelt
//! out, and refuses a row that would not.

use std::{collections::HashMap, ops::Range};

use arrow_array::{
    Array, GenericListViewArray, OffsetSizeTrait, RunArray, StructArray,
    cast::AsArray,
    types::{Int16Type, Int32Type, Int64Type, RunEndIndexType},
};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;
use lancewright_file::{
    Error, Result,
    arrays::{fixed_width, memory_size},
};

use crate::errors::limit_exceeded;

pub const MAX_ROW_BYTES: usize = 500_000_000;

/// What a value of the type `null` costs the writer, though it takes no bytes in Arrow.
const NULL_BYTES: usize = 8;

/// Splits `rows` into consecutive slices that each take about `bytes` at most after conversion.
pub fn split(rows: StructArray, bytes: usize) -> impl Iterator<Item = Result<StructArray>> {
    let mut pending = vec![rows];
    std::iter::from_fn(move || {
        loop {
            let rows = pending.pop()?;
            let size = plain_size(&rows);
            let parts = (size / bytes).min(rows.len());
            if parts <= 1 {
                return Some(if size > MAX_ROW_BYTES { Err(row_too_large()) } else { Ok(rows) });
            }
            let step = rows.len().div_ceil(parts.min(1024));
            let starts = (0..rows.len()).step_by(step).rev();
            pending.extend(starts.map(|start| rows.slice(start, step.min(rows.len() - start))));
        }
    })
}

pub fn row_too_large() -> Error {
    let limit = MAX_ROW_BYTES / 1_000_000;
    limit_exceeded(format!("a row unpacks to more than the limit of {limit} MB."))
}

fn plain_size(array: &dyn Array) -> usize {
    let viewed = |views: &[u128]| total(views.iter().map(|&view| view as u32 as usize + 4));
    let with_offsets = |items: usize| items.saturating_add(array.len().saturating_mul(4));
    match array.data_type() {
        _ if array.is_empty() => 0,
        DataType::Null => array.len().saturating_mul(NULL_BYTES),
        DataType::Utf8View => viewed(array.as_string_view().views()),
        DataType::BinaryView => viewed(array.as_binary_view().views()),
        DataType::Struct(_) => {
            let columns = array.as_struct().columns().iter();
            total(columns.map(|column| plain_size(column))).max(array.len())
        }
        DataType::Dictionary(..) => dictionary_size(array),
        DataType::RunEndEncoded(ends, _) => match ends.data_type() {
            DataType::Int16 => runs_size(array.as_run::<Int16Type>()),
            DataType::Int32 => runs_size(array.as_run::<Int32Type>()),
            _ => runs_size(array.as_run::<Int64Type>()),
        },
        DataType::ListView(_) => with_offsets(list_views_size(array.as_list_view::<i32>())),
        DataType::LargeListView(_) => with_offsets(list_views_size(array.as_list_view::<i64>())),
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            with_offsets(size_of_part(lists.values(), span(lists.value_offsets())))
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            with_offsets(size_of_part(lists.values(), span(lists.value_offsets())))
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            with_offsets(size_of_part(maps.entries(), span(maps.value_offsets())))
        }
        DataType::FixedSizeList(..) => {
            with_offsets(plain_size(array.as_fixed_size_list().values()))
        }
        other => memory_size(array).max(array.len().saturating_mul(fixed_width(other).max(1))),
    }
}

fn dictionary_size(array: &dyn Array) -> usize {
    let dictionary = array.as_any_dictionary();
    let values = dictionary.values();
    if values.is_empty() || values.data_type().is_primitive() {
        return array.len().saturating_mul(fixed_width(values.data_type()).max(1));
    }
    let keys = dictionary.normalized_keys().into_iter();
    if let Some(strings) = values.as_string_opt::<i32>() {
        return total(keys.map(|key| strings.value_length(key) as usize + 4));
    }
    let mut sizes = HashMap::<_, _, foldhash::fast::RandomState>::default();
    total(keys.map(|key| *sizes.entry(key).or_insert_with(|| size_of_part(values, key..key + 1))))
}

fn runs_size<Ends: RunEndIndexType>(runs: &RunArray<Ends>) -> usize {
    let (ends, mut row) = (runs.run_ends(), runs.run_ends().offset());
    total((runs.get_start_physical_index()..=runs.get_end_physical_index()).map(|run| {
        let end = ends.values()[run].as_usize().min(ends.offset() + ends.len());
        let length = end - std::mem::replace(&mut row, end);
        size_of_part(runs.values(), run..run + 1).saturating_mul(length)
    }))
}

fn list_views_size<Offset: OffsetSizeTrait>(lists: &GenericListViewArray<Offset>) -> usize {
    total((0..lists.len()).map(|row| plain_size(&lists.value(row))))
}

fn size_of_part(array: &dyn Array, part: Range<usize>) -> usize {
    plain_size(&array.slice(part.start, part.len()))
}

fn span(offsets: &[impl ArrowNativeType]) -> Range<usize> {
    offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize()
}

fn total(sizes: impl Iterator<Item = usize>) -> usize {
    sizes.fold(0, usize::saturating_add)
}
