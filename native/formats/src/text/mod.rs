//! Reads CSV and JSON. One task cuts a file into chunks of whole records, and many tasks parse
//! them.
//!
//! *Inference* over a chunk updates an [`InferredSchema`], a [`ParsePlan`] chooses one type for
//! each of its columns, and *parsing* fills arrays of those types. Parsing stops at the first value
//! that would change the inferred schema, and only then does inference run on that chunk. So most
//! text is read once.

#![expect(
    clippy::result_large_err,
    reason = "an error with its offset ends the import, so boxing it would save nothing"
)]

mod builder;
mod candidates;
mod chunker;
mod content;
mod csv;
mod datetime;
mod encoding;
mod fractions;
mod inferred;
mod json;
mod key_lists;
pub mod layout;
mod number;
mod plan;
mod records;
mod rows;
mod scalar;
mod search;
pub mod sheet;
mod spellings;

use std::{ops::Range, sync::Arc};

use lancewright_file::Error;

pub use chunker::open;
pub use inferred::InferredSchema;
pub use key_lists::KeyLists;
pub use plan::ParsePlan;
pub use rows::{
    Outcome, RecordSpan, Reject, Rows, infer, infer_partition_values, parse, parse_partition_values,
};
pub use spellings::Spellings;

use self::search::find_any;
use crate::options::Options;

/// The size limit of one record: a CSV row including its quoted line ends, or one JSON object.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// What the consumer of an import takes besides plain columns.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BatchLayout {
    /// Whether the mostly null fields of wide JSON objects may be run-end encoded.
    allows_runs: bool,
    key_lists: Option<KeyLists>,
}

impl BatchLayout {
    /// This layout for rows that also get the columns `added`, which their key lists must then name.
    pub fn with_columns(mut self, added: &[crate::types::Field]) -> Self {
        if let Some(lists) = &mut self.key_lists {
            lists.implied.extend(added.iter().map(|field| field.name.clone()));
        }
        self
    }
}

/// A result whose error comes with its byte offset in the text.
type Located<T> = Result<T, (usize, Error)>;

/// Whole records of one file, in UTF-8.
pub struct Chunk {
    pub file: Arc<TextFile>,
    pub bytes: Vec<u8>,
    first_line: u64,
    /// The byte range of each record, or `None` if line ends separate the records.
    spans: Option<Vec<Range<usize>>>,
    /// The bytes of the file that had been read when this chunk was cut, counted before
    /// decompression.
    pub progress: u64,
}

pub struct TextFile {
    pub label: Arc<str>,
    options: Arc<Options>,
    /// The columns of a workbook's sheet.
    sheet: Option<sheet::Sheet>,
    /// The CSV dialect and column names, or `None` for JSON.
    table: Option<csv::Table>,
    /// Whether the caller or a byte-order mark named the encoding. Invalid UTF-8 is then damage to
    /// one record, and otherwise a sign that the whole file has another encoding.
    is_encoding_named: bool,
}

impl TextFile {
    /// The names of a table's columns, and how many of them every record has.
    fn columns(&self) -> (&[String], usize) {
        match (&self.table, &self.sheet) {
            (Some(table), _) => (&table.names, table.width),
            (_, Some(sheet)) => (&sheet.names, sheet.names.len()),
            _ => (&[], 0),
        }
    }
}

impl Chunk {
    /// The line number of the byte at `offset`.
    pub fn line_at(&self, offset: usize) -> u64 {
        self.first_line + count_lines(&self.bytes[..offset])
    }
}

/// A CSV cell or JSON value that has not been converted to a type yet.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    form: Form,
    /// The value's text. For a string or a cell, quotes and escapes have been removed.
    text: &'a [u8],
    /// For a JSON value: its tape, the record's text, and its token's index.
    token: Option<(&'a json::Tape, &'a [u8], usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
    /// A CSV cell, whose text may be of any type.
    Cell,
    /// A quoted cell that would be null without its quotes, such as `""`. It is text in a string
    /// column, and null in any other.
    Blank,
}

impl<'a> Value<'a> {
    fn new(form: Form, text: &'a [u8]) -> Self {
        Self { form, text, token: None }
    }
}

/// The settings that affect how a value's text is read.
#[derive(Clone, Copy)]
struct Context<'a> {
    options: &'a Options,
    /// The delimiter, for CSV. It indicates which decimal mark is likely.
    delimiter: Option<u8>,
}

/// Counts the line ends in `text`: LF, CRLF and a lone CR.
fn count_lines(text: &[u8]) -> u64 {
    let is_alone = |&at: &usize| text.get(at + 1) != Some(&b'\n');
    (memchr::memchr_iter(b'\n', text).count()
        + memchr::memchr_iter(b'\r', text).filter(is_alone).count()) as u64
}
