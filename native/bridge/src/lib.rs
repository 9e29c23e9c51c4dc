//! The crossings of N-API that both addons make.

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

/// Sets up the addon's allocator and threads. Only the first call counts.
pub fn configure(pool: Pool) {
    allocator::configure();
    runtime::configure(pool);
}
