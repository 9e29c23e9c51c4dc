//! Detects a CSV file's dialect, title rows and header from its start. What the start leaves open
//! is recorded as [`Guesses`], against which every record is checked.

use std::sync::Mutex;

use lancewright_file::runtime::lock;

use super::{
    Cells, Dialect, Guesses, ONE_COLUMN, Table,
    readings::Choice,
    sample::{Head, Sample},
};
use crate::{
    options::{Detected, Escape, Options},
    text::{
        Located, count_lines,
        encoding::require_utf8,
        layout::{Cell, Class, Layout},
    },
};

/// Detects the table's layout, and records it in `detected`. Returns the table and the offset of
/// its first data row, or `None` if more text is needed.
pub fn sniff(
    text: &[u8],
    is_whole: bool,
    options: &Options,
    detected: &Mutex<Detected>,
) -> Located<Option<(Table, usize)>> {
    let (declared, top) = match text {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ ..=0x7f, b'\r' | b'\n', ..]
        | [b'"', b's', b'e', b'p', b'=', delimiter @ ..=0x7f, b'"', b'\r' | b'\n', ..]
            if !delimiter.is_ascii_alphanumeric() =>
        {
            (Some(*delimiter), after_line(text, 0))
        }
        _ => (None, 0),
    };
    let rows_above = options.skip_rows.unwrap_or(0);
    let start = (0..rows_above.min(text.len())).fold(top, |start, _| after_line(text, start));
    let mut head = Head { text, start, rows_above, is_whole, options };

    let given = options.delimiter.map(|delimiter| delimiter as u8).or(declared);
    let mut sample = match given {
        Some(delimiter) => head.sample_with(delimiter),
        None => head.best_sample()?,
    };
    head.check_escapes(&sample)?;
    if sample.grid.rows.is_empty() {
        let guesses = Guesses::default();
        let table = Table { dialect: sample.dialect, names: Vec::new(), width: 0, guesses };
        return Ok(is_whole.then_some((table, sample.end)));
    }
    let mut first = sample.grid.first_row(options).map_err(|error| sample.locate(error))?;
    if first > 0 {
        (head.start, head.rows_above) =
            (sample.spans[first].start, sample.grid.rows[first].rows_above);
    }
    if given.is_none() && sample.grid.rows[first].cells.len() == 1 {
        let one_column = head.sample(Dialect { delimiter: ONE_COLUMN, ..sample.dialect });
        if !one_column.grid.rows.is_empty() {
            if one_column.grid.class_of(0, 1).is_none() {
                sample
                    .grid
                    .check_lone_cell(first, options)
                    .map_err(|error| sample.locate(error))?;
            }
            (sample, first) = (one_column, 0);
        }
    }
    head.check_quotes(&sample, first)?;
    if sample.dialect.delimiter == b'\t' {
        sample.grid.check_trailing_cells(first, options).map_err(|error| sample.locate(error))?;
    }
    let Layout { has_header, names, width, .. } =
        sample.grid.layout_from(first, options).map_err(|error| sample.locate(error))?;

    let (row, dialect) = (&sample.spans[first], sample.dialect);
    let table = Table {
        dialect,
        names: names.iter().map(|(_, name)| name.clone()).collect(),
        width,
        guesses: head.guesses(&sample, first, has_header, width),
    };
    if has_header {
        require_utf8(&text[row.clone()], true).map_err(|(at, error)| (row.start + at, error))?;
        let (text, mut cells) = (&text[..row.end], Cells::default());
        let (end, _) = dialect.read(text, row.start, &mut cells);
        if let Some(error) = table.checker(text, options).doubt(&(row.start..end), &cells) {
            return Err((row.start, error));
        }
    }

    let data = if has_header { row.end } else { head.start };
    let mut detected = lock(detected);
    detected.delimiter =
        Some(char::from(dialect.delimiter)).filter(|_| dialect.delimiter != ONE_COLUMN);
    detected.quote = Some(dialect.quote.into_iter().map(char::from).collect());
    detected.trim = Some(dialect.trims);
    detected.header = Some(has_header);
    detected.skip_rows = Some(count_lines(&text[top..data.min(row.start)]));
    detected.names = names;
    Ok(Some((table, data)))
}

impl Sample {
    fn locate<E>(&self, (row, error): (usize, E)) -> (usize, E) {
        (self.spans[row].start, error)
    }

    fn cells_from(&self, row: usize) -> impl Iterator<Item = &Cell> + Clone {
        self.grid.rows[row..].iter().flat_map(|row| &row.cells)
    }
}

impl Head<'_> {
    /// Fails if the rows are even only with backslash escapes. Titles and the header cannot be
    /// judged until that is settled.
    fn check_escapes(self, sample: &Sample) -> Located<()> {
        let Self { text, options, .. } = self;
        if options.escape.is_some() || sample.is_even(options) || !text.contains(&b'\\') {
            return Ok(());
        }
        let backslash = Dialect { escape: Escape::Backslash, ..sample.dialect };
        for dialect in [backslash, self.dump_dialect(sample.dialect, false)] {
            let other = self.sample(dialect);
            if other.is_even(options) {
                let spans = &other.spans[other.likely_first_row(options)..];
                let mut escaped = spans.iter().filter(|&span| text[span.clone()].contains(&b'\\'));
                escaped.try_for_each(|span| {
                    let error = Choice::Escape.between([dialect, sample.dialect], text, span.start);
                    error.map_or(Ok(()), |error| Err((span.start, error)))
                })?;
            }
        }
        Ok(())
    }

    /// Fails if every text value is enclosed in a quote that the dialect takes for plain text.
    fn check_quotes(self, sample: &Sample, first: usize) -> Located<()> {
        if self.options.quote.is_some() {
            return Ok(());
        }
        for quote in ['\'', '"'] {
            let opens = |cell: &Cell| !cell.is_quoted && cell.name().starts_with(quote);
            if sample.cells_from(first).filter(|cell| opens(cell)).count() < 2 {
                continue;
            }
            let other = self.sample(Dialect { quote: Some(quote as u8), ..sample.dialect });
            let is_enclosed = |cell: &Cell| cell.is_quoted || cell.class != Class::Text;
            let Some(second) = other.grid.rows.len().checked_sub(1).map(|last| last.min(1)) else {
                continue;
            };
            if other.grid.evenness(0) == 1.0 && other.cells_from(second).all(is_enclosed) {
                other.spans.iter().try_for_each(|span| {
                    let dialects = [other.dialect, sample.dialect];
                    let error = Choice::Quote.between(dialects, self.text, span.start);
                    error.map_or(Ok(()), |error| Err((span.start, error)))
                })?;
            }
        }
        Ok(())
    }

    fn guesses(self, sample: &Sample, first: usize, has_header: bool, width: usize) -> Guesses {
        let (Self { options, .. }, Sample { dialect, grid, .. }) = (self, sample);
        let row = &grid.rows[first];
        // A header in quotes shows that cells are quoted, and so does a delimiter in quotes on one
        // line.
        let protects = |cell: &Cell| {
            cell.is_quoted
                && cell.text.contains(char::from(dialect.delimiter))
                && !cell.text.contains(['\n', '\r'])
        };
        let is_quoted = dialect.escape != Escape::Text
            && ((has_header && row.cells.iter().any(|cell| cell.is_quoted))
                || grid.rows[first..].iter().any(|row| {
                    !row.is_malformed
                        && row.cells.len() == grid.width
                        && row.cells.iter().any(protects)
                }));
        let is_like_dump = [b'\t', ONE_COLUMN].contains(&dialect.delimiter) && !is_quoted;
        let has_dump_nulls =
            sample.cells_from(first).any(|cell| cell.text == "\\N" && !cell.is_quoted);
        let may_be_dump = options.escape.is_none()
            && (is_like_dump || has_dump_nulls)
            && !dialect.rules_out_dump(&self.text[self.start..]);
        let is_typed = |&column: &usize| grid.class_of(column, first + 1).is_some();
        let is_bare = |&column: &usize| {
            let mut cells = grid.rows[first + usize::from(has_header)..]
                .iter()
                .filter_map(|row| row.cells.get(column));
            dialect.delimiter == b'\t'
                && cells.any(|cell| !cell.is_quoted && cell.class == Class::Text)
        };
        Guesses {
            quoting: options.quote.is_none()
                && !is_quoted
                && !(dialect.escape == Escape::Text && is_like_dump),
            dump: may_be_dump.then(|| self.dump_dialect(*dialect, is_quoted)),
            header: row.cells.iter().map(|cell| cell.text.clone()).collect(),
            header_signs: if has_header { grid.header_signs(first, options) } else { Vec::new() },
            typed_columns: (0..width).filter(is_typed).collect(),
            bare_columns: (0..width).filter(is_bare).collect(),
        }
    }

    /// The dialect that the file has if it is a text dump.
    fn dump_dialect(self, dialect: Dialect, is_quoted: bool) -> Dialect {
        let quote = dialect.quote.filter(|_| is_quoted || self.options.quote.is_some());
        Dialect { quote, escape: Escape::Text, trims: self.options.trim == Some(true), ..dialect }
    }
}

fn after_line(text: &[u8], start: usize) -> usize {
    let end = memchr::memchr2(b'\n', b'\r', &text[start..]).map_or(text.len(), |end| start + end);
    text.len().min(end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 })
}
