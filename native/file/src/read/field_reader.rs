//! Reads one top-level field of a file that lancewright wrote, by joining the columns of its leaves.

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::DataType;
use futures::future::try_join_all;
use lance_core::datatypes::Field;
use lancewright_encoding::decode::Leaf;

use super::{checksummed::ChecksummedFile, column_reader::ColumnReader};
use crate::{Column, Result, arrays::ListParts, schema::is_stored_whole};

/// Makes the reader for a leaf field. The second argument says which of the layers around the leaf
/// are lists, from the leaf outwards.
type OpenLeaf<'a> = &'a dyn Fn(&Field, &[bool]) -> Option<ColumnReader>;

pub struct FieldReader {
    pub column: Column,
    /// The field's leaves, depth first.
    pub leaves: Vec<ColumnReader>,
}

impl FieldReader {
    /// Returns `None` if the Lance crates should decode the field, as they must for any leaf that
    /// `open_leaf` refuses.
    pub fn new(field: &Field, open_leaf: OpenLeaf) -> Option<Self> {
        let mut leaves = Vec::new();
        open_leaves(field, &[], open_leaf, &mut leaves)?;
        Some(Self { column: Column::of(field), leaves })
    }

    pub async fn read(&self, file: &ChecksummedFile, rows: Range<usize>) -> Result<ArrayRef> {
        let leaves = try_join_all(self.leaves.iter().map(|leaf| leaf.read(file, rows.clone())));
        assemble(&self.column, 0, &mut &leaves.await?[..])
    }
}

fn open_leaves(
    field: &Field,
    lists: &[bool],
    open_leaf: OpenLeaf,
    leaves: &mut Vec<ColumnReader>,
) -> Option<()> {
    if is_stored_whole(field) {
        leaves.push(field.children.is_empty().then(|| open_leaf(field, lists))??);
        return Some(());
    }
    let is_list = match field.data_type() {
        DataType::Struct(_) => false,
        DataType::List(_) | DataType::LargeList(_) => true,
        // A map needs both its keys and its values.
        DataType::Map(..) if field.children[0].children.len() == 2 => true,
        _ => return None,
    };
    let lists = [&[is_list], lists].concat();
    field.children.iter().try_for_each(|child| open_leaves(child, &lists, open_leaf, leaves))
}

/// Builds the array of `column`, which lies `depth` layers deep, from the first of `leaves`. Those
/// that it used are taken off.
fn assemble(column: &Column, depth: usize, leaves: &mut &[Leaf]) -> Result<ArrayRef> {
    let first = &leaves[0];
    let Some(layer) = first.layers.get(depth) else {
        *leaves = &leaves[1..];
        return Ok(first.values.clone());
    };
    let children = column.children.iter().map(|child| assemble(child, depth + 1, leaves));
    let (mut children, nulls) = (children.collect::<Result<Vec<_>>>()?, layer.nulls.clone());
    match (column.data_type(), layer.offsets.clone()) {
        (data_type, Some(offsets)) => {
            ListParts { offsets, items: children.remove(0) }.into_array(data_type, nulls)
        }
        _ => {
            let fields = column.children.iter().map(|child| child.field.clone()).collect();
            Ok(Arc::new(StructArray::try_new(fields, children, nulls)?))
        }
    }
}
