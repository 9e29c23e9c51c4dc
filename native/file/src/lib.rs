//! Writes and scans Lance data files on a pool of threads. Knows nothing of JavaScript, of
//! manifests or of credentials.

pub mod arrays;
mod error;
pub mod numbers;
mod ranges;
pub mod read;
mod row_set;
pub mod runtime;
mod schema;
mod seal;
pub mod write;

pub use error::{Code, Error, Result, panic_text};
pub use lancewright_encoding::Compression;
pub use row_set::RowSet;
pub use schema::{Column, Schema, leaf_type};
