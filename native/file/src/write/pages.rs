//! Encodes the buffered arrays of a leaf column as pages: with `lancewright-encoding` where it
//! supports them, else with the Lance crates.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use lance_core::datatypes as lance;
use lance_file::version::ConcreteFileVersion;
use lancewright_encoding::{Options, can_skip_concat, encode_page};

use super::{
    container::{Page, encoding_of},
    format::Format,
    leaf_buffer::LeafSchema,
    upstream,
};
use crate::{Code, Error, Result, arrays::conform, statistics::PageStatistics};

/// The pages that one flush of a leaf buffer produced.
pub struct Encoded {
    /// Each page with its column index, relative to the first column of the leaf.
    pub pages: Vec<(usize, Page)>,
    /// The statistics of the leaf's last column, which holds its values.
    pub statistics: Option<PageStatistics>,
}

pub async fn encode(
    leaf_schema: Arc<LeafSchema>,
    buffered: Vec<ArrayRef>,
    first_row: u64,
    format: Format,
) -> Result<Encoded> {
    let mut arrays = conformed(buffered, &leaf_schema)?;
    let has_dictionary = has_dictionary(&leaf_schema.stored);
    let is_ours = format.version != ConcreteFileVersion::V2_0
        && !has_dictionary
        && !is_packed(&leaf_schema.stored);
    let options = is_ours.then(|| Options {
        compression: format.compression,
        large_chunks: format.version == ConcreteFileVersion::V2_2,
    });
    if options.is_none() || !can_skip_concat(&arrays) {
        arrays = vec![join(arrays)?];
    }
    if let Some(page) = options.and_then(|options| encode_page(&arrays, options)) {
        let statistics = PageStatistics::of(&arrays, page.distinct_rows.as_deref());
        let rows = arrays.iter().map(|array| array.len() as u64).sum();
        let page = Page::new(first_row, rows, encoding_of(&page.layout)?, page.buffers);
        return Ok(Encoded { pages: vec![(0, page)], statistics });
    }

    let statistics = PageStatistics::of(&arrays, None);
    let mut array = join(arrays)?;
    if has_dictionary {
        array = arrow_cast::cast(&array, &leaf_schema.stored.data_type()).map_err(|cause| {
            let name = &leaf_schema.stored.name;
            let message = format!(
                "The dictionary type of column {name:?} cannot hold these values: {cause}."
            );
            Error::new(Code::InvalidValue, message)
        })?;
    }
    Ok(Encoded {
        pages: upstream::encode(&leaf_schema.stored, array, first_row, format, options).await?,
        statistics,
    })
}

/// Converts arrays that were buffered under an earlier schema to the leaf's current type.
fn conformed(buffered: Vec<ArrayRef>, leaf_schema: &LeafSchema) -> Result<Vec<ArrayRef>> {
    let current = |array: ArrayRef| match array.data_type() == leaf_schema.column.data_type() {
        true => Ok(array),
        false => conform(&array, &leaf_schema.column).map(|conformed| conformed.array),
    };
    buffered.into_iter().map(current).collect()
}

fn join(arrays: Vec<ArrayRef>) -> Result<ArrayRef> {
    Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

fn has_dictionary(field: &lance::Field) -> bool {
    match field.children.is_empty() {
        true => matches!(field.data_type(), DataType::Dictionary(..)),
        false => field.children.iter().any(has_dictionary),
    }
}

fn is_packed(field: &lance::Field) -> bool {
    field.is_packed_struct() || field.children.iter().any(is_packed)
}
