//! Encodes columns with the `lance-encoding` crate, for the types and file versions that
//! `lancewright-encoding` does not support.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use futures::future::try_join_all;
use lance_arrow::BLOB_META_KEY;
use lance_core::datatypes as lance;
use lance_encoding::{
    constants::COMPRESSION_META_KEY,
    decoder::PageEncoding,
    encoder::{
        ColumnIndexSequence, EncodedPage, EncodingOptions, FieldEncodingContext, OutOfLineBuffers,
    },
    format::pb21,
};
use lance_file::{version::ConcreteFileVersion, versions};
use lancewright_encoding::{Ancestors, Compression, Options, encode_items};

use super::{
    container::{Page, encoding_of},
    format::Format,
};
use crate::{
    Code, Error, Result, Term,
    arrays::ListParts,
    phrase,
    schema::{has_list, is_stored_whole},
    upstream::{unexpected, upstream_text},
};

/// The input of one field encoder: a leaf array, with the lists and structs around
/// it.
struct EncoderInput<'a> {
    field: &'a lance::Field,
    array: ArrayRef,
    ancestors: Ancestors,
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
    let whole = EncoderInput { field, array, ancestors: Ancestors::default() };
    let mut inputs = Vec::new();
    match format.version {
        ConcreteFileVersion::V2_0 => inputs.push(whole),
        _ => collect_leaves(whole, None, false, &mut inputs)?,
    }

    let (mut pages, mut columns) = (Vec::new(), ColumnIndexSequence::default());
    for input in inputs {
        // The Lance encoder would store these null structs as empty structs.
        if input
            .array
            .as_struct_opt()
            .is_some_and(|it| it.num_columns() == 0 && it.null_count() > 0)
        {
            return Err(keyless_objects(field));
        }
        if let Some(page) =
            ours.and_then(|options| encode_items(&input.array, input.ancestors.clone(), options))
        {
            let column = columns.next_column_index(input.field.id as u32) as usize;
            pages.push((
                column,
                Page::new(first_row, rows, encoding_of(&page.layout)?, page.buffers),
            ));
            continue;
        }
        let encoded = encode_input(input, &mut columns, first_row..first_row + rows, format).await;
        for page in encoded.map_err(|error| encoder_error(field, &error))? {
            pages.push((page.column_idx as usize, into_page(page)?));
        }
    }
    Ok(pages)
}

/// Collects the leaves of `input` with their ancestors. `hidden` holds the nulls of the struct
/// directly around it.
///
/// The Lance encoders could do this themselves, but they give a layer a null level only in pages
/// where it has nulls. Their decoder then miscounts a struct around a list if a batch spans pages
/// that differ in this, or if the struct has a null level and the list has none. So here both
/// layers always get one.
fn collect_leaves<'a>(
    input: EncoderInput<'a>,
    hidden: Option<&NullBuffer>,
    in_struct: bool,
    inputs: &mut Vec<EncoderInput<'a>>,
) -> Result<()> {
    let EncoderInput { field, array, mut ancestors } = input;
    let nulls = NullBuffer::union(hidden, array.nulls());
    if is_stored_whole(field) || matches!(array.data_type(), DataType::FixedSizeList(..)) {
        inputs.push(EncoderInput { field, array: with_nulls(array, nulls)?, ancestors });
    } else if let Some(ListParts { offsets, items }) = ListParts::of(&array) {
        // `conform` has emptied every null list, so no item is under a null.
        let none = || in_struct.then(|| NullBuffer::new_valid(array.len()));
        ancestors.add_list(offsets, nulls.or_else(none));
        collect_leaves(
            EncoderInput { field: &field.children[0], array: items, ancestors },
            None,
            in_struct,
            inputs,
        )?;
    } else {
        match nulls.clone().filter(|nulls| nulls.null_count() > 0) {
            None if has_list(field) => ancestors.add_unused_null_level(array.len()),
            nulls => ancestors.add_validity(nulls, array.len()),
        }
        for (field, array) in field.children.iter().zip(array.as_struct().columns()) {
            let child = EncoderInput { field, array: array.clone(), ancestors: ancestors.clone() };
            collect_leaves(child, nulls.as_ref(), true, inputs)?;
        }
    }
    Ok(())
}

fn with_nulls(array: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    if nulls.as_ref() == array.nulls() || array.data_type() == &DataType::Null {
        return Ok(array);
    }
    Ok(arrow_array::make_array(array.into_data().into_builder().nulls(nulls).build()?))
}

async fn encode_input(
    EncoderInput { field, array, ancestors }: EncoderInput<'_>,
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
    // A blob's descriptor is encoded as any packed struct, since its bytes have been stored already.
    if field.metadata.remove(BLOB_META_KEY).is_none() {
        set_compression_metadata(&mut field, format.compression);
    }
    let (empty_levels, levels) = ancestors.into_batches();
    let mut options = EncodingOptions::default();
    if empty_levels.is_some() {
        // The encoder must not flush a page between the empty batch and the rows.
        options.cache_bytes_per_column = u64::MAX;
    }
    let context = FieldEncodingContext {
        strategy: strategy.as_ref(),
        options: &options,
        root_field_metadata: &field.metadata,
    };
    let mut encoder = strategy.create_field_encoder(&field, columns, &context)?;

    // Only the encoders of blobs make out-of-line buffers, and those are not used.
    let outside = &mut OutOfLineBuffers::new(0, options.buffer_alignment);
    let array = encoder.prepare_array(array)?;
    let mut tasks = match empty_levels {
        Some(levels) => encoder.maybe_encode(array.slice(0, 0), outside, levels, rows.start, 0)?,
        None => Vec::new(),
    };
    tasks.extend(encoder.maybe_encode(
        array,
        outside,
        levels,
        rows.start,
        rows.end - rows.start,
    )?);
    tasks.extend(encoder.flush(outside)?);
    let mut pages = try_join_all(tasks).await?;
    pages.extend(encoder.finish(outside).await?.into_iter().flat_map(|column| column.final_pages));
    Ok(pages)
}

/// Sets the compression in the metadata of each leaf field, which is where the Lance encoders read
/// it.
fn set_compression_metadata(field: &mut lance::Field, compression: Compression) {
    let scheme = match compression {
        Compression::Fast => return,
        Compression::None => "none",
        Compression::Small => "zstd",
    };
    if field.children.is_empty() {
        field.metadata.entry(COMPRESSION_META_KEY.into()).or_insert_with(|| scheme.into());
    }
    field.children.iter_mut().for_each(|child| set_compression_metadata(child, compression));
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

fn encoder_error(field: &lance::Field, error: &lance_core::Error) -> Error {
    use lance_core::Error::{InvalidInput, NotSupported};
    let cause = upstream_text(error);
    if !matches!(error, InvalidInput { .. } | NotSupported { .. }) {
        return Error::internal(cause);
    }
    // A struct without fields is the only input of ordinary users that the Lance encoders refuse.
    if cause.contains("Empty structs") { keyless_objects(field) } else { unstorable(field, &cause) }
}

fn keyless_objects(field: &lance::Field) -> Error {
    unstorable(field, "it holds objects that never have a key, beside nulls or inside a list.")
        .with_remedy(phrase!["pass ", Term::column_type(&field.name, "t.json()")])
}

fn unstorable(field: &lance::Field, cause: &str) -> Error {
    Error::new(Code::Unsupported, format!("Lance cannot store column {:?}: {cause}", field.name))
}
