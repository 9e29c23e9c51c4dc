//! Finds where a table starts among rows of cells, and whether it has a header. It knows nothing of
//! the format that the cells came from.

mod grid;
mod header;
mod titles;

use lancewright_file::{Error, Phrase, Term, phrase};

pub use super::candidates::Class;
pub use grid::{Cell, Grid, Row};
use titles::Start;

use crate::{
    errors::{excerpt, invalid, limit_exceeded},
    options::{Escape, Header, Options},
    types::{MAX_FIELDS, column_names},
};

/// A [`Grid`] needs no more rows than this after its comments, and no more cells.
pub const SAMPLE_ROWS: usize = 200;
pub const SAMPLE_CELLS: usize = 50_000;

/// The most column names that advice spells out.
const MAX_ADVISED_NAMES: usize = 50;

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
            Start { earliest, likely } if earliest == likely => Ok(likely),
            open => Err(self.title_or_table(open)),
        }
    }

    /// What [`Self::first_row`] gives, or would advise first.
    pub fn likely_first_row(&self, options: &Options) -> usize {
        self.titles(options).likely
    }

    /// The layout of a table that starts at row `first`.
    pub fn layout_from(&self, first: usize, options: &Options) -> Decided<Layout> {
        let row = &self.rows[first];
        if row.cells.len() > MAX_FIELDS {
            let message = format!("there are more than {MAX_FIELDS} columns.");
            return Err((first, limit_exceeded(message)));
        }
        // Databases write their text dumps without a header, unless they are asked for one.
        let are_headers_usual = options.escape != Some(Escape::Text);
        let has_header = match &options.header {
            Some(header) => matches!(header, Header::Present(true)),
            None if is_known(row, options) => true,
            None => {
                let has_header = self.has_header(first, are_headers_usual).ok_or_else(|| {
                    let problem = format!("{} may be a header, or data.", row.excerpt());
                    (first, header_or_data(problem))
                })?;
                if has_header {
                    self.check_header_rows(first)?;
                }
                has_header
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

    /// For a header that was guessed: the columns whose names no later row may repeat all together,
    /// or the header could as well be data.
    pub fn header_signs(&self, first: usize, options: &Options) -> Vec<usize> {
        let row = &self.rows[first];
        match self.signs(first).names {
            _ if options.header.is_some() || is_known(row, options) => Vec::new(),
            names if names.is_empty() && row.filled() > 1 => (0..row.extent()).collect(),
            names => names,
        }
    }

    /// Fails if row `first`, which has one cell, may be a title above a wider table with no header.
    pub fn check_lone_cell(&self, first: usize, options: &Options) -> Decided<()> {
        let is_open = options.skip_rows.is_none()
            && matches!(options.header, None | Some(Header::Present(true)))
            && !is_known(&self.rows[first], options)
            && self.rows.len() > first + 2
            && self.width > 1
            && self.is_table_from(first + 1);
        match is_open {
            true => Err(self.title_or_table(Start { earliest: first, likely: first + 1 })),
            false => Ok(()),
        }
    }

    /// Fails if the rows below `first` all end in one more cell, which is empty. That may be a
    /// delimiter too many, or an empty last column after R's row names.
    pub fn check_trailing_cells(&self, first: usize, options: &Options) -> Decided<()> {
        let header = &self.rows[first];
        let is_open = options.header.is_none()
            && self.lacks_one_name(first)
            && !header.cells.iter().any(Cell::is_typed)
            && self.rows[first + 1..].iter().all(|row| row.extent() <= header.cells.len());
        if !is_open {
            return Ok(());
        }
        let as_it_is = Term::option("header").set_to(true);
        Err(self.row_names_or(first, phrase![as_it_is]))
    }

    /// Whether the rows from `first` on are even, or mostly so without being sentences with commas.
    fn is_table_from(&self, first: usize) -> bool {
        let (row, evenness) = (&self.rows[first], self.evenness(first));
        evenness == 1.0 || (evenness > 0.6 && row.cells.len() == self.width && !row.is_prose())
    }

    fn titles(&self, options: &Options) -> Start {
        let may_have_header = matches!(options.header, None | Some(Header::Present(true)));
        let is_header = |row: &Row| is_known(row, options) && row.cells.len() == self.width;
        if may_have_header
            && options.skip_rows.is_none()
            && !self.rows.first().is_some_and(is_header)
        {
            self.start(options.pad_rows)
        } else {
            Start::at(0)
        }
    }

    fn title_or_table(&self, Start { earliest, likely }: Start) -> (usize, Error) {
        let way = |row: usize| {
            let row = &self.rows[row];
            let skip = Term::option("skipRows").set_to(row.rows_above);
            phrase![skip, format!(" to start at {}", row.excerpt())]
        };
        let top = &self.rows[earliest];
        let what = if top.is_comment() { "a comment" } else { "a title" };
        let error = invalid(format!("{} may be {what}, or part of the table.", top.excerpt()));
        (earliest, error.with_remedy(phrase!["pass ", way(likely)]).with_remedy(way(earliest)))
    }

    /// Fails if the header at `first` may go on in the rows below it.
    fn check_header_rows(&self, first: usize) -> Decided<()> {
        let last = first + self.more_header_rows(first);
        if last == first {
            return Ok(());
        }
        let (header, second) = (&self.rows[first], &self.rows[first + 1]);
        let mut names = header.names();
        // pandas puts the name of its index in a header row of its own.
        if last > first + 1 && self.rows[last].extent() == 1 {
            names[0] = self.rows[last].cells[0].name();
        }
        let problem = format!("{} may be part of the header, or data.", second.excerpt());
        let start = format!(" to start the data at {}", self.rows[last + 1].excerpt());
        let mut error = invalid(problem).with_remedy(phrase![
            "pass ",
            self.named_from(last + 1, &names),
            start
        ]);
        if last == first + 1 && second.filled() == self.width {
            let skip = Term::option("skipRows").set_to(second.rows_above);
            error = error.with_remedy(phrase![skip, " to take the names from it"]);
        }
        let as_data = phrase![Term::option("header").set_to(true), " to keep it as a row of text"];
        Err((first + 1, error.with_remedy(as_data)))
    }

    /// The error for a header with one cell too few. `otherwise` reads its names from the left.
    fn row_names_or(&self, first: usize, otherwise: Phrase) -> (usize, Error) {
        let (names, row) = (self.rows[first].names(), &self.rows[first + 1]);
        let meaning = |column: usize| {
            format!(" if {} is {}", excerpt(names[0]), excerpt(row.cells[column].name()))
        };
        let shifted = self.named_from(first + 1, &[&[""], &names[..]].concat());
        let error = invalid(
            "the header has one cell less than the rows, which may start with R's row names.",
        )
        .with_remedy(phrase!["pass ", shifted, meaning(1)])
        .with_remedy(phrase![otherwise, meaning(0)]);
        (first, error)
    }

    /// The options that start the data at `row`, under these names.
    fn named_from(&self, row: usize, names: &[&str]) -> Phrase {
        let header = match names.len() {
            ..=MAX_ADVISED_NAMES => Term::option("header").set_to(names),
            _ => Term::option("header").set_to(false),
        };
        phrase![Term::option("skipRows").set_to(self.rows[row].rows_above), " with ", header]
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
        let mut names = header.names();
        let is_longer = |row: &Row| row.extent() > names.len();
        if self.lacks_one_name(first) && below.iter().any(is_longer) {
            // R quotes its header and its row names, unless it is told not to.
            let is_quoted = header.cells.iter().all(|cell| cell.is_quoted)
                && below.iter().all(|row| row.cells[0].is_quoted);
            if !is_quoted {
                names.push("");
                return Err(self.row_names_or(first, self.named_from(first + 1, &names)));
            }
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
            names.resize(self.width.max(names.len()), "");
            let unnamed =
                phrase!["pass ", self.named_from(first + 1, &names), " if it lacks names"];
            return Err((first, invalid(message).with_remedy(remedy).with_remedy(unnamed)));
        }
        Ok((names, header.extent()))
    }
}

/// The error for a first row that may be a header or data.
pub fn header_or_data(problem: String) -> Error {
    let header = |is_present: bool| Term::option("header").set_to(is_present);
    invalid(problem)
        .with_remedy(phrase!["pass ", header(true), " to name the columns by it"])
        .with_remedy(phrase![header(false), " to keep it as a row"])
}

/// Whether every cell of `row` is the name of a declared column.
fn is_known(row: &Row, options: &Options) -> bool {
    row.cells.iter().all(|cell| options.known_names.contains(cell.name()))
}
