//! The core addon, which exposes the file and formats crates to JavaScript. `@napi-rs/cli`
//! generates its TypeScript declarations from the `#[napi]` items.

mod batch;
pub mod blobs;
mod export;
mod file_lock;
mod files;
mod fragments;
mod import_arrow;
mod import_rows;
pub mod indices;
mod merge;
mod remote;
pub mod row_sets;
pub mod scan;
pub mod take;
mod values;
mod writer;

use lancewright_file::runtime::PoolConfig;
use napi_derive::napi;

/// The version of lancewright that this addon was built from.
#[napi]
pub fn version() -> &'static str {
    env!("CARGO_PKG_VERSION")
}

/// Sets the size of the process's thread pool. Only the first call has an effect.
#[napi]
pub fn configure(threads: u32) {
    lancewright_bridge::configure(PoolConfig::of(threads as usize));
    lancewright_file::size_upstream_pool();
}
