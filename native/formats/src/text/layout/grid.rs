//! The first rows of a table as cells of text, whatever format they came from.

use std::collections::BTreeMap;

use crate::{errors::excerpt, text::candidates::Class};

/// The first rows of a file or a sheet, without the blank ones.
pub struct Grid {
    pub rows: Vec<Row>,
    /// The usual number of cells in a row: the width whose rows hold the most cells in total.
    pub width: usize,
}

pub struct Row {
    /// At least one cell.
    pub cells: Vec<Cell>,
    /// The value of `skipRows` that would make this row the first.
    pub rows_above: usize,
    pub follows_blank: bool,
    /// Whether the row's cells could not be told apart for certain, as after a stray quote.
    pub is_malformed: bool,
}

pub struct Cell {
    pub text: String,
    pub class: Class,
    /// Whether the cell was marked as text. It then keeps its spaces, and starts no comment.
    pub is_quoted: bool,
}

impl Grid {
    pub fn new(rows: Vec<Row>) -> Self {
        let comments = rows.iter().position(|row| !row.is_comment()).unwrap_or(0);
        let mut cells_by_width = BTreeMap::new();
        for row in &rows[comments..] {
            *cells_by_width.entry(row.cells.len()).or_insert(0) += row.cells.len();
        }
        let usual = cells_by_width.into_iter().max_by_key(|&(_, cells)| cells);
        Self { rows, width: usual.map_or(0, |(width, _)| width) }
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

    pub fn names(&self) -> Vec<&str> {
        self.cells.iter().map(Cell::name).collect()
    }

    /// The row as an error shows it.
    pub fn excerpt(&self) -> String {
        excerpt(self.names()[..self.extent()].join(", "))
    }

    /// Whether the row looks like a sentence that was split at its commas.
    pub fn is_prose(&self) -> bool {
        self.cells[1..].iter().any(|cell| !cell.is_quoted && cell.text.starts_with(' '))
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
