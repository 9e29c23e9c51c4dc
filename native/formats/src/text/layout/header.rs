//! Tells a header from a first row of data, by comparing its cells with the columns below them.

use super::{Cell, Class, Grid, Row};

/// The most rows below the names that may continue a header, such as a row of units.
const MAX_MORE_HEADER_ROWS: usize = 5;

/// What the cells of one row say about it.
#[derive(Default)]
pub struct Signs {
    /// The columns of numbers, dates or booleans in which the cell is of another class.
    pub names: Vec<usize>,
    /// The number of such columns in which the cell is one more value.
    values: usize,
    /// The number of text columns in which the cell has the form of the values, as an id does.
    lookalikes: usize,
    /// The number of cells that would be odd as names: empty, typed, or also a value below.
    oddities: usize,
}

impl Grid {
    /// Whether row `first` is a header, or `None` if it may be either. Text above text is a header
    /// if headers `are_usual` in the file's dialect.
    pub(super) fn has_header(&self, first: usize, are_usual: bool) -> Option<bool> {
        let cells = &self.rows[first].cells;
        let has_types = cells.iter().any(Cell::is_typed);
        let Signs { names, values, lookalikes, oddities } = self.signs(first);
        // pandas writes unnamed columns as 0, 1, 2 and so on, after an empty cell for its index.
        let is_numbered = cells.len() > 1
            && cells[0].text.is_empty()
            && cells[1..].iter().enumerate().all(|(number, cell)| cell.text == number.to_string());
        match () {
            _ if is_numbered || (!has_types && self.lacks_one_name(first)) => Some(true),
            _ if self.are_years(first) => {
                // One or two amounts can fall among the years by chance.
                let years = self.rows[first].integers();
                (years.len() > 2 || !names.is_empty() || counts_up(&years)).then_some(true)
            }
            _ if first + 1 == self.rows.len() && has_types => Some(false),
            _ if !names.is_empty() => (values + lookalikes == 0).then_some(true),
            _ if values > 0 => (!self.may_be_numbered(first)).then_some(false),
            _ => (are_usual && lookalikes + oddities == 0).then_some(true),
        }
    }

    pub(super) fn signs(&self, row: usize) -> Signs {
        let mut signs = Signs::default();
        let rows_below = self.rows.len() - row - 1;
        for (column, cell) in self.rows[row].cells.iter().enumerate() {
            let below = self.values(column, row + 1);
            let count = below.clone().count();
            let is_empty = cell.name().is_empty();
            match (self.class_of(column, row + 1), cell.class) {
                _ if cell.text == "\\N" && !cell.is_quoted => signs.values += 1,
                (Some(class), own) if class == own => signs.values += 1,
                (_, Class::Null) if is_empty && column == 0 => {}
                (Some(_), Class::Null) => signs.oddities += 1,
                (None, Class::Null) => {
                    signs.oddities += usize::from(is_empty && count * 2 > rows_below)
                }
                (Some(_), _) => signs.names.push(column),
                (None, Class::Text) => {
                    let alike = below.clone().filter(|value| are_alike(cell.name(), value.name()));
                    let same = below.filter(|value| value.name() == cell.name()).count();
                    signs.lookalikes += usize::from(alike.count() * 3 > count * 2);
                    signs.oddities += usize::from(same > 0 && same * 10 >= count);
                }
                (None, _) => signs.oddities += 1,
            }
        }
        signs
    }

    pub(super) fn heads_typed_columns(&self, row: usize) -> bool {
        let signs = self.signs(row);
        (!signs.names.is_empty() && signs.values == 0) || self.are_years(row)
    }

    /// Whether every row below `header` has one cell more, and a first cell of its own. R writes its
    /// row names so.
    pub(super) fn lacks_one_name(&self, header: usize) -> bool {
        let (width, below) = (self.rows[header].cells.len(), &self.rows[header + 1..]);
        if below.is_empty() || below.iter().any(|row| row.cells.len() != width + 1) {
            return false;
        }
        let mut labels: Vec<_> = below.iter().map(|row| row.cells[0].name()).collect();
        labels.sort_unstable();
        !labels[0].is_empty() && labels.windows(2).all(|pair| pair[0] != pair[1])
    }

    /// The number of rows below `header` that may continue it, because they have only text where all
    /// later rows have numbers, dates or booleans.
    pub(super) fn more_header_rows(&self, header: usize) -> usize {
        let below = &self.rows[header + 1..];
        let count = below.iter().take_while(|row| !row.cells.iter().any(Cell::is_typed)).count();
        if !(1..=MAX_MORE_HEADER_ROWS).contains(&count) {
            return 0;
        }
        let is_typed = |&column: &usize| {
            let mut values = self.values(column, header + 1 + count).peekable();
            values.peek().is_some() && values.all(Cell::is_typed)
        };
        let typed: Vec<_> = (0..self.width).filter(is_typed).collect();
        let labels_of = |row: &Row| {
            let cells = typed.iter().filter_map(|&column| row.cells.get(column));
            cells.filter(|cell| cell.class == Class::Text).count()
        };
        let count = below[..count].iter().take_while(|row| labels_of(row) > 0).count();
        let is_in_brackets = |cell: &Cell| cell.name().starts_with(['(', '[']);
        let is_word = |cell: &Cell| {
            cell.class == Class::Text && !cell.text.contains(|c: char| c.is_ascii_digit())
        };
        let is_header = match &below[..count] {
            [] => false,
            [row] if labels_of(row) == 1 => {
                let named = row.cells.iter().filter(|cell| !matches!(cell.name(), "" | "-"));
                let is_unit = named.count() == 1 || row.cells.iter().any(is_in_brackets);
                self.width > 1 && (is_unit || (row.cells.iter().all(is_word) && below.len() > 2))
            }
            _ => true,
        };
        if is_header { count } else { 0 }
    }

    /// Whether the numbers in `row` are years above values that are not years, as in a header of
    /// `2023,2024`.
    pub(super) fn are_years(&self, row: usize) -> bool {
        let is_year = |year: &i64| (1900..2100).contains(year);
        let years = self.rows[row].integers();
        let below = self.below_typed_cells(row);
        let is_in_order = years.is_sorted_by(|a, b| a < b) || years.is_sorted_by(|a, b| a > b);
        // A single year above other four-digit numbers is more likely data than a header.
        let is_near = |cell: &&Cell| match cell.name().parse() {
            Ok(number) if years.len() == 1 => (1000..10_000).contains(&number),
            number => number.as_ref().is_ok_and(is_year),
        };
        years.iter().all(is_year)
            && !years.is_empty()
            && is_in_order
            && below.clone().filter(is_near).count() * 4 < below.count()
    }

    /// Whether the numbers in `row` may be names, such as months: they count up while the next row's
    /// do not, or they are rising integers above fractions.
    fn may_be_numbered(&self, row: usize) -> bool {
        let numbers = self.rows[row].integers();
        let next = self.rows.get(row + 1).map(Row::integers).unwrap_or_default();
        let mut below = self.below_typed_cells(row);
        match numbers[..] {
            [] => false,
            // pandas names a lone unnamed column 0.
            [only] => only == 0 && self.width == 1 && next != [1] && below.all(|c| c.name() != "0"),
            [first, ..] => {
                let is_telling = first <= 1 || first >= 1900 || numbers.len() > 2;
                (is_telling && counts_up(&numbers) && !counts_up(&next))
                    || (numbers.is_sorted_by(|a, b| a < b)
                        && below.all(|cell| cell.text.contains(['.', ','])))
            }
        }
    }

    /// The values below the typed cells of `row`.
    fn below_typed_cells(&self, row: usize) -> impl Iterator<Item = &Cell> + Clone {
        let typed = self.rows[row].cells.iter().enumerate().filter(|(_, cell)| cell.is_typed());
        typed.flat_map(move |(column, _)| self.values(column, row + 1))
    }
}

impl Row {
    /// The row's typed cells as integers, or none unless all of them are integers.
    fn integers(&self) -> Vec<i64> {
        let typed = self.cells.iter().filter(|cell| cell.is_typed());
        typed.map(|cell| cell.name().parse().ok()).collect::<Option<_>>().unwrap_or_default()
    }
}

/// Whether there are several numbers, each one more than the last, or each one less.
fn counts_up(numbers: &[i64]) -> bool {
    let steps_by = |step| numbers.windows(2).all(|pair| pair[1].checked_sub(pair[0]) == Some(step));
    numbers.len() > 1 && (steps_by(1) || (steps_by(-1) && numbers[0] >= 1900))
}

/// Whether `first` has the form of `value`, and that form is one that names seldom have.
fn are_alike(first: &str, value: &str) -> bool {
    let both = |test: &dyn Fn(&str) -> bool| test(first) && test(value);
    let is_digit = |character: char| character.is_ascii_digit();
    let starts_with_digit =
        |text: &str| text.chars().find(|c| c.is_alphanumeric()).is_some_and(is_digit);
    let is_hex = |text: &str| {
        text.len() > 6
            && text.bytes().all(|byte| byte.is_ascii_hexdigit() || b"#-:".contains(&byte))
    };
    let letters = |text: &str| text.replace(is_digit, "");
    let code_pattern = |text: &str| {
        text.replace(is_digit, "9").replace(|character: char| character.is_uppercase(), "A")
    };
    both(&|text| text.contains("://"))
        || both(&|text| text.contains('@') && text.contains('.'))
        || both(&|text| text.starts_with('/'))
        || both(&starts_with_digit)
        || (both(&is_hex) && first.len() == value.len())
        || (both(&|text| text.contains(is_digit))
            && (letters(first) == letters(value) || code_pattern(first) == code_pattern(value)))
}
