//! Finds where a table starts among rows of cells, and whether it has a header. It knows nothing of
//! the format that the cells came from.

mod grid;
mod header;

use lancewright_file::{Error, Term, phrase};

pub use super::candidates::Class;
pub use grid::{Cell, Grid, Row};
use header::Guess;

use crate::{
    errors::{excerpt, invalid, limit_exceeded},
    options::{Header, Options},
    types::{MAX_FIELDS, column_names},
};

/// A [`Grid`] needs no more rows than this after its comments, and no more cells.
pub const SAMPLE_ROWS: usize = 200;
pub const SAMPLE_CELLS: usize = 50_000;

/// A result whose error comes with the index of the row that it is about.
pub type Decided<T> = Result<T, (usize, Error)>;

pub struct Layout {
    /// The index of the table's first row, which is its header if it has one.
    pub first: usize,
    pub has_header: bool,
    /// Each column's name in the file, which may be empty, and its name in the dataset.
    pub names: Vec<(String, String)>,
    /// The number of cells that a record must have. Any further `names` are for empty cells at the
    /// end of the header, and become columns only if a record has a value there.
    pub width: usize,
}

impl Grid {
    /// Finds the table's first row and its columns, or fails with the option that would settle
    /// them. The grid must have a row, and must start after the rows that `skipRows` skips.
    pub fn layout(&self, options: &Options) -> Decided<Layout> {
        self.layout_from(self.first_row(options)?, options)
    }

    /// The index of the first row after the titles and comments.
    pub fn first_row(&self, options: &Options) -> Decided<usize> {
        match self.titles(options) {
            Guess::Sure(first) => Ok(first),
            Guess::Unsure(first) => {
                let top = excerpt(&self.rows[0].cells[0].text);
                let skip = |rows: usize| Term::option("skipRows").set_to(rows);
                let error = invalid(format!("{top} may be a title, or the start of the table."))
                    .with_remedy(phrase![
                        "pass ",
                        skip(self.rows[first].rows_above),
                        " for a title"
                    ])
                    .with_remedy(phrase![skip(0), " for the table"]);
                Err((0, error))
            }
        }
    }

    /// What [`Self::first_row`] gives, or would advise first.
    pub fn likely_first_row(&self, options: &Options) -> usize {
        let (Guess::Sure(first) | Guess::Unsure(first)) = self.titles(options);
        first
    }

    /// The layout of a table that starts at row `first`.
    pub fn layout_from(&self, first: usize, options: &Options) -> Decided<Layout> {
        let row = &self.rows[first];
        if row.cells.len() > MAX_FIELDS {
            let message = format!("there are more than {MAX_FIELDS} columns.");
            return Err((first, limit_exceeded(message)));
        }
        let has_header = match (&options.header, self.has_header(first)) {
            (Some(header), _) => matches!(header, Header::Present(true)),
            _ if is_known(row, options) => true,
            (None, Guess::Sure(has_header)) => has_header,
            (None, Guess::Unsure(_)) => {
                let header = |is_present: bool| Term::option("header").set_to(is_present);
                let error = invalid("this row may be a header, or data.")
                    .with_remedy(phrase!["pass ", header(true), " for a header"])
                    .with_remedy(phrase![header(false), " for data"]);
                return Err((first, error));
            }
        };
        let (given, width) = match &options.header {
            Some(Header::Names(names)) => (names.iter().map(String::as_str).collect(), names.len()),
            _ if has_header => self.header(first)?,
            _ => {
                let alike =
                    self.rows[first..].iter().filter(|other| other.cells.len() == row.cells.len());
                (vec![""; row.cells.len()], alike.map(Row::extent).max().unwrap_or(0))
            }
        };
        let legal = column_names(given.iter().copied());
        let names = given.into_iter().map(String::from).zip(legal).collect();
        Ok(Layout { first, has_header, names, width })
    }

    fn titles(&self, options: &Options) -> Guess<usize> {
        let may_have_header = matches!(options.header, None | Some(Header::Present(true)));
        let is_header = |row: &Row| is_known(row, options) && row.cells.len() == self.width;
        if may_have_header
            && options.skip_rows.is_none()
            && !self.rows.first().is_some_and(is_header)
        {
            self.title_rows()
        } else {
            Guess::Sure(0)
        }
    }

    /// Reads row `first` as a header. Returns its names, and the number of cells that a record must
    /// have.
    fn header(&self, first: usize) -> Decided<(Vec<&str>, usize)> {
        let (header, below) = (&self.rows[first], &self.rows[first + 1..]);
        if header.is_malformed {
            let error = invalid("the header has a stray quote.")
                .with_remedy("correct it")
                .with_remedy(phrase!["set ", Term::option("delimiter")])
                .with_remedy(phrase!["set ", Term::option("quote")]);
            return Err((first, error));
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
            let message =
                format!("the header has {} cells, but most rows have {}.", names.len(), self.width);
            let remedy =
                phrase!["if the table starts further down, set ", Term::option("skipRows")];
            return Err((first, invalid(message).with_remedy(remedy)));
        }
        Ok((names, header.extent()))
    }
}

/// Whether every cell of `row` is the name of a declared column.
fn is_known(row: &Row, options: &Options) -> bool {
    row.cells.iter().all(|cell| options.known_names.contains(cell.name()))
}
