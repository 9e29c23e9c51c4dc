//! The blobs in batches, and the checksums of stored ones.

use lancewright_bridge::guard;
use lancewright_file::blobs;
use napi_derive::napi;

use crate::{batch::Batch, scan::Query, values::TypedArray};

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
