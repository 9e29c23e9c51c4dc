//! N-API support for both addons: promises, callbacks, streams, batches and the allocator.

mod allocator;
mod callback;
mod ffi_batch;
mod js_stream;
mod mailbox;
mod values;

pub use callback::Callback;
pub use ffi_batch::FfiBatch;
pub use js_stream::JsStream;
use lancewright_base::runtime::{self, PoolConfig};
pub use mailbox::promise;
pub use values::{guard, to_json};

/// Sets up the addon's allocator and thread pool. Only the first call has an effect.
pub fn configure(pool: PoolConfig) {
    allocator::configure();
    runtime::configure(pool);
}
