//! Converts arrays to a column's types and nesting, and checks its nullability.
//!
//! No value changes silently: each value that the column cannot hold is reported as a [`Fault`],
//! with its row and path.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{
    Array, ArrayRef, FixedSizeListArray, StructArray, UInt32Array, cast::AsArray, new_null_array,
};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};
use serde::Serialize;

use super::{ListParts, Runs, cast};
use crate::{Code, Column, Error, Result};

pub struct Conformed {
    /// The converted array. A row with a fault holds an arbitrary value.
    pub array: ArrayRef,
    /// The faults in row order, at most one for each row.
    pub faults: Vec<Fault>,
}

#[derive(Debug, Serialize)]
pub struct Fault {
    pub row: usize,
    pub path: Vec<Step>,
    pub problem: Problem,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Step {
    Name(String),
    Index(usize),
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Problem {
    Null,
    /// The column's type cannot hold the value exactly.
    Unfit,
    /// The row does not meet a condition of its write.
    Refused,
}

/// Converts `array` to the type of `column`. Struct fields are matched by name: missing ones become
/// null, and extra ones are dropped. Run-end encoded arrays stay so, with their values converted.
pub fn conform(array: &ArrayRef, column: &Column) -> Result<Conformed> {
    conform_within(array, column, None)
}

/// Conforms a nested array. `parents` is valid for the rows in which no enclosing value is null,
/// and only those rows can have faults.
fn conform_within(
    array: &ArrayRef,
    column: &Column,
    parents: Option<&NullBuffer>,
) -> Result<Conformed> {
    if let Some(runs) = Runs::of(array) {
        return conform_runs(runs, column, parents);
    }
    let plain;
    let array = match array.as_any_dictionary_opt() {
        None => array,
        Some(dictionary) => {
            plain = arrow_select::take::take(dictionary.values(), dictionary.keys(), None)?;
            &plain
        }
    };
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let visible = NullBuffer::union(parents, nulls.as_ref());
    let visible = visible.as_ref();

    let mut result = match (array.data_type(), column.data_type()) {
        (DataType::Null, target) => {
            Conformed { array: new_null_array(target, array.len()), faults: Vec::new() }
        }
        (DataType::Struct(_), DataType::Struct(_)) => {
            conform_struct(array.as_struct(), column, visible)?
        }
        (_, DataType::FixedSizeList(_, size)) => {
            conform_vectors(array, column, *size as usize, visible)?
        }
        (_, DataType::List(_) | DataType::LargeList(_) | DataType::Map(..)) => {
            conform_lists(array, column, visible)?
        }
        _ => {
            let (array, unfit) =
                cast::cast(array, column).ok_or_else(|| mismatch(array, column))??;
            let unfit = unfit.into_iter().filter(|&row| visible.is_none_or(|v| v.is_valid(row)));
            Conformed { array, faults: unfit.map(|row| Fault::at(row, Problem::Unfit)).collect() }
        }
    };

    let hidden = parents.map_or(0, NullBuffer::null_count);
    if let Some(visible) = visible.filter(|v| column.required && v.null_count() > hidden) {
        let is_fault =
            |&row: &usize| visible.is_null(row) && parents.is_none_or(|p| p.is_valid(row));
        result
            .faults
            .extend((0..array.len()).filter(is_fault).map(|row| Fault::at(row, Problem::Null)));
    }
    result.faults.sort_by_key(|fault| fault.row);
    result.faults.dedup_by_key(|fault| fault.row);
    Ok(result)
}

/// Conforms a mostly null column. It must be null wherever an enclosing value is.
fn conform_runs(runs: Runs, column: &Column, parents: Option<&NullBuffer>) -> Result<Conformed> {
    if column.required {
        return conform_within(&runs.spelt_out()?, column, parents);
    }
    let Conformed { array: values, mut faults } = conform_within(&runs.values, column, None)?;
    faults.iter_mut().for_each(|fault| fault.row = runs.start_of(fault.row));
    Ok(Conformed { array: Runs { values, ..runs }.into_array()?, faults })
}

fn conform_struct(
    array: &StructArray,
    column: &Column,
    visible: Option<&NullBuffer>,
) -> Result<Conformed> {
    let names = array.fields().iter().map(|field| field.name().as_str());
    let by_name: HashMap<_, _> = names.zip(array.columns()).collect();
    let absent = new_null_array(&DataType::Null, array.len());
    let (mut arrays, mut faults) = (Vec::with_capacity(column.children.len()), Vec::new());
    for child in &column.children {
        let name = child.field.name();
        let source = by_name.get(name.as_str()).copied().unwrap_or(&absent);
        let conformed = conform_within(source, child, visible)?;
        arrays.push(conformed.array);
        faults.extend(
            conformed
                .faults
                .into_iter()
                .map(|f| (f.row, f))
                .map(|(row, fault)| fault.inside(row, Step::Name(name.clone()))),
        );
    }
    let fields =
        column.children.iter().zip(&arrays).map(|(Column { field, .. }, array)| {
            match field.data_type() == array.data_type() {
                true => field.clone(),
                false => Arc::new(Field::new(field.name(), array.data_type().clone(), true)),
            }
        });
    let fields = fields.collect();
    // The struct is made null wherever an enclosing value is. Otherwise decoders would find nulls
    // in its non-nullable fields, and refuse the page.
    let array = StructArray::try_new_with_length(fields, arrays, visible.cloned(), array.len())?;
    Ok(Conformed { array: Arc::new(array), faults })
}

fn conform_lists(
    array: &ArrayRef,
    column: &Column,
    visible: Option<&NullBuffer>,
) -> Result<Conformed> {
    let lists = ListParts::of(array).ok_or_else(|| mismatch(array, column))?;
    let mut lists = lists.without_hidden(visible)?;
    let item = &column.children[0];
    if let (DataType::Map(..), Some(entries)) = (column.data_type(), lists.items.as_struct_opt()) {
        // Writers name a map's key and value fields differently, so those are matched by position.
        let names = item.children.iter().map(|child| child.field.name().clone());
        let columns = names.zip(entries.columns().iter().cloned()).collect();
        lists.items = Arc::new(super::struct_of(columns, None, entries.len())?);
    }
    let items = conform_within(&lists.items, item, None)?;
    let locate = |fault: Fault| {
        let (row, index) = lists.locate(fault.row);
        fault.inside(row, Step::Index(index))
    };
    let faults = items.faults.into_iter().map(locate).collect();
    lists.items = items.array;
    Ok(Conformed { array: lists.into_array(column.data_type(), array.nulls().cloned())?, faults })
}

fn conform_vectors(
    array: &ArrayRef,
    column: &Column,
    size: usize,
    visible: Option<&NullBuffer>,
) -> Result<Conformed> {
    let ListParts { offsets, mut items } =
        ListParts::of(array).ok_or_else(|| mismatch(array, column))?;
    let mut faults = Vec::new();
    if offsets.lengths().any(|length| length != size) {
        let mut indices = Vec::with_capacity(array.len() * size);
        for (row, length) in offsets.lengths().enumerate() {
            if length != size && visible.is_none_or(|visible| visible.is_valid(row)) {
                faults.push(Fault::at(row, Problem::Unfit));
            }
            let start = offsets[row] as u32;
            indices.extend((0..size as u32).map(|index| (length == size).then_some(start + index)));
        }
        items = arrow_select::take::take(&items, &UInt32Array::from(indices), None)?;
    }

    let item = &column.children[0];
    if items.data_type() != item.data_type() || item.required || !item.children.is_empty() {
        let visible = visible.map(|visible| visible.expand(size));
        let conformed = conform_within(&items, item, visible.as_ref())?;
        items = conformed.array;
        faults.extend(
            conformed.faults.into_iter().map(|f| (f.row, f)).map(|(position, fault)| {
                fault.inside(position / size, Step::Index(position % size))
            }),
        );
    }
    let nulls = array.nulls().cloned();
    let array = FixedSizeListArray::try_new(item.field.clone(), size as i32, items, nulls)?;
    Ok(Conformed { array: Arc::new(array), faults })
}

fn mismatch(array: &ArrayRef, column: &Column) -> Error {
    let (name, from, to) = (column.field.name(), array.data_type(), column.data_type());
    let message = format!("Column {name:?} is {to}, and {from} cannot be converted to that.");
    Error::new(Code::SchemaMismatch, message)
}

impl Fault {
    fn at(row: usize, problem: Problem) -> Self {
        Self { row, path: Vec::new(), problem }
    }

    /// Turns a fault of a child array into one of its parent, in the parent's `row`. `step` leads
    /// from the parent to the child.
    fn inside(mut self, row: usize, step: Step) -> Self {
        self.row = row;
        self.path.insert(0, step);
        self
    }
}
