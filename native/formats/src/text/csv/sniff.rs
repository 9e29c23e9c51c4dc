//! Detects a CSV file's dialect, title rows and header from its start.

use std::sync::Mutex;

use lancewright_file::{Error, runtime::lock};

use super::{
    Dialect, ONE_COLUMN, Table,
    header::Guess,
    sample::{Cell, Row, Sample},
};
use crate::{
    errors::{excerpt, invalid, limit_exceeded},
    options::{Detected, Header, Options},
    text::count_lines,
    types::{MAX_FIELDS, column_names},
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
    if sample.rows.is_empty() {
        return Ok(is_whole.then(|| {
            (Table { dialect: sample.dialect, names: Vec::new(), width: 0 }, sample.end)
        }));
    }
    let mut first = sniffer.first_row(&sample)?;
    if given.is_none() && sample.rows[first].cells.len() == 1 {
        let one_column = Sample::read(
            text,
            sample.rows[first].start,
            is_whole,
            Dialect { delimiter: ONE_COLUMN, ..sample.dialect },
            options,
        );
        if !one_column.rows.is_empty() {
            (sample, first) = (one_column, 0);
        }
    }

    let row = &sample.rows[first];
    if row.cells.len() > MAX_FIELDS {
        return Err((
            row.start,
            limit_exceeded(format!("there are more than {MAX_FIELDS} columns.")),
        ));
    }
    let has_header = match (&options.header, sample.has_header(first)) {
        (Some(header), _) => matches!(header, Header::Present(true)),
        _ if sniffer.is_known(row) => true,
        (None, Guess::Sure(has_header)) => has_header,
        (None, Guess::Unsure(_)) => {
            return Err((
                row.start,
                invalid(
                    "this row may be a header, or data. Set the option header to true or false.",
                ),
            ));
        }
    };
    let (given_names, width) = match &options.header {
        Some(Header::Names(names)) => (names.iter().map(String::as_str).collect(), names.len()),
        _ if has_header => sniffer.header(&sample, first)?,
        _ => {
            let extent = sample.rows[first..]
                .iter()
                .filter(|other| other.cells.len() == row.cells.len())
                .map(Row::extent)
                .max();
            (vec![""; row.cells.len()], extent.unwrap_or(0))
        }
    };
    let names = column_names(given_names.iter().copied());

    let (dialect, mut detected) = (sample.dialect, lock(detected));
    detected.delimiter =
        Some(char::from(dialect.delimiter)).filter(|_| dialect.delimiter != ONE_COLUMN);
    detected.quote = Some(dialect.quote.into_iter().map(char::from).collect());
    detected.trim = Some(dialect.trims);
    detected.header = Some(has_header);
    detected.skip_rows = Some(count_lines(&text[top..row.start]));
    detected.names = given_names.iter().map(|&name| name.into()).zip(names.clone()).collect();
    Ok(Some((Table { dialect, names, width }, if has_header { row.next } else { row.start })))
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
            let is_broken = sample.rows.iter().any(|row| row.is_malformed)
                || sample.rows.len() < bare.rows.len();
            if is_broken && bare.width > 1 && bare.evenness(0) == 1.0 {
                sample = bare;
            }
        }
        let is_padded = |row: &Row| {
            let mut later = row.cells[1..].iter().filter(|cell| !cell.text.is_empty()).peekable();
            later.peek().is_some()
                && later.all(|cell| cell.text.starts_with(' ') && !cell.is_quoted)
        };
        let first_wide =
            sample.rows[self.likely_first(&sample)..].iter().find(|row| row.cells.len() > 1);
        match trim.is_none() && first_wide.is_some_and(is_padded) {
            true => read(Dialect { trims: true, ..sample.dialect }),
            false => sample,
        }
    }

    /// Scores a delimiter. In order of weight: it splits the first row, it splits all rows evenly,
    /// and it gives more typed values.
    fn rank(&self, sample: &Sample) -> f64 {
        let first = self.likely_first(sample);
        let Some(row) = sample.rows.get(first) else { return 0.0 };
        let cells = || sample.rows[first..].iter().flat_map(|row| &row.cells);
        let typed = cells().filter(|cell| cell.is_typed()).count() as f64 / cells().count() as f64;
        let evenness = if sample.width > 1 { sample.evenness(first) } else { 0.0 };
        f64::from(u8::from(row.cells.len() > 1)) * 2.0 + evenness + typed / 1e4
    }

    fn titles(&self, sample: &Sample) -> Guess<usize> {
        let may_have_header = matches!(self.options.header, None | Some(Header::Present(true)));
        if may_have_header
            && self.options.skip_rows.is_none()
            && !sample
                .rows
                .first()
                .is_some_and(|row| self.is_known(row) && row.cells.len() == sample.width)
        {
            sample.title_rows()
        } else {
            Guess::Sure(0)
        }
    }

    /// Whether every cell of `row` is the name of a declared column.
    fn is_known(&self, row: &Row) -> bool {
        row.cells.iter().all(|cell| self.options.known_names.contains(cell.name()))
    }

    fn likely_first(&self, sample: &Sample) -> usize {
        let (Guess::Sure(first) | Guess::Unsure(first)) = self.titles(sample);
        first
    }

    fn first_row(&self, sample: &Sample) -> Sniffed<usize> {
        match self.titles(sample) {
            Guess::Sure(first) => Ok(first),
            Guess::Unsure(first) => {
                let (top, lines) = (
                    &sample.rows[0],
                    count_lines(&self.text[self.start..sample.rows[first].start]),
                );
                let message = format!(
                    "{} may be a title, or the start of the table. Set the option skipRows to {lines} for a title, or to 0.",
                    excerpt(&top.cells[0].text)
                );
                Err((top.start, invalid(message)))
            }
        }
    }

    /// Reads row `first` as a header. Returns its names, and the number of cells that a record must
    /// have.
    fn header<'a>(&self, sample: &'a Sample, first: usize) -> Sniffed<(Vec<&'a str>, usize)> {
        let (header, below) = (&sample.rows[first], &sample.rows[first + 1..]);
        if header.is_malformed {
            let message = "the header has a stray quote, or is not valid UTF-8. Correct it, or set the option delimiter or the option quote.";
            return Err((header.start, invalid(message)));
        }
        let mut names: Vec<_> = header.cells.iter().map(Cell::name).collect();
        let is_longer = |row: &Row| row.extent() > names.len();
        // R's `write.table` omits the header cell for its column of row names.
        let has_row_names =
            below.iter().all(|row| row.cells.len() == names.len() + 1 && row.cells[0].is_quoted);
        if has_row_names
            && below.iter().any(is_longer)
            && header.cells.iter().all(|cell| cell.is_quoted)
        {
            names.insert(0, "");
            return Ok((names, header.extent() + 1));
        }
        if below.len() > 2
            && below.iter().filter(|row| is_longer(row)).count() * 3 > below.len() * 2
        {
            let message = format!(
                "the header has {} cells, but most rows have {}. If the table starts further down, set the option skipRows.",
                names.len(),
                sample.width
            );
            return Err((header.start, invalid(message)));
        }
        Ok((names, header.extent()))
    }
}

fn after_line(text: &[u8], start: usize) -> usize {
    let end = memchr::memchr2(b'\n', b'\r', &text[start..]).map_or(text.len(), |end| start + end);
    text.len().min(end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 })
}
