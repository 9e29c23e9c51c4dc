//! The options of an import, and the report of what it detected in the files.

use std::collections::HashSet;

use lancewright_file::{Code, Error, Result};
use serde::{Deserialize, Serialize};

use crate::{errors::excerpt, time_zone::TimeZone, types::Field};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Ndjson,
    Json,
    Parquet,
    Avro,
    Arrow,
    Xlsx,
}

impl Format {
    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Ndjson | Self::Json)
    }

    pub fn has_schema(self) -> bool {
        matches!(self, Self::Parquet | Self::Avro | Self::Arrow)
    }
}

/// The caller's options for reading files. Those that are `None` are detected.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    pub format: Option<Format>,
    pub encoding: Option<String>,
    /// The CSV delimiter, which is an ASCII character.
    pub delimiter: Option<char>,
    /// The CSV quote: one ASCII character, or an empty string for no quoting.
    pub quote: Option<String>,
    pub escape: Option<Escape>,
    #[serde(default)]
    pub pad_rows: bool,
    pub header: Option<Header>,
    pub skip_rows: Option<usize>,
    pub trim: Option<bool>,
    pub null_values: Option<Vec<String>>,
    pub decimal_mark: Option<char>,
    pub date_format: Option<DateFormat>,
    /// The zone of times that have no offset.
    pub time_zone: Option<TimeZone>,
    pub at: Option<String>,
    pub sheet: Option<String>,
    /// For an unbounded stream: how long buffered text may wait for more before it is parsed.
    #[serde(rename = "patienceMs")]
    pub max_wait_ms: Option<u64>,
    /// The names of the columns whose types are declared. They help to recognise a CSV header.
    pub known_names: HashSet<String>,
}

impl Options {
    /// Fails if the forbidden name `own` would become `name`, while the dataset also has the column
    /// that it became beside a real `name`. `has_column` tells which columns this input has.
    pub fn check_renaming(
        &self,
        own: &str,
        name: &str,
        has_column: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let second = format!("{name}_2");
        if own == name
            || own.is_empty()
            || !self.known_names.contains(&second)
            || has_column(&second)
        {
            return Ok(());
        }
        let [own, name, second] = [own, name, &second].map(excerpt);
        let problem = format!(
            "Lance forbids the column name {own}, and it may stand for {name} or for {second}."
        );
        Err(Error::new(Code::SchemaMismatch, problem)
            .with_remedy("give it one of those names in the file"))
    }
}

/// How CSV writes the characters that would otherwise end a cell.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Escape {
    /// A quote inside quotes is doubled.
    Double,
    /// A backslash precedes a quote or a backslash inside quotes.
    Backslash,
    /// Backslash escapes stand anywhere, as in the text dumps of PostgreSQL and MySQL.
    Text,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Header {
    Present(bool),
    /// The column names of a file that has no header.
    Names(Vec<String>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DateFormat {
    pub order: Order,
    pub has_short_year: bool,
    /// Whether the day, month and year have no separators, as in `YYYYMMDD`.
    pub is_compact: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Dmy,
    Mdy,
    Ymd,
}

/// The format and dialect that were detected for one file.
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
    pub quote: Option<String>,
    pub trim: Option<bool>,
    pub at: Option<String>,
    pub sheet: Option<String>,
    /// One split point for each requested offset, or none if the file cannot be split. In text they
    /// are valid only for uncompressed UTF-8.
    #[serde(rename = "cuts", skip_serializing_if = "Vec::is_empty")]
    pub split_points: Vec<SplitPoint>,
    /// Each column's name in the file, and its name in the dataset.
    #[serde(skip)]
    pub names: Vec<(String, String)>,
    /// What the file's reader has to tell the user, each a clause without a full stop.
    #[serde(skip)]
    pub remarks: Vec<String>,
}

impl Detected {
    /// Messages for the user about what was guessed, skipped or renamed in this file.
    pub fn notes(&self, options: &Options) -> Vec<String> {
        let mut notes = self.remarks.clone();
        if let Some(lines @ 1..) = self.skip_rows.filter(|_| options.skip_rows.is_none()) {
            notes.push(format!(
                "passed over {lines} line{} above the table",
                if lines == 1 { "" } else { "s" }
            ));
        }
        if self.header == Some(false) && options.header.is_none() {
            notes.push("the first row is read as data, not as a header".into());
        }
        let renamed = self.names.iter().filter(|(old, new)| !old.is_empty() && old != new);
        notes.extend(
            renamed.map(|(old, new)| format!("column {} is named {}", excerpt(old), excerpt(new))),
        );
        notes.iter().map(|note| format!("{}: {note}.", self.file)).collect()
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub fields: Vec<Field>,
    pub files: Vec<Detected>,
    pub decimal_mark: Option<char>,
    pub date_format: Option<&'static str>,
    pub notes: Vec<String>,
    /// Whether some columns use another convention than `decimal_mark` and `date_format`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_mixed: bool,
    /// Whether a JSON key got its column's name only because of another key in the files.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_aliases: bool,
}

/// The start of a record, at which a file can be split: a byte offset and its line in text, or a
/// row number in Parquet.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct SplitPoint {
    pub at: u64,
    pub line: u64,
}

#[derive(Clone, Copy, serde::Deserialize)]
pub struct FileSplit {
    pub start: SplitPoint,
    pub end: Option<u64>,
}
