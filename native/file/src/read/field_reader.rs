//! Reads one top-level field of a file that lancewright wrote, by joining the columns of its leaves.

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, StructArray};
use arrow_schema::DataType;
use arrow_select::interleave::interleave;
use futures::future::try_join_all;
use lance_core::datatypes::Field;
use lancewright_encoding::decode::Leaf;

use super::{
    Rows,
    checksummed::ChecksummedFile,
    column_reader::{ColumnReader, stored_bytes},
};
use crate::{Column, Result, arrays::ListParts, schema::is_stored_whole};

/// The usual stored size of a mini-block chunk.
const CHUNK_BYTES: u64 = 4 << 10;

/// The most rows that are decoded at once in order to pick some of them.
const MAX_SPAN_ROWS: usize = 16 << 10;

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

    pub async fn read(&self, file: &ChecksummedFile, rows: Rows<'_>) -> Result<ArrayRef> {
        let offsets = match rows {
            Rows::Range(range) => return Ok(self.read_spans(file, &[range]).await?.remove(0)),
            Rows::Scattered(offsets) => offsets,
        };
        let (mut spans, mut picks) =
            (Vec::<Range<usize>>::new(), Vec::with_capacity(offsets.len()));
        let gap = self.rows_per_chunk();
        for row in offsets.iter().map(|&row| row as usize) {
            match spans.last_mut() {
                Some(last) if row - last.end < gap && last.len() < MAX_SPAN_ROWS => {
                    last.end = row + 1
                }
                _ => spans.push(row..row + 1),
            }
            picks.push((spans.len() - 1, row - spans[spans.len() - 1].start));
        }
        let arrays = self.read_spans(file, &spans).await?;
        Ok(interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &picks)?)
    }

    async fn read_spans(
        &self,
        file: &ChecksummedFile,
        spans: &[Range<usize>],
    ) -> Result<Vec<ArrayRef>> {
        let leaves = try_join_all(self.leaves.iter().map(|leaf| leaf.read(file, spans))).await?;
        let mut leaves: Vec<_> = leaves.into_iter().map(Vec::into_iter).collect();
        let next_span = |_| {
            let leaves: Vec<_> = leaves.iter_mut().filter_map(Iterator::next).collect();
            assemble(&self.column, 0, &mut &leaves[..])
        };
        spans.iter().map(next_span).collect()
    }

    /// About the number of rows that are decoded to get one. Rows that are nearer to each other are
    /// decoded in one span.
    fn rows_per_chunk(&self) -> usize {
        let columns = self.leaves.iter().map(|leaf| &leaf.pages.info);
        let bytes = columns.map(|column| stored_bytes(column)).max().unwrap_or(0);
        let rows: u64 = self.leaves[0].pages.info.page_infos.iter().map(|page| page.num_rows).sum();
        ((CHUNK_BYTES * rows / bytes.max(1)) as usize).clamp(1, MAX_SPAN_ROWS / 8)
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
