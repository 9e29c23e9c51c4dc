//! The crossings of N-API that both addons make.

mod callback;
mod mailbox;
mod parcel;
mod pull;
mod values;

pub use callback::Callback;
use lancewright_base::runtime::{self, Pool};
pub use mailbox::promise;
pub use parcel::Parcel;
pub use pull::Pull;
pub use values::{handle_of, to_js, to_json};

/// Pages and batches are large and short-lived. The system's allocator gives each back to the
/// kernel, and the page faults that follow cost more than encoding does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc's `mi_option_purge_delay`, which its bindings do not name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

/// Freed memory is kept this long. By default it is gone before the next page needs it.
const PURGE_DELAY_MS: std::ffi::c_long = 200;

/// Sets up the addon's allocator and threads. Only the first call counts.
pub fn configure(pool: Pool) {
    // SAFETY: the call only stores a number, which the allocator reads when it frees memory.
    unsafe { libmimalloc_sys::mi_option_set(PURGE_DELAY, PURGE_DELAY_MS) };
    runtime::configure(pool);
}
