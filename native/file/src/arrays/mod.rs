//! Operations on Arrow arrays that writing and scanning share.

mod cast;
mod conform;
mod lists;
mod memory_size;
mod runs;
mod splice;

use std::sync::Arc;

use arrow_array::{Array, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{Field, FieldRef, Fields};

pub use conform::{Conformed, Fault, Problem, Step, conform};
pub use lancewright_encoding::utf8::strings;
pub use lists::ListParts;
pub use memory_size::{fixed_width, memory_size, rows_within};
pub use runs::{Runs, without_runs};
pub use splice::{blanks, splice};

use crate::Result;

/// A record batch, held as a struct array of the top-level columns. The struct itself has no nulls.
pub type Batch = StructArray;

/// The nullable field of a list or vector that holds `items`.
pub fn item_of(items: &dyn Array) -> FieldRef {
    Arc::new(Field::new_list_field(items.data_type().clone(), true))
}

/// Builds a struct array of `rows` rows, with all its fields nullable.
pub fn struct_of(
    columns: Vec<(String, arrow_array::ArrayRef)>,
    nulls: Option<NullBuffer>,
    rows: usize,
) -> Result<StructArray> {
    let (fields, arrays): (Vec<_>, Vec<_>) = columns
        .into_iter()
        .map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array))
        .unzip();
    Ok(StructArray::try_new_with_length(Fields::from(fields), arrays, nulls, rows)?)
}

/// An array of blobs, which have either `data` or a reference in `uris`. It has the length and the
/// nulls of `like`.
pub(crate) fn blob_array(
    data: Option<arrow_array::ArrayRef>,
    uris: Option<arrow_array::ArrayRef>,
    like: &dyn arrow_array::Array,
) -> Result<arrow_array::ArrayRef> {
    use arrow_schema::DataType::{LargeBinary, Utf8};
    let nulls_of = |data_type| arrow_array::new_null_array(&data_type, like.len());
    let columns = vec![
        ("data".into(), data.unwrap_or_else(|| nulls_of(LargeBinary))),
        ("uri".into(), uris.unwrap_or_else(|| nulls_of(Utf8))),
    ];
    Ok(std::sync::Arc::new(struct_of(columns, like.nulls().cloned(), like.len())?))
}

/// `batch` with `column` as its last, in place of any of that name.
pub fn with_column(batch: &Batch, name: &str, column: arrow_array::ArrayRef) -> Result<Batch> {
    let others = named_columns(batch).filter(|(own, _)| own != name);
    struct_of(others.chain([(name.to_owned(), column)]).collect(), None, batch.len())
}

pub fn named_columns(batch: &Batch) -> impl Iterator<Item = (String, arrow_array::ArrayRef)> {
    let names = batch.fields().iter().map(|field| field.name().clone());
    names.zip(batch.columns().iter().cloned())
}

/// The columns of batches that have as many rows, and no name in common.
pub fn side_by_side(parts: &[Batch]) -> Result<Batch> {
    struct_of(parts.iter().flat_map(named_columns).collect(), None, parts[0].len())
}
