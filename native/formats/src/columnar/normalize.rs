//! Converts dictionary, view and run-end arrays to plain layouts, in slices of bounded size.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, FixedSizeListArray, StructArray, cast::AsArray};
use arrow_cast::CastOptions;
use arrow_schema::DataType;
use lancewright_file::{
    Error, Result,
    arrays::{ListParts, fixed_width, item_of, memory_size, struct_of},
};

use crate::types::{Kind, Type};

/// Splits `rows` into consecutive slices that each take about `bytes` at most after conversion.
pub fn split(rows: StructArray, bytes: usize) -> impl Iterator<Item = StructArray> {
    let mut pending = vec![rows];
    std::iter::from_fn(move || {
        loop {
            let rows = pending.pop()?;
            let parts = (plain_size(&rows) / bytes).min(rows.len());
            if parts <= 1 {
                return Some(rows);
            }
            let step = rows.len().div_ceil(parts.min(1024));
            let starts = (0..rows.len()).step_by(step).rev();
            pending.extend(starts.map(|start| rows.slice(start, step.min(rows.len() - start))));
        }
    })
}

/// Converts `array` to the plain Arrow layout of `ty`, with all nested fields nullable.
pub fn convert(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    let cast = |to: &DataType| {
        arrow_cast::cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
    };
    let lists = |convert_items: &dyn Fn(&ArrayRef) -> Result<ArrayRef>| {
        let lists = ListParts::of(array).ok_or_else(|| Error::internal("a list is no list"))?;
        Result::<_>::Ok(ListParts { items: convert_items(&lists.items)?, ..lists })
    };
    let into_list = |lists: ListParts| {
        let data_type = DataType::List(item_of(&lists.items));
        lists.into_array(&data_type, array.nulls().cloned())
    };
    match (array.data_type(), &ty.kind) {
        (DataType::Dictionary(..), _) => {
            let dictionary = array.as_any_dictionary();
            convert(&arrow_select::take::take(dictionary.values(), dictionary.keys(), None)?, ty)
        }
        (DataType::RunEndEncoded(_, values), _) => convert(&cast(values.data_type())?, ty),
        (DataType::ListView(item) | DataType::LargeListView(item), _) => {
            convert(&cast(&DataType::List(item.clone()))?, ty)
        }
        (_, Kind::Struct { fields }) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            let columns = columns
                .map(|(field, column)| Ok((field.name.clone(), convert(column, &field.ty)?)));
            Ok(Arc::new(struct_of(
                columns.collect::<Result<_>>()?,
                array.nulls().cloned(),
                array.len(),
            )?))
        }
        (_, Kind::Vector { size, item }) => {
            let items = convert(array.as_fixed_size_list().values(), item)?;
            Ok(Arc::new(FixedSizeListArray::try_new(
                item_of(&items),
                *size,
                items,
                array.nulls().cloned(),
            )?))
        }
        (_, Kind::List { item }) => into_list(lists(&|items| convert(items, item))?),
        (_, Kind::Map { key, value }) => into_list(lists(&|entries| {
            let pair =
                [("key", key), ("value", value)].into_iter().zip(entries.as_struct().columns());
            let pair = pair.map(|((name, ty), column)| Ok((name.to_owned(), convert(column, ty)?)));
            Ok(Arc::new(struct_of(pair.collect::<Result<_>>()?, None, entries.len())?))
        })?),
        _ => Ok(cast(&ty.to_arrow())?),
    }
}

fn plain_size(array: &dyn Array) -> usize {
    let viewed = |views: &[u128]| views.iter().map(|&view| view as u32 as usize + 4).sum();
    let spread = |values: &dyn Array| {
        plain_size(values).div_ceil(values.len().max(1)).saturating_mul(array.len())
    };
    match array.data_type() {
        DataType::Utf8View => viewed(array.as_string_view().views()),
        DataType::BinaryView => viewed(array.as_binary_view().views()),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|column| plain_size(column)).sum()
        }
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            match dictionary.values().as_string_opt::<i32>().filter(|values| !values.is_empty()) {
                Some(values) => dictionary
                    .normalized_keys()
                    .into_iter()
                    .map(|key| values.value_length(key) as usize + 4)
                    .sum(),
                None => spread(dictionary.values()),
            }
        }
        DataType::RunEndEncoded(..) | DataType::ListView(_) | DataType::LargeListView(_) => {
            let data = array.to_data();
            data.child_data()
                .last()
                .map_or(0, |values| spread(&arrow_array::make_array(values.clone())))
        }
        DataType::List(_)
        | DataType::LargeList(_)
        | DataType::FixedSizeList(..)
        | DataType::Map(..) => {
            ListParts::of(array).map_or(0, |lists| plain_size(&lists.items)) + array.len() * 4
        }
        other => memory_size(array).max(array.len() * fixed_width(other).max(1)),
    }
}
