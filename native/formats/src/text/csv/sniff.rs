//! Detects a CSV file's dialect, title rows and header from its start.

use std::sync::Mutex;

use lancewright_file::{Error, runtime::lock};

use super::{Dialect, ONE_COLUMN, Table, sample::Sample};
use crate::{
    options::{Detected, Options},
    text::{
        count_lines,
        layout::{Layout, Row},
    },
};

/// The candidate delimiters. In a tie the last wins, because it is the least likely to occur in a
/// value.
const DELIMITERS: [u8; 4] = *b",|;\t";

/// A result whose error comes with its byte offset in the text.
type Sniffed<T> = Result<T, (usize, Error)>;

/// Detects the table's layout, and records it in `detected`. Returns the table and the offset of
/// its first data row, or `None` if more text is needed.
pub fn sniff(
    text: &[u8],
    is_whole: bool,
    options: &Options,
    detected: &Mutex<Detected>,
) -> Sniffed<Option<(Table, usize)>> {
    let (declared, top) = match text {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ ..=0x7f, b'\r' | b'\n', ..]
        | [b'"', b's', b'e', b'p', b'=', delimiter @ ..=0x7f, b'"', b'\r' | b'\n', ..]
            if !delimiter.is_ascii_alphanumeric() =>
        {
            (Some(*delimiter), after_line(text, 0))
        }
        _ => (None, 0),
    };
    let start = (0..options.skip_rows.unwrap_or(0).min(text.len()))
        .fold(top, |start, _| after_line(text, start));
    let sniffer = Sniffer { text, start, is_whole, options };

    let given = options.delimiter.map(|delimiter| delimiter as u8).or(declared);
    let candidates = given
        .map_or(DELIMITERS.to_vec(), |given| vec![given])
        .into_iter()
        .map(|delimiter| sniffer.sample(delimiter));
    let mut sample = candidates
        .max_by(|a, b| sniffer.rank(a).total_cmp(&sniffer.rank(b)))
        .expect("there is a delimiter");
    if sample.grid.rows.is_empty() {
        return Ok(is_whole.then(|| {
            (Table { dialect: sample.dialect, names: Vec::new(), width: 0 }, sample.end)
        }));
    }
    let mut first =
        sample.grid.first_row(options).map_err(|(row, error)| (sample.spans[row].start, error))?;
    if given.is_none() && sample.grid.rows[first].cells.len() == 1 {
        let dialect = Dialect { delimiter: ONE_COLUMN, ..sample.dialect };
        let one_column = Sample::read(text, sample.spans[first].start, is_whole, dialect, options);
        if !one_column.grid.rows.is_empty() {
            (sample, first) = (one_column, 0);
        }
    }
    let Layout { has_header, names, width, .. } = sample
        .grid
        .layout_from(first, options)
        .map_err(|(row, error)| (sample.spans[row].start, error))?;
    let row = &sample.spans[first];

    let (dialect, mut detected) = (sample.dialect, lock(detected));
    detected.delimiter =
        Some(char::from(dialect.delimiter)).filter(|_| dialect.delimiter != ONE_COLUMN);
    detected.quote = Some(dialect.quote.into_iter().map(char::from).collect());
    detected.trim = Some(dialect.trims);
    detected.header = Some(has_header);
    detected.skip_rows = Some(count_lines(&text[top..row.start]));
    let table =
        Table { dialect, names: names.iter().map(|(_, name)| name.clone()).collect(), width };
    detected.names = names;
    Ok(Some((table, if has_header { row.end } else { row.start })))
}

struct Sniffer<'a> {
    text: &'a [u8],
    start: usize,
    is_whole: bool,
    options: &'a Options,
}

impl Sniffer<'_> {
    fn sample(&self, delimiter: u8) -> Sample {
        let Options { trim, quote, .. } = self.options;
        let read =
            |dialect| Sample::read(self.text, self.start, self.is_whole, dialect, self.options);
        let given_quote = quote.as_ref().map_or(Some(b'"'), |quote| quote.bytes().next());
        let mut sample =
            read(Dialect { delimiter, quote: given_quote, trims: trim.unwrap_or(false) });

        // Databases write tab-separated text without quoting. Quoting is turned off if it makes
        // rows malformed or joins lines, and the rows are even without it.
        if delimiter == b'\t' && quote.is_none() {
            let bare = read(Dialect { quote: None, ..sample.dialect });
            let is_broken = sample.grid.rows.iter().any(|row| row.is_malformed)
                || sample.grid.rows.len() < bare.grid.rows.len();
            if is_broken && bare.grid.width > 1 && bare.grid.evenness(0) == 1.0 {
                sample = bare;
            }
        }
        let is_padded = |row: &Row| {
            let mut later = row.cells[1..].iter().filter(|cell| !cell.text.is_empty()).peekable();
            later.peek().is_some()
                && later.all(|cell| cell.text.starts_with(' ') && !cell.is_quoted)
        };
        let first_wide = sample.grid.rows[sample.grid.likely_first_row(self.options)..]
            .iter()
            .find(|row| row.cells.len() > 1);
        match trim.is_none() && first_wide.is_some_and(is_padded) {
            true => read(Dialect { trims: true, ..sample.dialect }),
            false => sample,
        }
    }

    /// Scores a delimiter. In order of weight: it splits the first row, it splits all rows evenly,
    /// and it gives more typed values.
    fn rank(&self, sample: &Sample) -> f64 {
        let sample = &sample.grid;
        let first = sample.likely_first_row(self.options);
        let Some(row) = sample.rows.get(first) else { return 0.0 };
        let cells = || sample.rows[first..].iter().flat_map(|row| &row.cells);
        let typed = cells().filter(|cell| cell.is_typed()).count() as f64 / cells().count() as f64;
        let evenness = if sample.width > 1 { sample.evenness(first) } else { 0.0 };
        f64::from(u8::from(row.cells.len() > 1)) * 2.0 + evenness + typed / 1e4
    }
}

fn after_line(text: &[u8], start: usize) -> usize {
    let end = memchr::memchr2(b'\n', b'\r', &text[start..]).map_or(text.len(), |end| start + end);
    text.len().min(end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 })
}
