//! CSV and JSON. One task cuts a file into chunks of whole records, and many parse them.
//!
//! A *survey* of a chunk learns the [`Shape`] of its values, a [`Plan`] settles the types for a
//! shape, and *parsing* fills arrays of those types. Parsing stops at the first value that a survey
//! would have learnt from, so most chunks are parsed without ever being surveyed.

mod builder;
mod csv;
mod cutter;
mod encoding;
mod json;
mod leaf;
mod moment;
mod number;
mod plan;
mod profile;
mod rows;
mod shape;

use std::{ops::Range, sync::Arc};

pub use cutter::open;
pub use plan::Plan;
pub use rows::{Outcome, Place, Reject, Rows, parse, parse_named, survey, survey_named};
pub use shape::Shape;

use crate::import::Options;

/// One record: a line of CSV with all its quoted line ends, or one JSON object.
const MAX_RECORD_BYTES: usize = 64 << 20;

/// Whole records of one file, in UTF-8.
pub struct Chunk {
    pub file: Arc<TextFile>,
    pub bytes: Vec<u8>,
    first_line: u64,
    /// Where the records are, unless line ends part them.
    spans: Option<Vec<Range<usize>>>,
    /// The bytes of the file that have been read with it, as they are stored.
    pub progress: u64,
}

pub struct TextFile {
    pub label: Arc<str>,
    options: Arc<Options>,
    /// `None` for JSON.
    table: Option<csv::Table>,
}

impl Chunk {
    /// The line of the byte at `offset`.
    pub fn line_at(&self, offset: usize) -> u64 {
        self.first_line + count_lines(&self.bytes[..offset])
    }
}

/// A value as it is spelt.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    form: Form,
    /// A string or a cell is out of its quotes and escapes.
    text: &'a [u8],
    /// The tape of a JSON value, and its place there.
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
    /// Of CSV: it may spell anything.
    Cell,
    /// A cell that is text among text, and null among other values, as `""` is.
    Blank,
}

impl<'a> Value<'a> {
    fn new(form: Form, text: &'a [u8]) -> Self {
        Self { form, text, token: None }
    }
}

/// What is needed to read a value besides its text.
#[derive(Clone, Copy)]
struct Context<'a> {
    options: &'a Options,
    /// Of CSV. It tells which decimal mark is likely.
    delimiter: Option<u8>,
}

/// Counts line ends of all three kinds.
fn count_lines(text: &[u8]) -> u64 {
    let is_alone = |&at: &usize| text.get(at + 1) != Some(&b'\n');
    (memchr::memchr_iter(b'\n', text).count()
        + memchr::memchr_iter(b'\r', text).filter(is_alone).count()) as u64
}

/// Where the first of three bytes is, from `at` on, or the end. Quicker than `memchr` on short values.
#[inline]
fn find_any(text: &[u8], mut at: usize, wanted: [u8; 3]) -> usize {
    while let Some(word) = text.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*word);
        let found =
            wanted.iter().fold(0, |found, &byte| found | bytes_below(word ^ repeated(byte), 1));
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    (at..text.len()).find(|&at| wanted.contains(&text[at])).unwrap_or(text.len())
}

const fn repeated(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

/// The lowest bit that is set lies in the first byte of `word` that is less than `bound`.
const fn bytes_below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(repeated(bound)) & !word & repeated(0x80)
}
