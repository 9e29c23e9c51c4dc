//! Turns a strand's gathered arrays into pages: with our encoder where it can, else upstream's.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use lance_core::datatypes as lance;
use lance_encoding::{
    constants::COMPRESSION_META_KEY,
    decoder::PageEncoding,
    encoder::{
        ColumnIndexSequence, EncodedPage, EncodingOptions, FieldEncodingContext, OutOfLineBuffers,
    },
    format::pb21,
    repdef::RepDefBuilder,
};
use lance_file::{version::ConcreteFileVersion, versions};
use lancewright_encoding::{Compression, Options};

use super::{
    container::{Page, encoding_of},
    strand::Shape,
};
use crate::{Code, Column, Error, Result, Schema, arrays::conform, error::upstream_text};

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
        Ok(Self { version: ConcreteFileVersion::from_manifest_string(version)?, compression })
    }
}

/// Gives each page with its column, counted from the strand's first.
pub async fn encode(
    shape: Arc<Shape>,
    gathered: Vec<ArrayRef>,
    first_row: u64,
    format: Format,
) -> Result<Vec<(usize, Page)>> {
    let array = join(gathered, &shape)?;
    let has_dictionary = has_dictionary(&shape.stored);
    let options = Options {
        compression: format.compression,
        large_chunks: format.version == ConcreteFileVersion::V2_2,
    };
    let is_ours =
        format.version != ConcreteFileVersion::V2_0 && !has_dictionary && !is_packed(&shape.stored);
    if is_ours && let Some(page) = lancewright_encoding::encode_page(&array, options) {
        let (rows, encoding) = (array.len() as u64, encoding_of(&page.layout)?);
        return Ok(vec![(0, Page { first_row, rows, encoding, buffers: page.buffers })]);
    }

    let refusal = |code, cause: String| {
        Error::new(code, format!("Lance cannot store column {:?}: {cause}", shape.path.join(".")))
    };
    let array = match has_dictionary {
        false => array,
        true => arrow_cast::cast(&array, &shape.stored.data_type()).map_err(|cause| {
            refusal(
                Code::InvalidValue,
                format!("its dictionary cannot hold these values ({cause})."),
            )
        })?,
    };
    let pages = encode_upstream(&shape.stored, array, first_row, format).await;
    let pages = pages.map_err(|error| match error {
        lance_core::Error::InvalidInput { .. } | lance_core::Error::NotSupported { .. } => {
            refusal(Code::Unsupported, explain(upstream_text(&error)))
        }
        other => other.into(),
    })?;
    pages.into_iter().map(|page| Ok((page.column_idx as usize, from_upstream(page)?))).collect()
}

fn join(gathered: Vec<ArrayRef>, shape: &Shape) -> Result<ArrayRef> {
    let current = |array: ArrayRef| match array.data_type() == shape.column.data_type() {
        true => Ok(array),
        false => conform(&array, &shape.column).map(|conformed| conformed.array),
    };
    let arrays = gathered.into_iter().map(current).collect::<Result<Vec<_>>>()?;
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

/// Runs a fresh encoder over `array`, so that pages of one column need not wait for each other.
async fn encode_upstream(
    field: &lance::Field,
    array: ArrayRef,
    first_row: u64,
    format: Format,
) -> lance_core::Result<Vec<EncodedPage>> {
    let strategy = match format.version {
        ConcreteFileVersion::V2_0 => versions::v2_0::encoding_strategy(),
        ConcreteFileVersion::V2_1 => versions::v2_1::encoding_strategy(Default::default()),
        _ => versions::v2_2::encoding_strategy(Default::default()),
    };
    let mut field = field.clone();
    steer(&mut field, format.compression);
    let options = EncodingOptions::default();
    let context = FieldEncodingContext {
        strategy: strategy.as_ref(),
        options: &options,
        root_field_metadata: &field.metadata,
    };
    let mut encoder =
        strategy.create_field_encoder(&field, &mut ColumnIndexSequence::default(), &context)?;

    // Only blobs have out-of-line buffers, and those never get here.
    let outside = &mut OutOfLineBuffers::new(0, options.buffer_alignment);
    let (rows, array) = (array.len() as u64, encoder.prepare_array(array)?);
    let mut tasks =
        encoder.maybe_encode(array, outside, RepDefBuilder::default(), first_row, rows)?;
    tasks.extend(encoder.flush(outside)?);
    let mut pages = futures::future::try_join_all(tasks).await?;
    pages.extend(encoder.finish(outside).await?.into_iter().flat_map(|column| column.final_pages));
    Ok(pages)
}

/// Upstream's encoders take their settings from a field's metadata.
fn steer(field: &mut lance::Field, compression: Compression) {
    let scheme = match compression {
        Compression::Fast => return,
        Compression::None => "none",
        Compression::Small => "zstd",
    };
    if field.children.is_empty() {
        field.metadata.entry(COMPRESSION_META_KEY.into()).or_insert_with(|| scheme.into());
    }
    field.children.iter_mut().for_each(|child| steer(child, compression));
}

fn from_upstream(page: EncodedPage) -> Result<Page> {
    let encoding = match page.description {
        PageEncoding::Legacy(layout) => encoding_of(&layout)?,
        PageEncoding::Structural(layout) => encoding_of(&pb21::PageLayout::try_from(layout)?)?,
        PageEncoding::Planar(layout) => encoding_of(&layout)?,
    };
    let buffers = page.data.into_iter().map(|buffer| buffer.into_buffer()).collect();
    Ok(Page { first_row: page.row_number, rows: page.num_rows, encoding, buffers })
}

/// Puts the one refusal that ordinary data can meet in users' terms.
fn explain(cause: String) -> String {
    if cause.contains("Empty structs") {
        return "it holds objects that never have a key, beside nulls or inside a list. \
            Give the column a type, such as t.json(), in the types option."
            .into();
    }
    cause
}
