//! Reads and writes the files that data comes in and goes out as: CSV, JSON, Parquet, Avro and
//! Arrow. Knows nothing of JavaScript or of datasets.

mod calendar;
mod columnar;
pub mod export;
mod failure;
pub mod import;
mod input;
mod text;

pub use lancewright_base::types;
