//! Encodes columns with the `lance-encoding` crate, for the types and file versions that
//! `lancewright-encoding` does not support.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use futures::future::try_join_all;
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
use lancewright_encoding::{Compression, Options, encode_items};

use super::{
    container::{Page, encoding_of},
    pages::Format,
};
use crate::{
    Code, Error, Result,
    arrays::Lists,
    schema::{has_list, is_stored_whole},
    upstream::{unexpected, upstream_text},
};

const KEYLESS: &str = "it holds objects that never have a key, beside nulls or inside a list. \
    Give the column a type, such as t.json(), in the types option.";

/// The input of one field encoder: a leaf array, with the levels of the lists and structs around
/// it.
struct Part<'a> {
    field: &'a lance::Field,
    array: ArrayRef,
    levels: RepDefBuilder,
}

/// Encodes `array` with new field encoders, so that pages of one column can be encoded in parallel.
///
/// Returns each page with its column index, relative to the field's first column. If `ours` is set,
/// `lancewright-encoding` is tried first for each leaf inside lists.
pub async fn encode(
    field: &lance::Field,
    array: ArrayRef,
    first_row: u64,
    format: Format,
    ours: Option<Options>,
) -> Result<Vec<(usize, Page)>> {
    let rows = array.len() as u64;
    let whole = Part { field, array, levels: RepDefBuilder::default() };
    let mut parts = Vec::new();
    match format.version {
        ConcreteFileVersion::V2_0 => parts.push(whole),
        _ => descend(whole, None, false, &mut parts)?,
    }

    let (mut pages, mut columns) = (Vec::new(), ColumnIndexSequence::default());
    for part in parts {
        // The Lance encoder would store these null structs as empty structs.
        if part.array.as_struct_opt().is_some_and(|it| it.num_columns() == 0 && it.null_count() > 0)
        {
            return Err(unstorable(field, KEYLESS));
        }
        if let Some(page) =
            ours.and_then(|options| encode_items(&part.array, part.levels.clone(), options))
        {
            let column = columns.next_column_index(part.field.id as u32) as usize;
            pages.push((
                column,
                Page::new(first_row, rows, encoding_of(&page.layout)?, page.buffers),
            ));
            continue;
        }
        let encoded = encode_part(part, &mut columns, first_row..first_row + rows, format).await;
        for page in encoded.map_err(|error| refusal(field, &error))? {
            pages.push((page.column_idx as usize, into_page(page)?));
        }
    }
    Ok(pages)
}

/// Collects the leaves of `part` with their levels. `hidden` holds the nulls of the struct directly
/// around it.
///
/// The Lance encoders could do this themselves, but they give a layer a null level only in pages
/// where it has nulls. Their decoder then miscounts a struct around a list if a batch spans pages
/// that differ in this, or if the struct has a null level and the list has none. So here both
/// layers always get one.
fn descend<'a>(
    part: Part<'a>,
    hidden: Option<&NullBuffer>,
    in_struct: bool,
    parts: &mut Vec<Part<'a>>,
) -> Result<()> {
    let Part { field, array, mut levels } = part;
    let nulls = NullBuffer::union(hidden, array.nulls());
    if is_stored_whole(field) || matches!(array.data_type(), DataType::FixedSizeList(..)) {
        parts.push(Part { field, array: with_nulls(array, nulls)?, levels });
    } else if let Some(Lists { offsets, items }) = Lists::of(&array) {
        // `conform` has emptied every null list, so no item is under a null.
        let none = || in_struct.then(|| NullBuffer::new_valid(array.len()));
        levels.add_offsets(offsets, nulls.or_else(none));
        descend(Part { field: &field.children[0], array: items, levels }, None, in_struct, parts)?;
    } else {
        match nulls.clone().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => levels.add_validity_bitmap(nulls),
            None if has_list(field) => add_unused_null_level(&mut levels, array.len()),
            None => levels.add_no_null(array.len()),
        }
        for (field, array) in field.children.iter().zip(array.as_struct().columns()) {
            let child = Part { field, array: array.clone(), levels: levels.clone() };
            descend(child, nulls.as_ref(), true, parts)?;
        }
    }
    Ok(())
}

fn add_unused_null_level(levels: &mut RepDefBuilder, rows: usize) {
    // SAFETY: the count of nulls is one too high, but nothing relies on it. The pinned version of
    // `add_validity_bitmap` compares it with 0, keeps the bits and drops the count.
    levels
        .add_validity_bitmap(unsafe { NullBuffer::new_unchecked(BooleanBuffer::new_set(rows), 1) });
}

fn with_nulls(array: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    if nulls.as_ref() == array.nulls() || array.data_type() == &DataType::Null {
        return Ok(array);
    }
    Ok(arrow_array::make_array(array.into_data().into_builder().nulls(nulls).build()?))
}

async fn encode_part(
    Part { field, array, levels }: Part<'_>,
    columns: &mut ColumnIndexSequence,
    rows: std::ops::Range<u64>,
    format: Format,
) -> lance_core::Result<Vec<EncodedPage>> {
    let strategy: Arc<_> = match format.version {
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
    let mut encoder = strategy.create_field_encoder(&field, columns, &context)?;

    // Only blobs have out-of-line buffers, and those never get here.
    let outside = &mut OutOfLineBuffers::new(0, options.buffer_alignment);
    let array = encoder.prepare_array(array)?;
    let mut tasks =
        encoder.maybe_encode(array, outside, levels, rows.start, rows.end - rows.start)?;
    tasks.extend(encoder.flush(outside)?);
    let mut pages = try_join_all(tasks).await?;
    pages.extend(encoder.finish(outside).await?.into_iter().flat_map(|column| column.final_pages));
    Ok(pages)
}

/// Sets the compression in the metadata of each leaf field, which is where the Lance encoders read
/// it.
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

fn into_page(page: EncodedPage) -> Result<Page> {
    let encoding = match page.description {
        PageEncoding::Legacy(layout) => encoding_of(&layout)?,
        PageEncoding::Structural(layout) => {
            encoding_of(&pb21::PageLayout::try_from(layout).map_err(unexpected)?)?
        }
        PageEncoding::Planar(layout) => encoding_of(&layout)?,
    };
    let buffers = page.data.into_iter().map(|buffer| buffer.into_buffer()).collect();
    Ok(Page::new(page.row_number, page.num_rows, encoding, buffers))
}

fn refusal(field: &lance::Field, error: &lance_core::Error) -> Error {
    use lance_core::Error::{InvalidInput, NotSupported};
    let cause = upstream_text(error);
    if !matches!(error, InvalidInput { .. } | NotSupported { .. }) {
        return Error::internal(cause);
    }
    // A struct without fields is the only input of ordinary users that the Lance encoders refuse.
    unstorable(field, if cause.contains("Empty structs") { KEYLESS } else { &cause })
}

fn unstorable(field: &lance::Field, cause: &str) -> Error {
    Error::new(Code::Unsupported, format!("Lance cannot store column {:?}: {cause}", field.name))
}
