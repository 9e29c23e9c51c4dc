//! Builds the files of one segment of a Lance index from a column and its row addresses. It has no
//! N-API and no manifests, and it does not search.
//!
//! Every kind takes the same three steps. The rows are turned into sorted runs in parallel, the runs
//! are merged within a memory limit, and the merged rows are encoded and written.

mod bitmap;
mod btree;
mod limits;
mod rows;
mod segment_files;
mod sort;
mod spool;
pub mod text;
pub mod vector;

use std::sync::Arc;

use arrow_schema::DataType;
use lancewright_file::Result;

pub use crate::{
    limits::Limits,
    rows::{Rows, rows_of},
    segment_files::{SegmentFile, SegmentFiles},
};

/// The kind of an index, with all that its segments must have in common.
pub enum Recipe {
    BTree { page_rows: usize, value_type: DataType },
    Bitmap { value_type: DataType },
    FullText(text::Params),
    Vector(Arc<vector::Model>),
}

/// Writes a segment that holds `rows`, and lists its files.
pub async fn build_segment(
    recipe: Recipe,
    rows: Rows,
    mut files: SegmentFiles,
    limits: Limits,
) -> Result<Vec<SegmentFile>> {
    match recipe {
        Recipe::BTree { page_rows, value_type } => {
            let sorted = sort::sort_rows(rows, limits).await?;
            btree::write(sorted, value_type, page_rows, &mut files).await?
        }
        Recipe::Bitmap { value_type } => {
            bitmap::write(sort::sort_rows(rows, limits).await?, value_type, &mut files).await?
        }
        Recipe::FullText(params) => text::write(rows, params, &mut files, limits).await?,
        Recipe::Vector(model) => vector::write(rows, model, &mut files, limits).await?,
    }
    Ok(files.into_finished())
}
