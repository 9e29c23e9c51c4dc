//! Imports and exports CSV, JSON, Parquet, Avro, Arrow and Excel files. It has no N-API and no datasets.

mod calendar;
mod columnar;
mod errors;
pub mod export;
pub mod import;
mod input;
mod options;
mod text;
mod time_zone;
mod workbook;

pub use lancewright_base::types;
