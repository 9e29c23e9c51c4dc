//! N-API support for both addons: promises, callbacks, streams, batches and the allocator.

mod allocator;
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

/// Sets up the addon's allocator and thread pool. Only the first call has an effect.
pub fn configure(pool: Pool) {
    allocator::configure();
    runtime::configure(pool);
}
