//! A sample of the first records of a CSV file, for detecting its dialect and header.

use std::collections::BTreeMap;

use super::{Cells, Dialect};
use crate::{
    options::Options,
    text::{
        Context,
        candidates::{Class, TypeCandidates},
    },
};

const SAMPLE_ROWS: usize = 200;
const SAMPLE_CELLS: usize = 50_000;

/// The first non-blank rows of a file, as one dialect reads them. Leading comments do not count
/// towards `SAMPLE_ROWS`.
pub struct Sample {
    pub dialect: Dialect,
    pub rows: Vec<Row>,
    pub end: usize,
    /// The usual number of cells in a row: the width whose rows hold the most cells in total.
    pub width: usize,
}

pub struct Row {
    pub start: usize,
    pub next: usize,
    pub cells: Vec<Cell>,
    pub follows_blank: bool,
    pub is_malformed: bool,
}

pub struct Cell {
    pub text: String,
    pub class: Class,
    pub is_quoted: bool,
}

impl Sample {
    pub fn read(
        text: &[u8],
        start: usize,
        is_whole: bool,
        dialect: Dialect,
        options: &Options,
    ) -> Self {
        let context = Context { options, delimiter: Some(dialect.delimiter) };
        let text = match dialect.whole_records(&text[start..]) {
            (_, None) if is_whole => text,
            (length, _) => &text[..start + length],
        };
        let (mut rows, mut cells) = (Vec::<Row>::new(), Cells::default());
        let (mut at, mut follows_blank, mut comments, mut counted) = (start, false, 0, 0);
        while at < text.len() && rows.len() < SAMPLE_ROWS + comments && counted < SAMPLE_CELLS {
            let (end, next) = dialect.read(text, at, &mut cells);
            let is_blank = cells.extent(text) == 0;
            if !is_blank {
                let cell = |index| Cell {
                    text: String::from_utf8_lossy(cells.text(text, index)).into_owned(),
                    class: TypeCandidates::class_of(cells.value(text, index, options), context),
                    is_quoted: cells.cells[index].is_quoted,
                };
                let is_malformed = cells.has_stray_quote || str::from_utf8(&text[at..end]).is_err();
                let row = Row {
                    start: at,
                    next,
                    cells: (0..cells.len()).map(cell).collect(),
                    follows_blank,
                    is_malformed,
                };
                comments += usize::from(comments == rows.len() && row.is_comment());
                counted += cells.len();
                rows.push(row);
            }
            (at, follows_blank) = (next, is_blank);
        }

        let mut cells_by_width = BTreeMap::new();
        for row in &rows[if comments < rows.len() { comments } else { 0 }..] {
            *cells_by_width.entry(row.cells.len()).or_insert(0) += row.cells.len();
        }
        let width = cells_by_width
            .into_iter()
            .max_by_key(|&(_, cells)| cells)
            .map_or(0, |(width, _)| width);
        Self { dialect, rows, end: at, width }
    }

    /// The fraction of the rows from `from` on that are well formed and have the usual width.
    pub fn evenness(&self, from: usize) -> f64 {
        let is_even = |row: &&Row| row.cells.len() == self.width && !row.is_malformed;
        self.rows[from..].iter().filter(is_even).count() as f64
            / (self.rows.len() - from).max(1) as f64
    }

    /// The non-null cells of a column, from row `from` on.
    pub fn values(&self, column: usize, from: usize) -> impl Iterator<Item = &Cell> + Clone {
        let cells = self.rows[from..].iter().filter_map(move |row| row.cells.get(column));
        cells.filter(|cell| cell.class != Class::Null)
    }

    /// The class of over two thirds of a column's non-null cells from row `from` on, unless that is
    /// text.
    pub fn class_of(&self, column: usize, from: usize) -> Option<Class> {
        let values = self.values(column, from);
        let is_usual = |&class: &Class| {
            values.clone().filter(|cell| cell.class == class).count() * 3
                > values.clone().count() * 2
        };
        [Class::Number, Class::Date, Class::Bool].into_iter().find(is_usual)
    }
}

impl Row {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.name().is_empty()).count()
    }

    /// The number of cells up to the last one that is not empty.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.name().is_empty()).map_or(0, |last| last + 1)
    }

    pub fn is_comment(&self) -> bool {
        self.cells[0].text.starts_with('#') && !self.cells[0].is_quoted
    }
}

impl Cell {
    pub fn name(&self) -> &str {
        if self.is_quoted { &self.text } else { self.text.trim_ascii() }
    }

    pub fn is_typed(&self) -> bool {
        !matches!(self.class, Class::Null | Class::Text)
    }
}
