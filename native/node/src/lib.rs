//! The core addon: moves buffers, calls and results across N-API. `lib/binding/addon.ts` declares
//! the same exports for TypeScript.

mod batch;
mod export;
mod import_arrow;
mod import_rows;
mod mailbox;
mod remote;
mod scan;
mod values;
mod writer;

use napi_derive::napi;

/// Pages and batches are large and short-lived. The system's allocator gives each back to the
/// kernel, and the page faults that follow cost more than encoding does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Sizes the process's thread pool. Only the first call counts.
#[napi]
pub fn configure(threads: u32) {
    lancewright_file::runtime::configure(threads as usize);
}
