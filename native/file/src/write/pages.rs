//! Encodes the buffered arrays of a leaf column as pages: with `lancewright-encoding` where it
//! supports them, else with the Lance crates.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray, types::Int32Type};
use lancewright_encoding::{can_skip_concat, encode_page, encode_runs};

use super::{
    container::{Page, encoding_of},
    format::Format,
    leaf_buffer::{LeafSchema, has_dictionary},
    upstream,
};
use crate::{
    Code, Error, Result,
    arrays::{Problem, Runs, conform, without_runs},
    statistics::PageStatistics,
};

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
    let options = leaf_schema.options;
    if let Some(options) = options.filter(|_| leaf_schema.takes_runs)
        && let Some(runs) = Runs::concat(&arrays)?
        && let Some(page) = encode_runs(&runs.ends, &runs.values, options)
    {
        let page =
            Page::new(first_row, runs.rows() as u64, encoding_of(&page.layout)?, page.buffers);
        return Ok(Encoded { pages: vec![(0, page)], statistics: PageStatistics::of_runs(&runs) });
    }
    arrays = arrays.iter().map(without_runs).collect::<Result<_>>()?;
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
    if has_dictionary(&leaf_schema.stored) {
        array = arrow_cast::cast(&array, &leaf_schema.stored.data_type()).map_err(|cause| {
            let name = &leaf_schema.stored.name;
            let message = format!(
                "The dictionary type of column {name:?} cannot hold these values: {cause}."
            );
            let remedy = crate::phrase![
                "give it the type of its values with ",
                crate::Term::method("alterColumn")
            ];
            Error::new(Code::InvalidValue, message).with_remedy(remedy)
        })?;
    }
    Ok(Encoded {
        pages: upstream::encode(&leaf_schema.stored, array, first_row, format, options).await?,
        statistics,
    })
}

/// Converts arrays to the leaf's type. Those that lack it were buffered under an earlier schema.
fn conformed(buffered: Vec<ArrayRef>, leaf_schema: &LeafSchema) -> Result<Vec<ArrayRef>> {
    let current = |array: ArrayRef| {
        let values = array.as_run_opt::<Int32Type>().map_or(&array, |runs| runs.values());
        if values.data_type() == leaf_schema.column.data_type() {
            return Ok(array);
        }
        let conformed = conform(&array, &leaf_schema.column)?;
        match conformed.faults.iter().find(|fault| matches!(fault.problem, Problem::Unfit)) {
            Some(fault) => Err(Error::internal(format!("a buffered value is unfit: {fault:?}"))),
            None => Ok(conformed.array),
        }
    };
    buffered.into_iter().map(current).collect()
}

fn join(arrays: Vec<ArrayRef>) -> Result<ArrayRef> {
    Ok(arrow_select::concat::concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}
