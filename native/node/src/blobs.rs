//! The blobs in batches, and the bytes and checksums of stored ones.

use arrow_buffer::MutableBuffer;
use lancewright_bridge::{guard, promise};
use lancewright_file::{blobs, read::LocalSource};
use napi::{Either, Env, bindgen_prelude::PromiseRaw};
use napi_derive::napi;

use crate::{
    batch::Batch,
    export::{ExportedBuffer, MIN_EXTERNAL_BYTES},
    scan::Query,
    values::{CopiedBuffer, ExternalBuffer, TypedArray},
};

/// The references to blobs in a batch of the query's output columns.
#[napi(catch_unwind)]
pub fn blob_references(query: &Query, batch: &Batch) -> napi::Result<Vec<String>> {
    guard(|| blobs::references_in(batch.get()?, query.0.output()))
}

/// Returns a new batch with `references` in place of those that `blobReferences` gives.
#[napi(catch_unwind)]
pub fn with_blob_references(
    query: &Query,
    batch: &Batch,
    references: Vec<String>,
) -> napi::Result<Batch> {
    guard(|| {
        blobs::with_other_references(batch.get()?, query.0.output(), references).map(Batch::new)
    })
}

/// Returns a new batch with binary values in place of blobs. `fetched` has the bytes for each
/// reference that `blobReferences` gives.
#[napi(catch_unwind)]
pub fn with_blob_bytes(
    query: &Query,
    batch: &Batch,
    fetched: Vec<TypedArray>,
) -> napi::Result<Batch> {
    guard(|| {
        let fetched = fetched.iter().map(|bytes| bytes.to_vec().into()).collect();
        blobs::with_bytes(batch.get()?, query.0.output(), fetched).map(Batch::new)
    })
}

/// Whether `checksums` are those of `blocks`, which are consecutive blocks of one blob.
#[napi(catch_unwind)]
pub fn has_blob_checksums(blocks: TypedArray, checksums: TypedArray) -> bool {
    let checksums = checksums.to_vec();
    blocks.with_bytes(|blocks| blobs::has_checksums(blocks, &checksums))
}

/// Reads consecutive ranges of a local file from `position` on, each into a buffer of its own. Node
/// would wake a thread for opening, for reading and for closing, which takes several times as long.
#[napi(catch_unwind, ts_return_type = "Promise<ArrayBuffer[]>")]
pub fn read_consecutive(
    env: &Env,
    path: String,
    position: i64,
    lengths: Vec<u32>,
) -> napi::Result<PromiseRaw<'_, Vec<ExportedBuffer>>> {
    let reading = async move {
        let (file, mut position) = (LocalSource::new(path.into()), position as u64);
        let read = |length: u32| {
            let mut bytes = MutableBuffer::from_len_zeroed(length as usize);
            file.read_into(&mut bytes, position)?;
            position += u64::from(length);
            Ok(match bytes.len() {
                ..MIN_EXTERNAL_BYTES => Either::A(CopiedBuffer(vec![bytes.into()])),
                length => Either::B(ExternalBuffer(bytes, 0..length)),
            })
        };
        lengths.into_iter().map(read).collect()
    };
    guard(|| promise(env, reading))
}
