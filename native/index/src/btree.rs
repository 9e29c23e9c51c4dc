//! Writes a BTREE segment: all values in order with their addresses, and the bounds of each page of
//! those. A page here is a fixed number of rows, and has nothing to do with a file's own pages.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_schema::{DataType, Field};
use arrow_select::take::take;
use futures::TryStreamExt;
use lancewright_file::{Compression, Result};

use crate::{SegmentFiles, sort::SortedRows};

pub async fn write(
    mut sorted: SortedRows,
    value_type: DataType,
    page_rows: usize,
    files: &mut SegmentFiles,
) -> Result<()> {
    let value = |name| Field::new(name, value_type.clone(), true);
    let count = |name| Field::new(name, DataType::UInt32, false);
    let fields = vec![value("values"), Field::new("ids", DataType::UInt64, false)];
    let mut data = files.create("page_data.lance", fields, Compression::Fast)?;
    let fields = vec![value("min"), value("max"), count("null_count"), count("page_idx")];
    let mut lookup = files.create("page_lookup.lance", fields, Compression::Fast)?;

    // Each page's first and last value. The last row so far ends the open page, if no more follow.
    let (mut firsts, mut lasts, mut last_row) = (Vec::new(), Vec::new(), None);
    let (mut rows, mut nulls) = (0, 0);
    while let Some(batch) = sorted.try_next().await? {
        let values = batch.column(0);
        let in_each_page = |position: usize| {
            let first = (position + page_rows - rows % page_rows) % page_rows;
            copy_of(values, (first..values.len()).step_by(page_rows))
        };
        firsts.push(in_each_page(0)?);
        lasts.push(in_each_page(page_rows - 1)?);
        last_row = Some(copy_of(values, std::iter::once(values.len() - 1))?);
        rows += values.len();
        nulls += values.null_count();
        data.write(batch.columns()).await?;
    }
    lasts.extend(last_row.filter(|_| rows % page_rows > 0));

    let pages = 0..rows.div_ceil(page_rows);
    if !pages.is_empty() {
        let nulls_in = |page: usize| nulls.saturating_sub(page * page_rows).min(page_rows) as u32;
        let null_counts = UInt32Array::from_iter_values(pages.clone().map(nulls_in));
        let numbers = UInt32Array::from_iter_values(pages.map(|page| page as u32));
        let columns = [join(&firsts)?, join(&lasts)?, Arc::new(null_counts), Arc::new(numbers)];
        lookup.write(&columns).await?;
    }
    let metadata =
        vec![("batch_size", page_rows.to_string()), ("range_partitioned", "false".into())];
    files.finish(vec![(data, Vec::new(), Vec::new()), (lookup, metadata, Vec::new())]).await
}

/// Copies some values, so that they do not keep the whole array in memory.
pub fn copy_of(values: &ArrayRef, rows: impl Iterator<Item = usize>) -> Result<ArrayRef> {
    Ok(take(values, &UInt32Array::from_iter_values(rows.map(|row| row as u32)), None)?)
}

fn join(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}
