//! Restores an index that pandas stores only in a file's metadata. It does that for an index of
//! evenly spaced integers, such as years.

use std::sync::Arc;

use arrow_array::{Array, Int64Array, StructArray};
use arrow_schema::{DataType, Field, Schema};
use lancewright_file::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::errors::excerpt;

/// The name that pandas gives to an index column whose own name is taken.
const FALLBACK_NAME: &str = "__index_level_0__";

#[derive(Deserialize)]
pub struct RangeIndex {
    name: Value,
    start: i64,
    stop: i64,
    step: i64,
}

impl RangeIndex {
    /// The file's range index, if it has a name. One without a name only numbers the rows.
    pub fn of(schema: &Schema) -> Option<Self> {
        let pandas: Value = serde_json::from_str(schema.metadata().get("pandas")?).ok()?;
        let index = Self::deserialize(pandas.pointer("/index_columns/0")?).ok()?;
        (index.step != 0 && !index.name.is_null()).then_some(index)
    }

    pub fn rows(&self) -> u64 {
        let span =
            (i128::from(self.stop) - i128::from(self.start)) * i128::from(self.step.signum());
        (span.max(0) as u64).div_ceil(self.step.unsigned_abs())
    }

    /// Says that the index does not fit the file, as after rows were filtered or added in pyarrow.
    pub fn mismatch(&self) -> String {
        format!(
            "pandas' metadata describes an index {} of {} rows, but the file has another number",
            excerpt(self.name()),
            self.rows()
        )
    }

    pub fn field(&self, schema: &Schema) -> Field {
        let name = Some(self.name()).filter(|name| schema.index_of(name).is_err());
        Field::new(name.unwrap_or(FALLBACK_NAME.into()), DataType::Int64, true)
    }

    /// Adds the index as the last column of `rows`, whose first is row `first` of the file.
    pub fn add_to(&self, rows: &StructArray, first: u64) -> Result<StructArray> {
        let values = (first..first + rows.len() as u64)
            .map(|row| self.start.wrapping_add(self.step.wrapping_mul(row as i64)));
        let index = Arc::new(Int64Array::from_iter_values(values)) as _;
        let columns = rows.columns().iter().cloned().chain([index]);
        let columns = columns.map(|column| (String::new(), column)).collect();
        lancewright_file::arrays::struct_of(columns, None, rows.len())
    }

    fn name(&self) -> String {
        self.name.as_str().map_or_else(|| self.name.to_string(), Into::into)
    }
}
