//! Finds a table's delimiter, the rows above it and its header, from the start of a file.

use std::{collections::BTreeMap, sync::Mutex};

use lancewright_file::{Error, runtime::lock};

use super::{Cells, Dialect, ONE_COLUMN, Table};
use crate::{
    failure::{invalid, past_limit, shown},
    import::{Detected, Header, Options},
    text::{Context, count_lines, profile::Profile},
    types::{MAX_FIELDS, column_names},
};

/// Between equals the first wins, because it is the least likely to be in a value.
const DELIMITERS: [u8; 4] = *b"\t;|,";

const SAMPLE_ROWS: usize = 200;
const SAMPLE_CELLS: usize = 50_000;
const MAX_TITLE_ROWS: usize = 40;

/// The table and where its rows start, or `None` if more text is needed. An error has its offset.
pub fn sniff(
    text: &[u8],
    is_whole: bool,
    options: &Options,
    detected: &Mutex<Detected>,
) -> Result<Option<(Table, usize)>, (usize, Error)> {
    let (declared, mut start) = match text {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ ..=0x7f, b'\r' | b'\n', ..]
        | [b'"', b's', b'e', b'p', b'=', delimiter @ ..=0x7f, b'"', b'\r' | b'\n', ..] => {
            (Some(*delimiter), after_line(text, 0))
        }
        _ => (None, 0),
    };
    let first_row = start;
    for _ in 0..options.skip_rows.unwrap_or(0).min(text.len()) {
        start = after_line(text, start);
    }

    let given = options.delimiter.map(|delimiter| delimiter as u8).or(declared);
    let sample = |delimiter| Sample::new(text, start, is_whole, delimiter, options);
    let mut best = match given {
        Some(delimiter) => sample(delimiter),
        None => {
            let samples = DELIMITERS.into_iter().rev().map(sample);
            samples.max_by(|a, b| a.rank().total_cmp(&b.rank())).expect("there are delimiters")
        }
    };
    if !is_whole && best.rows.is_empty() {
        return Ok(None);
    }
    if given.is_none() && best.rows.get(best.first).is_some_and(|row| row.cells.len() == 1) {
        if let Some(title) =
            best.rows.first().filter(|_| best.is_maybe_titled() && options.skip_rows.is_none())
        {
            let message = format!(
                "{} may be a title above two columns, or the name of one. Set the option skipRows to 1 for a title, or to 0.",
                shown(&title.cells[0].text)
            );
            return Err((title.start, invalid(message)));
        }
        best = sample(ONE_COLUMN);
    }

    let Some(first) = best.rows.get(best.first) else {
        let width = 0;
        return Ok(Some((Table { dialect: best.dialect, names: Vec::new(), width }, best.end)));
    };
    if first.cells.len() > MAX_FIELDS {
        return Err((
            first.start,
            past_limit(format!("there are more than {MAX_FIELDS} columns.")),
        ));
    }
    let has_header = match &options.header {
        Some(Header::Present(is_present)) => *is_present,
        Some(Header::Names(_)) => false,
        None => !best.starts_with_data(),
    };
    if has_header && first.is_malformed {
        return Err((
            first.start,
            invalid("the header has a stray quote, or is not valid UTF-8. Correct it."),
        ));
    }
    let (names, width) = match &options.header {
        Some(Header::Names(names)) => (column_names(names.iter().map(String::as_str)), names.len()),
        _ if has_header => (column_names(first.cells.iter().map(Cell::name)), first.extent()),
        _ => (column_names(first.cells.iter().map(|_| "")), best.extent),
    };

    let mut detected = lock(detected);
    detected.delimiter = Some(char::from(best.dialect.delimiter)).filter(|&found| found != '\n');
    detected.trim = Some(best.dialect.trims);
    detected.header = Some(has_header);
    detected.skip_rows = Some(count_lines(&text[first_row..first.start]));
    let width = width.min(names.len());
    Ok(Some((
        Table { dialect: best.dialect, names, width },
        if has_header { first.next } else { first.start },
    )))
}

fn after_line(text: &[u8], start: usize) -> usize {
    let end = memchr::memchr2(b'\n', b'\r', &text[start..]).map_or(text.len(), |end| start + end);
    text.len().min(end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 })
}

/// The first records that are not blank, as one delimiter parts them.
struct Sample {
    dialect: Dialect,
    rows: Vec<Row>,
    end: usize,
    /// The number of cells that most of the text is in rows of.
    width: usize,
    /// The same, without the columns at the end that are empty throughout.
    extent: usize,
    /// The table's first row, below any titles.
    first: usize,
}

struct Row {
    start: usize,
    next: usize,
    cells: Vec<Cell>,
    follows_blank: bool,
    is_malformed: bool,
}

struct Cell {
    text: String,
    /// Whether it spells a boolean, a number or a date. `None` for an empty cell or a null word.
    is_typed: Option<bool>,
    is_quoted: bool,
}

impl Sample {
    fn new(text: &[u8], start: usize, is_whole: bool, delimiter: u8, options: &Options) -> Self {
        let read = |trims| Self::read(text, start, is_whole, Dialect { delimiter, trims }, options);
        let sample = read(options.trim.unwrap_or(false));
        let is_padded = |row: &Row| {
            let mut later = row.cells[1..].iter().filter(|cell| !cell.text.is_empty()).peekable();
            later.peek().is_some() && later.all(|cell| cell.text.starts_with(' '))
        };
        let first_wide = sample.rows[sample.first..].iter().find(|row| row.cells.len() > 1);
        if options.trim.is_none() && first_wide.is_some_and(is_padded) {
            read(true)
        } else {
            sample
        }
    }

    fn read(
        text: &[u8],
        start: usize,
        is_whole: bool,
        dialect: Dialect,
        options: &Options,
    ) -> Self {
        let context = Context { options, delimiter: Some(dialect.delimiter) };
        let (mut rows, mut cells, mut counted) = (Vec::new(), Cells::default(), 0);
        let text = match dialect.whole_records(&text[start..]) {
            (_, None) if is_whole => text,
            (length, _) => &text[..start + length],
        };
        let (mut at, mut follows_blank) = (start, false);
        while at < text.len() && rows.len() < SAMPLE_ROWS && counted < SAMPLE_CELLS {
            let (end, next) = dialect.read(text, at, &mut cells);
            if cells.extent(text) > 0 {
                let cell = |index| Cell {
                    text: String::from_utf8_lossy(cells.text(text, index)).into_owned(),
                    is_quoted: cells.cells[index].is_quoted,
                    is_typed: Profile::is_typed(cells.value(text, index, options), context),
                };
                let is_malformed = cells.has_stray_quote || str::from_utf8(&text[at..end]).is_err();
                rows.push(Row {
                    start: at,
                    next,
                    cells: (0..cells.len()).map(cell).collect(),
                    follows_blank,
                    is_malformed,
                });
                counted += cells.len();
            }
            (at, follows_blank) = (next, cells.extent(text) == 0);
        }

        let mut cells_by_width = BTreeMap::new();
        for row in &rows {
            *cells_by_width.entry(row.cells.len()).or_insert(0) += row.cells.len();
        }
        let width = cells_by_width
            .into_iter()
            .max_by_key(|&(_, cells)| cells)
            .map_or(0, |(width, _)| width);
        let extent =
            rows.iter().filter(|row| row.cells.len() == width).map(Row::extent).max().unwrap_or(0);
        let mut sample = Self { dialect, rows, end: at, width, extent, first: 0 };
        if options.skip_rows.is_none() {
            sample.first = sample.title_rows();
        }
        sample
    }

    /// Sparse rows are titles only if what follows them is clearly a header.
    fn title_rows(&self) -> usize {
        let is_comment =
            |row: &Row| row.cells[0].text.starts_with('#') && row.cells.len() != self.width;
        let is_sparse = |row: &Row| {
            row.filled() < self.extent
                && (row.cells.len() != self.width || row.filled() * 2 <= self.extent + 1)
        };
        let count = self.rows.iter().take_while(|row| is_comment(row) || is_sparse(row)).count();
        let (titles, Some(header)) = (&self.rows[..count], self.rows.get(count)) else { return 0 };
        let is_clear = titles.iter().all(is_comment)
            || (!header.has_typed()
                && (header.follows_blank
                    || self.typed_columns(count + 1).next().is_some()
                    || (self.extent > 2 && titles.iter().all(|row| row.extent() == 1))));
        if is_clear && count <= MAX_TITLE_ROWS { count } else { 0 }
    }

    fn is_maybe_titled(&self) -> bool {
        self.rows.len() > 2
            && !self.rows[1].has_typed()
            && self.rows[1..].iter().all(|row| row.cells.len() == 2)
    }

    /// The columns whose values from row `from` on are nearly all booleans, numbers or dates.
    fn typed_columns(&self, from: usize) -> impl Iterator<Item = usize> {
        (0..self.width).filter(move |&column| {
            let cells =
                || self.rows[from..].iter().filter_map(|row| row.cells.get(column)?.is_typed);
            cells().filter(|&is_typed| is_typed).count() * 3 > cells().count() * 2
        })
    }

    /// Whether the first row is like those below it. Names of years are no data.
    fn starts_with_data(&self) -> bool {
        let first = &self.rows[self.first];
        let is_name = |column: usize| {
            first.cells.get(column).is_some_and(|cell| cell.is_typed == Some(false))
        };
        let typed = first.cells.iter().filter(|cell| cell.is_typed == Some(true));
        let years: Option<Vec<u32>> = typed.map(|cell| cell.text.trim().parse().ok()).collect();
        let are_years = years.is_some_and(|years| {
            let is_in_order = years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b);
            years.len() > 1 && is_in_order && years.iter().all(|year| (1700..2200).contains(year))
        });
        let mut typed_below = self.typed_columns(self.first + 1).peekable();
        let is_like_rest = match typed_below.peek() {
            Some(_) => !typed_below.any(is_name),
            None => self.rows.len() == self.first + 1,
        };
        first.has_typed() && is_like_rest && !are_years
    }

    /// Higher for a delimiter that splits the first row, then for one that splits the others alike,
    /// then for one that leaves more typed values.
    fn rank(&self) -> f64 {
        let rows = &self.rows[self.first..];
        let Some(first) = rows.first() else { return 0.0 };
        let is_alike =
            |row: &&Row| row.cells.len() == self.width && self.width > 1 && !row.is_malformed;
        let alike = rows.iter().filter(is_alike).count() as f64 / rows.len() as f64;
        let cells = || rows.iter().flat_map(|row| &row.cells);
        let typed = cells().filter(|cell| cell.is_typed == Some(true)).count() as f64
            / cells().count() as f64;
        f64::from(u8::from(first.cells.len() > 1)) * 2.0 + alike + typed / 1e4
    }
}

impl Cell {
    fn name(&self) -> &str {
        if self.is_quoted { &self.text } else { self.text.trim_ascii() }
    }
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.name().is_empty()).count()
    }

    fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.name().is_empty()).map_or(0, |last| last + 1)
    }

    fn has_typed(&self) -> bool {
        self.cells.iter().any(|cell| cell.is_typed == Some(true))
    }
}
