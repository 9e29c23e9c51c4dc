//! Checks each record of a CSV file against its table, and against the guesses that were made from
//! the file's start.
//!
//! An ordinary record costs a few comparisons. Another dialect is tried only on a record that is
//! malformed, or that has a backslash or a quote while those are in doubt.

use std::{cell::OnceCell, ops::Range};

use lancewright_file::{Error, Phrase, Term, phrase};
use memchr::{memchr, memchr2, memmem};

use super::{
    Cells, Dialect, Flaw, Table, escapes::is_escaped, quoting::QuotingSigns, readings::Choice,
};
use crate::{
    errors::{excerpt, invalid},
    options::{Escape, Options},
    text::{
        Context,
        candidates::{Class, TypeCandidates},
        count_lines, find_any,
        layout::header_or_data,
    },
};

/// What was guessed from a file's start, and could be wrong.
#[derive(Default)]
pub struct Guesses {
    /// Whether it is open if quotes enclose cells.
    pub quoting: bool,
    /// The dialect of the text dump that the file may be.
    pub dump: Option<Dialect>,
    /// The cells of a first row that was guessed to be a header.
    pub header: Vec<String>,
    /// The columns whose cells in that row made it a header, by being unlike the values below.
    pub header_signs: Vec<usize>,
    /// The columns of numbers, dates or booleans.
    pub typed_columns: Vec<usize>,
    /// In a tab-separated file: the columns that have text without quotes.
    pub bare_columns: Vec<usize>,
}

pub enum Verdict {
    Row,
    /// An empty row, which is passed over.
    Blank,
    /// A bad row. The error's message is a clause without a full stop.
    Bad(Box<Error>),
    /// The record shows that the file may have been read wrongly, which fails the import.
    Doubt(Box<Error>),
}

/// Checks the records of one chunk.
pub struct Checker<'a> {
    table: &'a Table,
    text: &'a [u8],
    options: &'a Options,
    /// Whether the text has a backslash that may be an escape.
    has_backslashes: bool,
    /// Whether the text has a quote, though the file was guessed not to quote its cells.
    has_bare_quotes: bool,
    /// The offset from which empty lines are passed over. Before it they are nulls.
    blanks_from: usize,
    signs: OnceCell<QuotingSigns>,
}

impl Table {
    pub fn checker<'a>(&'a self, text: &'a [u8], options: &'a Options) -> Checker<'a> {
        let is_bare = self.guesses.quoting && self.dialect.quote.is_none();
        let keeps_blanks = self.names.len() == 1 && self.dialect.escape != Escape::Text;
        Checker {
            table: self,
            text,
            options,
            has_backslashes: options.escape.is_none() && memchr(b'\\', text).is_some(),
            has_bare_quotes: is_bare && memchr(b'"', text).is_some(),
            blanks_from: if keeps_blanks { self.settled_length(text) } else { 0 },
            signs: OnceCell::new(),
        }
    }

    /// The error for a quote that is still open at the end of `text`, which starts with its record.
    pub fn unclosed_quote(&self, text: &[u8], options: &Options) -> Error {
        let line = 0..find_any(text, 0, *b"\n\r\r");
        let mut ways = self.checker(text, options).ways_out(&line, true);
        if ways.is_empty() && options.quote.is_none() {
            ways.push(phrase![
                "if cells are never quoted, pass ",
                Term::option("quote").set_to("")
            ]);
        }
        let error = invalid("a quote is opened and never closed.");
        let error = ways.into_iter().fold(error, Error::with_remedy);
        error.with_remedy("if the file is not cut short, close the quote")
    }
}

impl Checker<'_> {
    /// Judges the record at `span`, which the table's dialect has read into `cells`.
    #[inline(always)]
    pub fn check(&self, span: &Range<usize>, cells: &Cells) -> Verdict {
        let Guesses { quoting, header, header_signs, .. } = &self.table.guesses;
        if span.start >= self.blanks_from && cells.is_blank(self.text) {
            return Verdict::Blank;
        }
        let fits = self.fits(cells);
        if (!fits || self.has_backslashes || self.has_bare_quotes || (*quoting && cells.has_quotes))
            && let Some(error) = self.doubt(span, cells)
        {
            return Verdict::Doubt(Box::new(error));
        }
        if !fits {
            return Verdict::Bad(Box::new(self.bad_record(span, cells)));
        }
        let is_name = |&column: &usize| {
            column < cells.len() && cells.text(self.text, column) == header[column].as_bytes()
        };
        match !header_signs.is_empty() && header_signs.iter().all(is_name) {
            true => self.repeated_header(cells),
            false => Verdict::Row,
        }
    }

    /// The error for a record that another dialect reads differently, and no worse.
    pub(super) fn doubt(&self, span: &Range<usize>, cells: &Cells) -> Option<Error> {
        let record = &self.text[span.clone()];
        let has_backslash = self.has_backslashes && memchr(b'\\', record).is_some();
        let escapes = has_backslash.then(|| {
            self.doubt_backslash_quotes(span)
                .or_else(|| self.doubt_dump(span, cells))
                .or_else(|| self.doubt_doubled_backslashes(span, cells))
        });
        escapes.flatten().or_else(|| match self.table.dialect.quote {
            _ if self.options.quote.is_some() => None,
            Some(_) => self.doubt_quoted(span, cells),
            None => self.doubt_bare(span),
        })
    }

    fn signs(&self) -> QuotingSigns {
        *self.signs.get_or_init(|| QuotingSigns::of(self.text, self.table.dialect))
    }

    #[inline]
    fn fits(&self, cells: &Cells) -> bool {
        let Table { width, names, .. } = self.table;
        cells.flaw.is_none()
            && (cells.len() >= *width || self.options.pad_rows)
            && (cells.len() <= names.len() || cells.extent(self.text) <= names.len())
    }

    /// Whether `dialect` reads a good record at `at`, if the text ends at `end`.
    fn fits_as(&self, dialect: Dialect, at: usize, end: usize) -> bool {
        let mut cells = Cells::default();
        dialect.read(&self.text[..end], at, &mut cells);
        self.fits(&cells) && cells.len() >= self.table.width
    }

    /// The dialect with `\"` for a quote, if it reads a good record at `span`.
    fn backslash_dialect(&self, span: &Range<usize>) -> Option<Dialect> {
        let guessed = self.options.quote.is_none().then_some(b'"');
        let quote = self.table.dialect.quote.or(guessed)?;
        memmem::find(&self.text[span.clone()], &[b'\\', quote])?;
        let other = Dialect { quote: Some(quote), escape: Escape::Backslash, ..self.table.dialect };
        self.fits_as(other, span.start, self.text.len()).then_some(other)
    }

    fn doubt_backslash_quotes(&self, span: &Range<usize>) -> Option<Error> {
        let other = self.backslash_dialect(span)?;
        Choice::Escape.between([other, self.table.dialect], self.text, span.start)
    }

    /// Doubts a quoted cell with `\\`, which is how Spark writes one backslash there.
    fn doubt_doubled_backslashes(&self, span: &Range<usize>, cells: &Cells) -> Option<Error> {
        cells.quoted().find(|&index| cells.text(self.text, index).contains(&b'\\'))?;
        let (signs, dialect) = (self.signs(), self.table.dialect);
        let spark = Dialect { escape: Escape::Backslash, ..dialect };
        (!signs.has_doubled_quote && !signs.has_lone_backslash)
            .then(|| Choice::Escape.between([spark, dialect], self.text, span.start))?
    }

    fn doubt_dump(&self, span: &Range<usize>, cells: &Cells) -> Option<Error> {
        let (dump, text) = (self.table.guesses.dump?, self.text);
        // MySQL writes a line end in a value as a backslash and the line end itself. One of the two
        // lines then lacks cells.
        let is_plausible = if is_escaped(text, span.end) && span.end + 1 < text.len() {
            let next = &text[span.end + 1..find_any(text, span.end + 1, [b'\n'; 3])];
            cells.len() < self.table.width
                || memchr::memchr_iter(dump.delimiter, next).all(|at| is_escaped(next, at))
        } else {
            let has_escapes = |index| {
                let cell = cells.text(text, index);
                cell.contains(&b'\\') && cell != b"\\N"
            };
            (0..cells.len()).any(has_escapes) && self.fits_as(dump, span.start, span.end)
        };
        let dialects = is_plausible.then_some([dump, self.table.dialect])?;
        let error = Choice::Escape.between(dialects, text, span.start)?;
        let spark = Choice::Escape.setting(Dialect { escape: Escape::Backslash, ..dump });
        Some(error.with_remedy(phrase![spark, " if only quoted cells have escapes"]))
    }

    /// Doubts a record whose quotes may be plain text. Two such quotes swallow the rows between them.
    fn doubt_quoted(&self, span: &Range<usize>, cells: &Cells) -> Option<Error> {
        let (dialect, record) = (self.table.dialect, &self.text[span.clone()]);
        let (is_open, fits) = (self.table.guesses.quoting, self.fits(cells));
        let is_doubtful = match memchr2(b'\n', b'\r', record) {
            _ if !cells.has_quotes => false,
            Some(_) if fits && self.table.width == 1 => is_open && self.may_be_lines(span, cells),
            Some(_) if fits => is_open && !self.looks_quoted(cells),
            Some(_) => true,
            // Tab-separated files are often written without quoting.
            None if fits => is_open && self.has_needless_quotes(cells),
            None => is_open && dialect.delimiter == b'\t',
        };
        let bare = Dialect { quote: None, ..dialect };
        (is_doubtful && self.are_rows(bare, span))
            .then(|| Choice::Quote.between([bare, dialect], self.text, span.start))?
    }

    fn doubt_bare(&self, span: &Range<usize>) -> Option<Error> {
        let quoted = Dialect { quote: Some(b'"'), ..self.table.dialect };
        let is_doubtful = self.has_bare_quotes
            && memchr(b'"', &self.text[span.clone()]).is_some()
            && self.fits_as(quoted, span.start, span.end);
        is_doubtful
            .then(|| Choice::Quote.between([self.table.dialect, quoted], self.text, span.start))?
    }

    /// Whether the quoted lines of a file with one column may each be a row. There any line would be
    /// a good row, so it takes more to doubt them: over two lines, or an inch mark such as `7"`.
    fn may_be_lines(&self, span: &Range<usize>, cells: &Cells) -> bool {
        let cell = cells.text(self.text, 0);
        // Spreadsheets end a line in a cell with LF, and a row with CRLF.
        let ends_differ = self.text[span.end..].starts_with(b"\r\n") && !cell.contains(&b'\r');
        let is_odd = count_lines(cell) > 1 || cell.last().is_some_and(u8::is_ascii_digit);
        is_odd && !ends_differ && !self.signs().has_doubled_quote && !self.signs().has_quoted_comma
    }

    /// Whether a cell has quotes that no writer would add, in a column whose other text has none.
    fn has_needless_quotes(&self, cells: &Cells) -> bool {
        let context = Context { options: self.options, delimiter: Some(b'\t') };
        let is_needless = |column: usize| {
            let value = cells.value(self.text, column, self.options);
            self.table.guesses.bare_columns.contains(&column)
                && !value.text.iter().any(|byte| b"\t,;".contains(byte))
                && value.text.trim_ascii() == value.text
                && TypeCandidates::class_of(value, context) == Class::Text
        };
        cells.quoted().any(is_needless) && !self.signs().has_doubled_quote
    }

    /// Whether a record's quotes look like real CSV quoting: a cell has an escaped quote, or each
    /// delimiter inside a cell is followed by a space or a line end, as in prose.
    fn looks_quoted(&self, cells: &Cells) -> bool {
        let Dialect { delimiter, trims, .. } = self.table.dialect;
        let is_prose = |index| {
            let cell = cells.text(self.text, index);
            let mut marks = memchr::memchr_iter(delimiter, cell);
            marks.all(|at| matches!(cell.get(at + 1), Some(b' ' | b'\n' | b'\r')))
        };
        cells.cells.iter().any(|cell| cell.had_escapes)
            || (!trims && b",;".contains(&delimiter) && (0..cells.len()).all(is_prose))
    }

    /// Whether `dialect` reads over three quarters of the lines in `span` as rows of the table, with
    /// values of their columns' types.
    fn are_rows(&self, dialect: Dialect, span: &Range<usize>) -> bool {
        let (text, options) = (&self.text[..span.end], self.options);
        let context = Context { options, delimiter: Some(dialect.delimiter) };
        let (mut at, mut cells, mut lines, mut rows) = (span.start, Cells::default(), 0, 0);
        while at < span.end {
            at = dialect.read(text, at, &mut cells).1;
            let is_typed = |&column: &usize| {
                TypeCandidates::class_of(cells.value(text, column, options), context) != Class::Text
            };
            let is_row = self.fits(&cells)
                && cells.len() >= self.table.width
                && self.table.guesses.typed_columns.iter().all(is_typed);
            lines += usize::from(!cells.is_blank(text));
            rows += usize::from(is_row && !cells.is_blank(text));
        }
        rows * 4 > lines * 3
    }

    /// The options under which the record at `span` would be a good one.
    fn ways_out(&self, span: &Range<usize>, has_quotes: bool) -> Vec<Phrase> {
        let (dialect, record) = (self.table.dialect, &self.text[span.clone()]);
        let line_end = find_any(self.text, span.start, *b"\n\r\r");
        let mut ways = Vec::new();
        let mut offer = |condition: &str, choice: Choice, other: Dialect| {
            ways.push(phrase![format!("if {condition}, pass "), choice.setting(other)]);
        };
        if dialect.escape == Escape::Double && record.contains(&b'\\') {
            let dump = Dialect { quote: None, escape: Escape::Text, ..dialect };
            if has_quotes && memmem::find(record, b"\\\"").is_some() {
                let other = Dialect { escape: Escape::Backslash, ..dialect };
                offer("a backslash escapes a quote", Choice::Escape, other);
            } else if !has_quotes && self.fits_as(dump, span.start, span.end) {
                offer("the file is a database's text dump", Choice::Escape, dump);
            }
        }
        if self.options.quote.is_none() {
            let [bare, single, double] =
                [None, Some(b'\''), Some(b'"')].map(|quote| Dialect { quote, ..dialect });
            if has_quotes && self.fits_as(bare, span.start, line_end) {
                offer("cells are never quoted", Choice::Quote, bare);
            } else if !has_quotes && self.fits_as(single, span.start, span.end) {
                offer("apostrophes enclose cells", Choice::Quote, single);
            } else if dialect.quote.is_none() && record.contains(&b'"') {
                offer("quotes enclose cells", Choice::Quote, double);
            }
        }
        ways
    }

    #[cold]
    fn bad_record(&self, span: &Range<usize>, cells: &Cells) -> Error {
        let (count, width) = (cells.len(), self.table.width);
        let mut ways = self.ways_out(span, cells.has_quotes);
        let problem = match cells.flaw {
            Some(Flaw::UnknownEscape) => "a backslash starts no escape of a text dump".into(),
            Some(_) => {
                "text follows a closing quote, so a quote inside a cell is not escaped".into()
            }
            None => {
                if count < width {
                    let pad = Term::option("padRows").set_to(true);
                    ways.push(phrase!["pass ", pad, " to fill short records with nulls"]);
                }
                if count == 1 {
                    let skip = Term::option("onBadRow");
                    ways.push(phrase!["if it is a footer or a comment, skip it with ", skip]);
                }
                let record = excerpt(&self.text[span.clone()]);
                let cells = if count == 1 { "cell" } else { "cells" };
                format!(
                    "the record {record} has {count} {cells}, but the table has {width} columns"
                )
            }
        };
        ways.into_iter().fold(invalid(problem), Error::with_remedy)
    }

    /// Judges a record that has the very cells for which the first row was taken for a header.
    #[cold]
    fn repeated_header(&self, cells: &Cells) -> Verdict {
        let Guesses { header, typed_columns, .. } = &self.table.guesses;
        let is_copy = (0..cells.len().min(header.len()))
            .all(|column| cells.text(self.text, column) == header[column].as_bytes());
        if is_copy && typed_columns.len() > 1 {
            return Verdict::Bad(Box::new(invalid("the record repeats the header")));
        }
        let first = excerpt(header.join(", "));
        let problem = format!("this record is like the first row, {first}, which so may be data.");
        Verdict::Doubt(Box::new(header_or_data(problem)))
    }
}
