//! Takes the place of `arrow` 58, which only `lance-io` depends on. The items are the real ones,
//! from the crate that defines them. Arrow's CSV, JSON and string kernels are then not compiled.

pub use arrow_array::{ffi_stream, types as datatypes};

pub mod record_batch {
    pub use arrow_array::RecordBatchReader;
}
