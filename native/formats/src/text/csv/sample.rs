//! Reads the first records of a CSV file, for detecting its dialect and header.

use std::ops::Range;

use super::{Cells, Dialect};
use crate::{
    options::Options,
    text::{
        Context,
        candidates::TypeCandidates,
        count_lines,
        layout::{Cell, Grid, Row, SAMPLE_CELLS, SAMPLE_ROWS},
    },
};

/// The first non-blank rows of a file, as one dialect reads them. Leading comments do not count
/// towards `SAMPLE_ROWS`.
pub struct Sample {
    pub dialect: Dialect,
    pub grid: Grid,
    /// The bytes of each row, including its line end.
    pub spans: Vec<Range<usize>>,
    pub end: usize,
}

/// The start of a CSV file.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub text: &'a [u8],
    /// The offset of the first line that may belong to the table.
    pub start: usize,
    /// The lines before `start`, as `skipRows` counts them.
    pub rows_above: usize,
    /// Whether `text` reaches the end of the file.
    pub is_whole: bool,
    pub options: &'a Options,
}

impl Sample {
    /// The index of the row with which the table most likely starts.
    pub fn likely_first_row(&self, options: &Options) -> usize {
        self.grid.likely_first_row(options)
    }

    /// Whether the table has several columns, and every row is well formed and has all of them.
    pub fn is_even(&self, options: &Options) -> bool {
        self.grid.width > 1 && self.grid.evenness(self.likely_first_row(options)) == 1.0
    }
}

impl Head<'_> {
    pub fn sample(self, dialect: Dialect) -> Sample {
        let Self { text, start, mut rows_above, is_whole, options } = self;
        let context = Context { options, delimiter: Some(dialect.delimiter) };
        let text = match dialect.whole_records(&text[start..]) {
            (_, None) if is_whole => text,
            (length, _) => &text[..start + length],
        };
        let (mut rows, mut spans, mut cells) = (Vec::new(), Vec::new(), Cells::default());
        let (mut at, mut follows_blank, mut comments, mut counted) = (start, false, 0, 0);
        while at < text.len() && rows.len() < SAMPLE_ROWS + comments && counted < SAMPLE_CELLS {
            let (_, next) = dialect.read(text, at, &mut cells);
            let is_blank = cells.extent(text) == 0 || cells.is_blank(text);
            if !is_blank {
                let cell = |index| Cell {
                    text: String::from_utf8_lossy(cells.text(text, index)).into_owned(),
                    class: TypeCandidates::class_of(cells.value(text, index, options), context),
                    is_quoted: cells.cells[index].is_quoted,
                };
                let row = Row {
                    cells: (0..cells.len()).map(cell).collect(),
                    rows_above,
                    follows_blank,
                    is_malformed: cells.flaw.is_some(),
                };
                comments += usize::from(comments == rows.len() && row.is_comment());
                counted += cells.len();
                rows.push(row);
                spans.push(at..next);
            }
            rows_above += count_lines(&text[at..next]) as usize;
            (at, follows_blank) = (next, is_blank);
        }
        Sample { dialect, grid: Grid::new(rows), spans, end: at }
    }
}
