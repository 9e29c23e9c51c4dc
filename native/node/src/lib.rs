//! The core addon: moves buffers, calls and results across N-API. `lib/binding/addon.ts` declares
//! the same exports for TypeScript.

mod batch;
mod export;
mod files;
mod import_arrow;
mod import_rows;
mod log;
mod mailbox;
mod pull;
mod remote;
pub mod rows;
pub mod scan;
mod values;
mod writer;

use napi_derive::napi;

/// Pages and batches are large and short-lived. The system's allocator gives each back to the
/// kernel, and the page faults that follow cost more than encoding does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc's `mi_option_purge_delay`, which its bindings do not name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

/// Freed memory is kept this long. By default it is gone before the next page needs it.
const PURGE_DELAY_MS: std::ffi::c_long = 200;

/// Sizes the process's thread pool. Only the first call counts.
#[napi]
pub fn configure(threads: u32) {
    // SAFETY: the call only stores a number, which the allocator reads when it frees memory.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, PURGE_DELAY_MS) };
    lancewright_file::runtime::configure(threads as usize);
}
