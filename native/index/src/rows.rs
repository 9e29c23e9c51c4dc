//! The input of a build: values with their row addresses, in batches of up to a task's size.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, FixedSizeListArray, cast::AsArray, make_array};
use arrow_buffer::NullBuffer;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use lancewright_file::{
    Result,
    arrays::{Batch, item_of, memory_size, rows_within, struct_of, without_runs},
};

use crate::Limits;

/// Batches of two columns: the values to index, and their row addresses.
pub type Rows = BoxStream<'static, Result<Batch>>;

/// Makes the input of a build from a scan of one field with row addresses. The field may lie inside
/// structs that have no other child.
pub fn rows_of(scanned: BoxStream<'static, Result<Batch>>, limits: Limits) -> Rows {
    let leaves = scanned.map(|batch| {
        let batch = batch?;
        batch_of(vec![leaf_of(without_runs(batch.column(0))?)?, batch.column(1).clone()])
    });
    let start = (leaves.boxed().fuse(), None::<Batch>);
    futures::stream::try_unfold(start, move |(mut leaves, mut rest)| async move {
        // Only small batches are joined, because that copies them.
        let (mut parts, mut bytes) = (Vec::new(), 0);
        while bytes < limits.task_bytes / 2 {
            let next = if rest.is_some() { rest.take() } else { leaves.try_next().await? };
            let Some(batch) = next else { break };
            if !parts.is_empty() && memory_size(&batch) >= limits.task_bytes / 2 {
                rest = Some(batch);
                break;
            }
            let rows = rows_within(&batch, limits.task_bytes).max(1).min(batch.len());
            parts.push(batch.slice(0, rows));
            rest = (rows < batch.len()).then(|| batch.slice(rows, batch.len() - rows));
            bytes += memory_size(&batch);
        }
        let batch = (!parts.is_empty()).then(|| joined(&parts)).transpose()?;
        Ok(batch.map(|batch| (batch, (leaves, rest))))
    })
    .boxed()
}

/// A batch of columns that are known by their positions.
pub fn batch_of(columns: Vec<ArrayRef>) -> Result<Batch> {
    let rows = columns[0].len();
    let named = columns.into_iter().enumerate().map(|(index, array)| (index.to_string(), array));
    struct_of(named.collect(), None, rows)
}

/// Lists of `size` items each.
pub fn lists_of(items: ArrayRef, size: usize) -> Result<ArrayRef> {
    Ok(Arc::new(FixedSizeListArray::try_new(item_of(&items), size as i32, items, None)?))
}

pub fn joined(batches: &[Batch]) -> Result<Batch> {
    let arrays: Vec<_> = batches.iter().map(|batch| batch as &dyn Array).collect();
    Ok(arrow_select::concat::concat(&arrays)?.as_struct().clone())
}

/// The innermost field of nested structs, with a null wherever one of those is null.
fn leaf_of(array: ArrayRef) -> Result<ArrayRef> {
    let Some(parent) = array.as_struct_opt() else { return Ok(array) };
    let child = parent.column(0);
    if parent.null_count() == 0 {
        return leaf_of(child.clone());
    }
    let nulls = NullBuffer::union(parent.nulls(), child.nulls());
    leaf_of(make_array(child.to_data().into_builder().nulls(nulls).build()?))
}
