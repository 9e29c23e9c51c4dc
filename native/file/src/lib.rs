//! Writes and scans Lance data files on a thread pool. It has no N-API, manifests or credentials.

pub mod arrays;
pub mod blobs;
mod file_metadata;
pub mod merge;
pub mod numbers;
pub mod read;
mod row_set;
mod schema;
mod statistics;
#[cfg(test)]
mod tests;
mod upstream;
pub mod write;

pub use lancewright_base::{Code, Error, Phrase, Result, Term, panic_text, phrase, runtime};
pub use lancewright_encoding::Compression;
pub use row_set::RowSet;
pub use schema::{Column, Schema, leaf_type};
pub use upstream::size_upstream_pool;
