//! Blob columns in memory, and their descriptors in data files.
//!
//! In a batch a blob is a struct, as in Lance's own schema. It has either its bytes in `data`, or in
//! `uri` a *reference*: text by which JavaScript finds the bytes. A data file holds a
//! [`Descriptor`] in its place.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BinaryArray, StringArray, StructArray, UInt8Array, UInt32Array, UInt64Array,
    cast::AsArray,
    types::{UInt8Type, UInt32Type, UInt64Type},
};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field};
use lance_arrow::BLOB_META_KEY;
use lance_core::datatypes::BLOB_V2_DESC_TYPE;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Column, Error, Result,
    arrays::{Batch, ListParts, blob_array, named_columns, struct_of},
};

/// The bytes of a blob that one checksum covers. In a blob file, a blob's checksums follow it.
pub const BLOCK_BYTES: usize = 64 << 10;
pub const CHECKSUM_BYTES: usize = 8;

/// The first byte of each checksum.
const CHECKSUM_VERSION: u8 = 1;

/// Where a blob's bytes are. The fields are Lance's.
#[derive(Clone, Default)]
pub struct Descriptor {
    pub kind: u8,
    pub position: u64,
    pub size: u64,
    pub blob_id: u32,
    pub blob_uri: String,
}

/// One value of a blob column in a batch.
pub enum Blob<'a> {
    Bytes(Buffer),
    Reference(&'a str),
}

/// The stored form of a block's XXH3 `hash`.
pub fn checksum_of(hash: u64) -> [u8; CHECKSUM_BYTES] {
    (hash << 8 | u64::from(CHECKSUM_VERSION)).to_le_bytes()
}

/// Whether `checksums` are those of `blocks`.
pub fn has_checksums(blocks: &[u8], checksums: &[u8]) -> bool {
    blocks.chunks(BLOCK_BYTES).flat_map(|it| checksum_of(xxh3_64(it))).eq(checksums.iter().copied())
}

/// The references in a batch of the columns of `root`, column by column.
pub fn references_in(batch: &Batch, root: &Column) -> Result<Vec<String>> {
    let mut references = Vec::new();
    replace(batch, root, &mut |blobs| {
        references.extend(values_of(blobs).filter_map(|blob| match blob? {
            Blob::Reference(text) => Some(text.to_owned()),
            Blob::Bytes(_) => None,
        }));
        Ok(Arc::new(blobs.clone()))
    })?;
    Ok(references)
}

/// Replaces the references in a batch by `others`, in the order of [`references_in`].
pub fn with_other_references(batch: &Batch, root: &Column, others: Vec<String>) -> Result<Batch> {
    let mut others = others.into_iter();
    replace(batch, root, &mut |blobs| {
        let is_reference = values_of(blobs).map(|blob| matches!(blob, Some(Blob::Reference(_))));
        let uris: StringArray = is_reference.map(|is| is.then(|| others.next())?).collect();
        blob_array(Some(blobs.column(0).clone()), Some(Arc::new(uris)), blobs)
    })
}

/// Makes binary columns of the blobs in a batch. `fetched` has the bytes for each reference, in the
/// order of [`references_in`].
pub fn with_bytes(batch: &Batch, root: &Column, fetched: Vec<Buffer>) -> Result<Batch> {
    let mut fetched = fetched.into_iter();
    replace(batch, root, &mut |blobs| {
        let values = values_of(blobs).map(|blob| match blob? {
            Blob::Bytes(bytes) => Some(bytes),
            Blob::Reference(_) => fetched.next(),
        });
        let values: Vec<_> = values.collect();
        Ok(Arc::new(values.iter().map(|bytes| bytes.as_deref()).collect::<BinaryArray>()))
    })
}

/// Replaces each blob in a batch by the descriptor that `store` gives for it.
pub fn with_descriptors(
    batch: &Batch,
    root: &Column,
    mut store: impl FnMut(Blob) -> Result<Descriptor>,
) -> Result<Batch> {
    replace(batch, root, &mut |blobs| {
        let all = values_of(blobs).map(|blob| blob.map_or(Ok(Descriptor::default()), &mut store));
        let all = all.collect::<Result<Vec<_>>>()?;
        let columns: [(_, ArrayRef); 5] = [
            ("kind", Arc::new(UInt8Array::from_iter_values(all.iter().map(|it| it.kind)))),
            ("position", Arc::new(UInt64Array::from_iter_values(all.iter().map(|it| it.position)))),
            ("size", Arc::new(UInt64Array::from_iter_values(all.iter().map(|it| it.size)))),
            ("blob_id", Arc::new(UInt32Array::from_iter_values(all.iter().map(|it| it.blob_id)))),
            (
                "blob_uri",
                Arc::new(StringArray::from_iter_values(all.iter().map(|it| &it.blob_uri))),
            ),
        ];
        let columns = columns.map(|(name, array)| (name.to_owned(), array));
        Ok(Arc::new(struct_of(columns.into(), blobs.nulls().cloned(), blobs.len())?))
    })
}

/// Turns the descriptors in a decoded array into references. A reference is `origin`, and then the
/// descriptor's fields with a space before each.
pub(crate) fn with_references(field: &Field, array: &ArrayRef, origin: &str) -> Result<ArrayRef> {
    fn is_descriptor(field: &Field) -> bool {
        field.metadata().contains_key(BLOB_META_KEY) && *field.data_type() == *BLOB_V2_DESC_TYPE
    }
    fn children_of(field: &Field) -> &[Arc<Field>] {
        match field.data_type() {
            DataType::Struct(fields) => fields,
            DataType::List(item) | DataType::LargeList(item) | DataType::Map(item, _) => {
                std::slice::from_ref(item)
            }
            _ => &[],
        }
    }
    fn has_descriptor(field: &Field) -> bool {
        is_descriptor(field) || children_of(field).iter().any(|child| has_descriptor(child))
    }

    if !has_descriptor(field) {
        return Ok(array.clone());
    } else if !is_descriptor(field) {
        let fields = children_of(field);
        return with_children(array, |index, child| with_references(&fields[index], child, origin));
    }
    let stored = array.as_struct();
    let kinds = stored.column(0).as_primitive::<UInt8Type>();
    let [positions, sizes] = [1, 2].map(|index| stored.column(index).as_primitive::<UInt64Type>());
    let (ids, uris) = (stored.column(3).as_primitive::<UInt32Type>(), stored.column(4));
    let reference = |row| {
        let (kind, position, size) = (kinds.value(row), positions.value(row), sizes.value(row));
        let (id, uri) = (ids.value(row), uris.as_string::<i32>().value(row));
        stored.is_valid(row).then(|| format!("{origin} {kind} {position} {size} {id} {uri}"))
    };
    blob_array(
        None,
        Some(Arc::new((0..stored.len()).map(reference).collect::<StringArray>())),
        stored,
    )
}

/// The values of an array of blobs. One with neither bytes nor a reference is empty.
fn values_of(blobs: &StructArray) -> impl Iterator<Item = Option<Blob<'_>>> {
    let (data, uris) = (blobs.column(0).as_binary::<i64>(), blobs.column(1).as_string::<i32>());
    (0..blobs.len()).map(move |row| {
        let (start, length) = (data.value_offsets()[row], data.value_length(row));
        let length = if data.is_valid(row) { length as usize } else { 0 };
        blobs.is_valid(row).then(|| match uris.is_valid(row) {
            true => Blob::Reference(uris.value(row)),
            false => Blob::Bytes(data.values().slice_with_length(start as usize, length)),
        })
    })
}

type Replacer<'a> = &'a mut dyn FnMut(&StructArray) -> Result<ArrayRef>;

/// Replaces each array of blobs in a batch, at any depth. The batch must have the types of `root`,
/// and may have further columns.
fn replace(batch: &Batch, root: &Column, replacer: Replacer) -> Result<Batch> {
    fn visit(array: &ArrayRef, column: &Column, replacer: Replacer) -> Result<ArrayRef> {
        match column {
            _ if !column.has_blob() => Ok(array.clone()),
            Column { blob: true, .. } => replacer(array.as_struct()),
            Column { children, .. } => {
                with_children(array, |index, child| match children.get(index) {
                    Some(column) => visit(child, column, replacer),
                    None => Ok(child.clone()),
                })
            }
        }
    }
    Ok(visit(&(Arc::new(batch.clone()) as ArrayRef), root, replacer)?.as_struct().clone())
}

/// A struct, list or map with each of its child arrays replaced, perhaps by one of another type.
fn with_children(
    array: &ArrayRef,
    mut change: impl FnMut(usize, &ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    if let Some(parent) = array.as_struct_opt() {
        let columns = named_columns(parent).enumerate();
        let columns = columns.map(|(index, (name, child))| Ok((name, change(index, &child)?)));
        return Ok(Arc::new(struct_of(columns.collect::<Result<_>>()?, nulls, array.len())?));
    }
    let not_nested = || Error::internal("a blob lies in an unknown type");
    let ListParts { offsets, items } = ListParts::of(array).ok_or_else(not_nested)?;
    let items = change(0, &items)?;
    let retyped = |item: &Field| Arc::new(item.clone().with_data_type(items.data_type().clone()));
    let data_type = match array.data_type() {
        DataType::List(item) => DataType::List(retyped(item)),
        DataType::LargeList(item) => DataType::LargeList(retyped(item)),
        DataType::Map(entry, _) => DataType::Map(retyped(entry), false),
        _ => return Err(not_nested()),
    };
    ListParts { offsets, items }.into_array(&data_type, nulls)
}
