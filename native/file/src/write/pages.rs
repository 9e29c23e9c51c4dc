//! Encodes the buffered arrays of a leaf column as pages: with `lancewright-encoding` where it
//! supports them, else with the Lance crates.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use lance_core::datatypes as lance;
use lance_file::version::ConcreteFileVersion;
use lancewright_encoding::{Compression, Options, can_stay_apart, encode_page};

use super::{
    container::{Page, encoding_of},
    strand::Shape,
    upstream,
};
use crate::{
    Code, Column, Error, Result, Schema, arrays::conform, ranges::PageRange, upstream::unexpected,
};

#[derive(Clone, Copy)]
pub struct Format {
    pub version: ConcreteFileVersion,
    pub compression: Compression,
}

impl Format {
    /// The column that batches must be conformed to before they are pushed, for this file version.
    pub fn requirements(self, schema: &Schema) -> Column {
        // 2.0 has no way to store a null struct.
        let no_null_structs = self.version == ConcreteFileVersion::V2_0;
        schema.root.map(&|column| {
            column.required |= no_null_structs && matches!(column.data_type(), DataType::Struct(_));
        })
    }

    pub fn new(version: &str, compression: Compression) -> Result<Self> {
        Ok(Self {
            version: ConcreteFileVersion::from_manifest_string(version).map_err(unexpected)?,
            compression,
        })
    }
}

/// The pages that one flush of a leaf buffer produced.
pub struct Encoded {
    /// Each page with its column index, relative to the first column of the leaf.
    pub pages: Vec<(usize, Page)>,
    /// The statistics of the leaf's last column, which holds its values.
    pub range: Option<PageRange>,
}

pub async fn encode(
    shape: Arc<Shape>,
    gathered: Vec<ArrayRef>,
    first_row: u64,
    format: Format,
) -> Result<Encoded> {
    let mut arrays = conformed(gathered, &shape)?;
    let has_dictionary = has_dictionary(&shape.stored);
    let is_ours =
        format.version != ConcreteFileVersion::V2_0 && !has_dictionary && !is_packed(&shape.stored);
    let options = is_ours.then(|| Options {
        compression: format.compression,
        large_chunks: format.version == ConcreteFileVersion::V2_2,
    });
    if options.is_none() || !can_stay_apart(&arrays) {
        arrays = vec![join(arrays)?];
    }
    if let Some(page) = options.and_then(|options| encode_page(&arrays, options)) {
        let range = PageRange::of(&arrays, page.distinct_rows.as_deref());
        let rows = arrays.iter().map(|array| array.len() as u64).sum();
        let page = Page::new(first_row, rows, encoding_of(&page.layout)?, page.buffers);
        return Ok(Encoded { pages: vec![(0, page)], range });
    }

    let range = PageRange::of(&arrays, None);
    let mut array = join(arrays)?;
    if has_dictionary {
        array = arrow_cast::cast(&array, &shape.stored.data_type()).map_err(|cause| {
            let name = &shape.stored.name;
            let message = format!(
                "The dictionary type of column {name:?} cannot hold these values: {cause}."
            );
            Error::new(Code::InvalidValue, message)
        })?;
    }
    Ok(Encoded {
        pages: upstream::encode(&shape.stored, array, first_row, format, options).await?,
        range,
    })
}

/// Converts arrays that were buffered under an earlier schema to the leaf's current type.
fn conformed(gathered: Vec<ArrayRef>, shape: &Shape) -> Result<Vec<ArrayRef>> {
    let current = |array: ArrayRef| match array.data_type() == shape.column.data_type() {
        true => Ok(array),
        false => conform(&array, &shape.column).map(|conformed| conformed.array),
    };
    gathered.into_iter().map(current).collect()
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
