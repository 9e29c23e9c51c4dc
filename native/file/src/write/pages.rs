//! Turns a strand's gathered arrays into pages: with our encoder where it can, else upstream's.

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
    /// What rows must conform to before they are pushed.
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

/// A strand's rows, encoded.
pub struct Encoded {
    /// Each with its column, counted from the strand's first.
    pub pages: Vec<(usize, Page)>,
    /// Of the strand's last column.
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

/// Gives the strand's type to arrays that were gathered before the schema grew.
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
