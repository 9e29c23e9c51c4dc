//! Splits CSV text into records and cells.
//!
//! A quote is special only at the start of a cell, so `5" pipe` needs no quoting. Inside a quoted
//! cell, a quote is doubled.

mod sample;
mod sniff;

use std::ops::Range;

pub use sniff::sniff;

use super::{Form, Value, find_any};
use crate::{options::Options, types::MAX_FIELDS};

/// The delimiter of a file with one column. A newline ends a cell anyway, so it splits nothing.
const ONE_COLUMN: u8 = b'\n';

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Whether spaces around a cell are removed.
    pub trims: bool,
}

pub struct Table {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The number of cells that a record must have. Any further `names` are for empty cells at the
    /// end of the header, and become columns only if a record has a value there.
    pub width: usize,
}

/// The cells of one record.
#[derive(Default)]
pub struct Cells {
    cells: Vec<Cell>,
    unescaped: Vec<u8>,
    /// Whether something other than a delimiter follows a closing quote.
    pub has_stray_quote: bool,
}

#[derive(Clone)]
struct Cell {
    range: Range<usize>,
    is_quoted: bool,
    /// Whether the cell had doubled quotes. If so, `range` refers to `Cells::unescaped`.
    had_escapes: bool,
}

impl Dialect {
    /// Returns the length of the complete records at the start of `text`, and the offset of a quote
    /// that is never closed.
    pub fn whole_records(self, text: &[u8]) -> (usize, Option<usize>) {
        let (mut whole, mut outside) = (0, 0);
        let mut quotes =
            self.quote.into_iter().flat_map(|quote| memchr::memchr_iter(quote, text)).peekable();
        let mut last_run = 0..0;
        let after_line = |run: Range<usize>| {
            memchr::memrchr2(b'\n', b'\r', &text[run.clone()]).map(|end| run.start + end + 1)
        };
        while let Some(open) = quotes.next() {
            let before = text[..open].iter().rev().find(|&&byte| !(self.trims && byte == b' '));
            if before.is_some_and(|byte| ![self.delimiter, b'\n', b'\r'].contains(byte)) {
                continue;
            }
            // Only a delimiter lies between most quoted cells, and then there is no line end to
            // search for.
            if open - outside > 1 || (open > outside && text[outside] < b' ') {
                whole = after_line(last_run).unwrap_or(whole);
                last_run = outside..open;
            }
            outside = loop {
                let Some(close) = quotes.next() else {
                    return (after_line(last_run).unwrap_or(whole), Some(open));
                };
                if quotes.next_if_eq(&(close + 1)).is_none() {
                    break close + 1;
                }
            };
        }
        (after_line(outside..text.len()).or_else(|| after_line(last_run)).unwrap_or(whole), None)
    }

    /// Reads the record at `at` into `out`. Returns the offsets of its end and of the next record.
    pub fn read(self, text: &[u8], mut at: usize, out: &mut Cells) -> (usize, usize) {
        out.cells.clear();
        out.unescaped.clear();
        out.has_stray_quote = false;
        let stops = [self.delimiter, b'\n', b'\r'];
        loop {
            while self.trims && text.get(at) == Some(&b' ') {
                at += 1;
            }
            let cell;
            if let Some(quote) = self.quote.filter(|quote| text.get(at) == Some(quote)) {
                let after;
                (cell, after) = out.read_quoted(text, at + 1, quote);
                at = find_any(text, after, stops);
                out.has_stray_quote |= text[after..at].iter().any(|&byte| byte != b' ');
            } else {
                let mut range = at..find_any(text, at, stops);
                at = range.end;
                while self.trims && !range.is_empty() && text[range.end - 1] == b' ' {
                    range.end -= 1;
                }
                cell = Cell { range, is_quoted: false, had_escapes: false };
            }
            // Cells past the limit share one slot, which keeps a non-empty one so that the record
            // is refused.
            if out.cells.len() <= MAX_FIELDS {
                out.cells.push(cell);
            } else if !cell.range.is_empty() {
                out.cells[MAX_FIELDS] = cell;
            }
            match text.get(at) {
                None => return (at, at),
                Some(b'\r') if text.get(at + 1) == Some(&b'\n') => return (at, at + 2),
                Some(b'\r' | b'\n') => return (at, at + 1),
                Some(_) => at += 1,
            }
        }
    }
}

impl Cells {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    #[inline]
    pub fn text<'a>(&'a self, text: &'a [u8], index: usize) -> &'a [u8] {
        let cell = &self.cells[index];
        &(if cell.had_escapes { &self.unescaped } else { text })[cell.range.clone()]
    }

    #[inline]
    pub fn value<'a>(&'a self, text: &'a [u8], index: usize, options: &Options) -> Value<'a> {
        let (text, is_quoted) = (self.text(text, index), self.cells[index].is_quoted);
        let form = match &options.null_values {
            _ if text.is_empty() => Form::Blank,
            Some(words) if words.iter().any(|word| word.as_bytes() == text) => Form::Blank,
            None if text == b"\\N" => Form::Blank,
            _ => Form::Cell,
        };
        Value::new(if form == Form::Blank && !is_quoted { Form::Null } else { form }, text)
    }

    /// The number of cells up to the last one that is not blank.
    pub fn extent(&self, text: &[u8]) -> usize {
        (0..self.len())
            .rfind(|&index| !self.text(text, index).trim_ascii().is_empty())
            .map_or(0, |last| last + 1)
    }

    /// Whether the record is an empty line, or has only delimiters. A quoted empty cell makes it a
    /// row.
    #[inline]
    pub fn is_blank(&self, text: &[u8]) -> bool {
        // DOS tools end a file with Ctrl-Z.
        let is_empty = |cell: &Cell| matches!(text[cell.range.clone()].trim_ascii(), b"" | b"\x1a");
        self.cells.iter().all(|cell| !cell.is_quoted && is_empty(cell))
    }

    /// Reads a quoted cell whose text begins at `start`. Returns the cell, and the offset after its
    /// closing quote.
    fn read_quoted(&mut self, text: &[u8], start: usize, quote: u8) -> (Cell, usize) {
        let next_quote = |from| find_any(text, from, [quote; 3]);
        let (mut from, mut close, first) = (start, next_quote(start), self.unescaped.len());
        while text.get(close + 1) == Some(&quote) {
            self.unescaped.extend_from_slice(&text[from..=close]);
            from = close + 2;
            close = next_quote(from);
        }
        let had_escapes = from > start;
        if had_escapes {
            self.unescaped.extend_from_slice(&text[from..close]);
        }
        let range = if had_escapes { first..self.unescaped.len() } else { start..close };
        (Cell { range, is_quoted: true, had_escapes }, text.len().min(close + 1))
    }
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn cells_round_trip_and_any_prefix_is_cut_between_records() {
        check(3000, |rng| {
            let dialect =
                Dialect { delimiter: pick(rng, b",;\t"), quote: Some(b'"'), trims: false };
            let (mut text, mut records, mut ends) = (Vec::new(), Vec::new(), vec![0]);
            for _ in 0..rng.usize(1..6) {
                let record: Vec<Vec<u8>> = (0..rng.usize(2..5))
                    .map(|_| {
                        (0..rng.usize(..12)).map(|_| pick(rng, b"abcdefgh \",;\t\n\r")).collect()
                    })
                    .collect();
                let cells = record.iter().map(|cell| {
                    let is_special = |byte: &u8| [dialect.delimiter, b'\n', b'\r'].contains(byte);
                    match cell.starts_with(b"\"") || cell.iter().any(is_special) || rng.bool() {
                        true => {
                            format!("\"{}\"", String::from_utf8_lossy(cell).replace('"', "\"\""))
                                .into()
                        }
                        false => cell.clone(),
                    }
                });
                text.extend(cells.collect::<Vec<_>>().join(&dialect.delimiter));
                text.push(pick(rng, b"\n\r"));
                ends.push(text.len());
                records.push(record);
            }
            let mut cells = Cells::default();
            for (record, span) in records.iter().zip(ends.windows(2)) {
                assert_eq!(dialect.read(&text, span[0], &mut cells), (span[1] - 1, span[1]));
                assert!((0..cells.len()).map(|index| cells.text(&text, index)).eq(record));
            }
            for length in 0..=text.len() {
                let last_end = ends[ends.partition_point(|&end| end <= length) - 1];
                assert_eq!(
                    dialect.whole_records(&text[..length]).0,
                    last_end,
                    "{:?}",
                    String::from_utf8_lossy(&text[..length])
                );
            }
        });
    }
}
