//! What the caller says of its files, and what was found out about them.

use serde::{Deserialize, Serialize};

use crate::types::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Ndjson,
    Json,
    Parquet,
    Avro,
    Arrow,
}

impl Format {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Ndjson | Self::Json)
    }
}

/// What is absent is detected.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    pub format: Option<Format>,
    pub encoding: Option<String>,
    /// ASCII.
    pub delimiter: Option<char>,
    pub header: Option<Header>,
    pub skip_rows: Option<usize>,
    pub trim: Option<bool>,
    pub null_values: Option<Vec<String>>,
    pub decimal_mark: Option<char>,
    pub date_format: Option<DateFormat>,
    pub at: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Header {
    Present(bool),
    /// For a file that has none.
    Names(Vec<String>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DateFormat {
    pub order: Order,
    pub has_short_year: bool,
    /// Nothing stands between its parts.
    pub is_compact: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Dmy,
    Mdy,
    Ymd,
}

/// How one file is written.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detected {
    pub file: String,
    pub format: Format,
    pub compression: Option<&'static str>,
    pub encoding: Option<String>,
    pub delimiter: Option<char>,
    pub header: Option<bool>,
    pub skip_rows: Option<u64>,
    pub trim: Option<bool>,
    pub at: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub fields: Vec<Field>,
    pub files: Vec<Detected>,
    pub decimal_mark: Option<char>,
    pub date_format: Option<&'static str>,
    pub notes: Vec<String>,
}
