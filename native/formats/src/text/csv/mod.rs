//! Splits CSV text into records and cells.
//!
//! A quote is special only at the start of a cell, so `5" pipe` needs no quoting. Inside a quoted
//! cell, a quote is doubled, unless the dialect has backslash escapes.

mod check;
mod delimiter;
mod escapes;
mod quoting;
mod readings;
mod sample;
mod sniff;

use std::ops::{ControlFlow, Range};

use check::Guesses;
pub use check::Verdict;
use escapes::is_escaped;
pub use sniff::sniff;

use super::{Form, Value, find_any, search::mark_any};
use crate::{
    options::{Escape, Options},
    types::MAX_FIELDS,
};

/// The delimiter of a file with one column. A newline ends a cell anyway, so it splits nothing.
const ONE_COLUMN: u8 = b'\n';

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Escape,
    /// Whether spaces around a cell are removed.
    pub trims: bool,
}

pub struct Table {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// The number of cells that a record must have. Any further `names` are for empty cells at the
    /// end of the header, and become columns only if a record has a value there.
    pub width: usize,
    guesses: Guesses,
}

/// The cells of one record.
#[derive(Default)]
pub struct Cells {
    cells: Vec<Cell>,
    unescaped: Vec<u8>,
    flaw: Option<Flaw>,
    /// Whether any cell is in quotes.
    has_quotes: bool,
    /// Whether the record is of a text dump, in which `\N` is null whatever the words for null are.
    is_dump: bool,
}

/// Why a record breaks the rules of its dialect.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    /// Something other than a delimiter follows a closing quote.
    StrayQuote,
    UnclosedQuote,
    UnknownEscape,
}

#[derive(Clone)]
struct Cell {
    range: Range<usize>,
    is_quoted: bool,
    /// Whether the cell had doubled quotes or escapes. If so, `range` refers to `Cells::unescaped`.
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
        let is_separator = |at: usize| match self.escape {
            Escape::Text => text[at] != b'\r' && !is_escaped(text, at),
            _ => true,
        };
        let after_line = |run: Range<usize>| {
            let ends = memchr::memrchr2_iter(b'\n', b'\r', &text[run.clone()]);
            ends.map(|end| run.start + end).find(|&end| is_separator(end)).map(|end| end + 1)
        };
        while let Some(open) = quotes.next() {
            let before = text[..open].iter().rposition(|&byte| !(self.trims && byte == b' '));
            let ends_cell =
                |at: usize| [self.delimiter, b'\n', b'\r'].contains(&text[at]) && is_separator(at);
            if !before.is_none_or(ends_cell) {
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
                let is_text = match self.escape {
                    Escape::Double => quotes.next_if_eq(&(close + 1)).is_some(),
                    _ => is_escaped(text, close),
                };
                if !is_text {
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
        (out.flaw, out.has_quotes, out.is_dump) = (None, false, self.escape == Escape::Text);
        if out.is_dump {
            return self.read_dump(text, at, out);
        }
        if !self.trims {
            match self.read_unquoted(text, at, out) {
                ControlFlow::Break(end) => return (end, end + line_end_length(&text[end..])),
                ControlFlow::Continue(cell) => at = cell,
            }
        }
        let stops = [self.delimiter, b'\n', b'\r'];
        loop {
            while self.trims && text.get(at) == Some(&b' ') {
                at += 1;
            }
            let cell;
            if let Some(quote) = self.quote.filter(|quote| text.get(at) == Some(quote)) {
                let after;
                (cell, after) = match self.escape {
                    Escape::Double => out.read_quoted(text, at + 1, quote),
                    _ => self.read_backslashed(text, at + 1, quote, out),
                };
                at = find_any(text, after, stops);
                out.end_quoted(&text[after..at]);
            } else {
                let mut range = at..find_any(text, at, stops);
                at = range.end;
                while self.trims && !range.is_empty() && text[range.end - 1] == b' ' {
                    range.end -= 1;
                }
                cell = Cell { range, is_quoted: false, had_escapes: false };
            }
            out.push(cell);
            match text.get(at) {
                None => return (at, at),
                Some(b'\r' | b'\n') => return (at, at + line_end_length(&text[at..])),
                Some(_) => at += 1,
            }
        }
    }

    /// The fast path of [`Self::read`], which finds the ends of several cells in one step. Breaks with
    /// the record's end, or continues at the first cell that is quoted or near the end of `text`.
    #[inline(always)]
    fn read_unquoted(
        self,
        text: &[u8],
        mut start: usize,
        out: &mut Cells,
    ) -> ControlFlow<usize, usize> {
        let is_quoted = |start: usize| text.get(start).copied() == self.quote;
        let mut at = start;
        while !is_quoted(start)
            && let Some(block) = text[at..].first_chunk()
        {
            let mut ends = mark_any(block, [self.delimiter, b'\n', b'\r']);
            while ends != 0 && !is_quoted(start) {
                let offset = ends.trailing_zeros() as usize;
                out.push(Cell { range: start..at + offset, is_quoted: false, had_escapes: false });
                if matches!(block[offset], b'\n' | b'\r') {
                    return ControlFlow::Break(at + offset);
                }
                (start, ends) = (at + offset + 1, ends & (ends - 1));
            }
            at += block.len();
        }
        ControlFlow::Continue(start)
    }
}

impl Table {
    /// In a table of one column an empty line is a null, unless only empty lines follow it. Returns
    /// the length of `text` without the lines that may prove to be such.
    pub fn settled_length(&self, text: &[u8]) -> usize {
        if self.names.len() != 1 || self.dialect.escape == Escape::Text {
            return text.len();
        }
        let Some(last) = text.iter().rposition(|byte| !b" \t\r\n\x1a".contains(byte)) else {
            return 0;
        };
        let end = find_any(text, last, *b"\n\r\r");
        end + line_end_length(&text[end..])
    }
}

/// The length of the line end with which `text` starts. Python's `csv` module ends lines with
/// `\r\r\n` on Windows, if the file was opened in text mode.
#[inline]
fn line_end_length(text: &[u8]) -> usize {
    match text {
        [] => 0,
        [b'\r', b'\n', ..] => 2,
        [b'\r', b'\r', b'\n', ..] => 3,
        _ => 1,
    }
}

impl Cells {
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    #[inline(always)]
    pub fn text<'a>(&'a self, text: &'a [u8], index: usize) -> &'a [u8] {
        let cell = &self.cells[index];
        &(if cell.had_escapes { &self.unescaped } else { text })[cell.range.clone()]
    }

    #[inline(always)]
    pub fn value<'a>(&'a self, text: &'a [u8], index: usize, options: &Options) -> Value<'a> {
        let (text, is_quoted) = (self.text(text, index), self.cells[index].is_quoted);
        let form = match &options.null_values {
            _ if text.is_empty() => Form::Blank,
            Some(words) if words.iter().any(|word| word.as_bytes() == text) => Form::Blank,
            words if text == b"\\N" && (words.is_none() || self.is_dump) => Form::Blank,
            _ => Form::Cell,
        };
        Value::new(if form == Form::Blank && !is_quoted { Form::Null } else { form }, text)
    }

    /// The indexes of the cells that are in quotes.
    fn quoted(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|&index| self.cells[index].is_quoted)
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

    #[inline(always)]
    fn push(&mut self, cell: Cell) {
        // Cells past the limit share one slot, which keeps a non-empty one so that the record is
        // refused.
        if self.cells.len() <= MAX_FIELDS {
            self.cells.push(cell);
        } else if !cell.range.is_empty() {
            self.cells[MAX_FIELDS] = cell;
        }
    }

    /// Takes note of a quoted cell. `rest` is the text between its closing quote and its end.
    #[inline]
    fn end_quoted(&mut self, rest: &[u8]) {
        self.has_quotes = true;
        if rest.iter().any(|&byte| byte != b' ') {
            self.flaw = Some(Flaw::StrayQuote);
        }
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
        if close == text.len() {
            self.flaw = Some(Flaw::UnclosedQuote);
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
            let escape = pick(rng, &[Escape::Double, Escape::Backslash, Escape::Text]);
            let quote = (escape != Escape::Text || rng.bool()).then_some(b'"');
            let dialect = Dialect { delimiter: pick(rng, b",;\t"), quote, escape, trims: false };
            let (mut text, mut records, mut ends) = (Vec::new(), Vec::new(), vec![0]);
            for _ in 0..rng.usize(1..6) {
                let record: Vec<Vec<u8>> = (0..rng.usize(2..5))
                    .map(|_| {
                        (0..rng.usize(..12)).map(|_| pick(rng, b"abcdefgN \\\",;\t\n\r")).collect()
                    })
                    .collect();
                let cells = record.iter().map(|cell| {
                    let is_special = |byte: &u8| [dialect.delimiter, b'\n', b'\r'].contains(byte);
                    let needs_quotes = cell.starts_with(b"\"") || cell.iter().any(is_special);
                    let quote = quote.filter(|_| needs_quotes || rng.bool());
                    let spelt = cell.iter().flat_map(|&byte| match (escape, byte) {
                        (Escape::Text, b'\r') => b"\\r".to_vec(),
                        (Escape::Text, _) if byte == b'\\' || byte == b'"' || is_special(&byte) => {
                            vec![b'\\', byte]
                        }
                        (Escape::Double, b'"') if quote.is_some() => vec![byte; 2],
                        (Escape::Backslash, b'"' | b'\\') if quote.is_some() => vec![b'\\', byte],
                        _ => vec![byte],
                    });
                    quote.into_iter().chain(spelt).chain(quote).collect::<Vec<_>>()
                });
                text.extend(cells.collect::<Vec<_>>().join(&dialect.delimiter));
                text.push(if escape == Escape::Text { b'\n' } else { pick(rng, b"\n\r") });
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
