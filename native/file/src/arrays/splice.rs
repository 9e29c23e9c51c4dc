//! Makes the rows of a file that replaces a column. It needs one for each physical row of its
//! fragment, while new values exist for only some.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, StringArray, cast::AsArray, make_array, new_null_array,
};
use arrow_schema::DataType;
use arrow_select::interleave::interleave;

use super::{Batch, conform, struct_of};
use crate::{Column, Result};

/// `base` with the rows of `values`, which has the same types, at these positions.
pub fn splice(base: &Batch, values: &Batch, positions: &[u32]) -> Result<Batch> {
    if positions.len() == base.len() {
        return Ok(values.clone());
    }
    let mut picks: Vec<_> = (0..base.len()).map(|row| (0, row)).collect();
    for (row, &position) in positions.iter().enumerate() {
        picks[position as usize] = (1, row);
    }
    Ok(interleave(&[base, values], &picks)?.as_struct().clone())
}

/// Values for the slots of deleted rows: null where `column` allows it, and else zero or empty. A
/// struct is never null, because file version 2.0 cannot store that.
pub fn blanks(column: &Column, rows: usize) -> Result<ArrayRef> {
    match column.data_type() {
        data_type if !column.required && !matches!(data_type, DataType::Struct(_)) => {
            Ok(new_null_array(data_type, rows))
        }
        _ if column.json => {
            let texts: ArrayRef = Arc::new(StringArray::new_repeated("null", rows));
            Ok(conform(&texts, column)?.array)
        }
        DataType::Struct(_) => {
            let fields = column.children.iter();
            let fields = fields.map(|child| Ok((child.field.name().clone(), blanks(child, rows)?)));
            Ok(Arc::new(struct_of(fields.collect::<Result<_>>()?, None, rows)?))
        }
        DataType::FixedSizeList(field, size) => {
            let item = Column { required: true, ..column.children[0].clone() };
            let items = blanks(&item, rows * *size as usize)?;
            Ok(Arc::new(FixedSizeListArray::try_new(field.clone(), *size, items, None)?))
        }
        data_type => {
            let zeros = new_null_array(data_type, rows).into_data();
            Ok(make_array(zeros.into_builder().nulls(None).build()?))
        }
    }
}
