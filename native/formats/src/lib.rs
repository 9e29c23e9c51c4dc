//! Imports and exports CSV, JSON, Parquet, Avro and Arrow files. It has no N-API and no datasets.

mod calendar;
mod columnar;
pub mod export;
mod failure;
pub mod import;
mod input;
mod text;

pub use lancewright_base::types;
