//! Converts dictionary, view and run-end arrays to plain layouts.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, FixedSizeListArray, StructArray, cast::AsArray, make_array};
use arrow_cast::CastOptions;
use arrow_data::ArrayData;
use arrow_schema::DataType;
use lancewright_file::{
    Error, Result,
    arrays::{ListParts, item_of, struct_of},
};

use crate::types::{Kind, Type};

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

/// Replaces each array without children in `rows`, in the order of the schema. `change` also gets the
/// number of the array's column, and must keep its type.
pub fn map_leaves(
    rows: StructArray,
    change: &mut dyn FnMut(usize, ArrayRef) -> Result<ArrayRef>,
) -> Result<StructArray> {
    fn inside(
        data: ArrayData,
        change: &mut dyn FnMut(ArrayRef) -> Result<ArrayRef>,
    ) -> Result<ArrayData> {
        if data.child_data().is_empty() {
            return Ok(change(make_array(data))?.to_data());
        }
        let children = data.child_data().iter().map(|child| inside(child.clone(), change));
        let children = children.collect::<Result<_>>()?;
        Ok(data.into_builder().child_data(children).build()?)
    }
    let columns = rows.columns().iter().enumerate().map(|(index, column)| {
        let data = inside(column.to_data(), &mut |leaf| change(index, leaf))?;
        Ok((String::new(), make_array(data)))
    });
    struct_of(columns.collect::<Result<_>>()?, None, rows.len())
}
