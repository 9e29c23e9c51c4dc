//! The core addon: moves buffers, calls and results across N-API. `lib/binding/addon.ts` declares
//! the same exports for TypeScript.

mod batch;
mod export;
mod files;
mod import_arrow;
mod import_rows;
mod log;
mod remote;
pub mod rows;
pub mod scan;
mod values;
mod writer;

use lancewright_file::runtime::Pool;
use napi_derive::napi;

/// That of the package which it belongs to.
#[napi]
pub fn version() -> &'static str {
    env!("CARGO_PKG_VERSION")
}

/// Sizes the process's thread pool. Only the first call counts.
#[napi]
pub fn configure(threads: u32) {
    lancewright_bridge::configure(Pool::of(threads as usize));
    lancewright_file::size_upstream_pool();
}
