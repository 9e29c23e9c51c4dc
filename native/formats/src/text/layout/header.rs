//! Distinguishes title rows, a header and data at the top of a table. A wrong guess loses rows,
//! so each guess needs evidence.

use super::{Cell, Class, Grid, Row};

const MAX_TITLE_ROWS: usize = 40;

pub enum Guess<T> {
    Sure(T),
    /// The evidence is too weak, so the user must set an option. The value is the likelier answer.
    Unsure(T),
}

impl Grid {
    /// The number of title and comment rows above the table.
    pub(super) fn title_rows(&self) -> Guess<usize> {
        let comments = self.rows.iter().take_while(|row| row.is_comment()).count();
        let comments = match self.rows.get(comments) {
            None => 0,
            // A header may itself start with #.
            Some(next) if comments > 0 && self.rows[comments - 1].cells.len() == self.width => {
                comments - usize::from(!next.follows_blank && !self.heads_typed_columns(comments))
            }
            Some(_) => comments,
        };

        let mut fills: Vec<_> = self.rows[comments..]
            .iter()
            .filter(|row| row.cells.len() == self.width)
            .map(Row::filled)
            .collect();
        fills.sort_unstable();
        let usual_fill = fills.get(fills.len() * 3 / 4).copied().unwrap_or(0);
        let is_padded = |row: &Row| row.cells.len() == self.width;
        let is_sparse = |row: &Row| {
            row.filled() < usual_fill && (!is_padded(row) || row.filled() * 2 <= usual_fill + 1)
        };
        let first =
            comments + self.rows[comments..].iter().take_while(|row| is_sparse(row)).count();
        let titles = &self.rows[comments..first];
        let Some(header) =
            self.rows.get(first).filter(|_| (1..=MAX_TITLE_ROWS).contains(&titles.len()))
        else {
            return Guess::Sure(comments);
        };

        let is_names = !header.cells.iter().any(Cell::is_typed) || self.are_years(first);
        let has_gaps =
            header.filled() + usize::from(header.cells[0].name().is_empty()) < header.extent();
        let is_lone = |row: &Row| row.extent() == 1;
        match () {
            _ if is_names && header.follows_blank => Guess::Sure(first),
            _ if !is_names || has_gaps || first + 1 == self.rows.len() => Guess::Sure(comments),
            _ if self.heads_typed_columns(first) => {
                match titles.iter().all(|row| is_lone(row) || !is_padded(row)) {
                    true => Guess::Sure(first),
                    false => Guess::Unsure(first),
                }
            }
            _ if titles.iter().all(is_lone) && self.evenness(first) == 1.0 => Guess::Unsure(first),
            _ => Guess::Sure(comments),
        }
    }

    /// Whether row `first` is a header. Without evidence either way, it is.
    pub(super) fn has_header(&self, first: usize) -> Guess<bool> {
        let cells = &self.rows[first].cells;
        let (names, data) = self.compare_classes(first);
        // pandas writes unnamed columns as 0, 1, 2 and so on, after an empty cell for its index.
        let is_numbered = cells.len() > 1
            && cells[0].text.is_empty()
            && cells[1..].iter().enumerate().all(|(number, cell)| cell.text == number.to_string());
        match () {
            _ if is_numbered || self.are_years(first) => Guess::Sure(true),
            _ if first + 1 == self.rows.len() => Guess::Sure(!cells.iter().any(Cell::is_typed)),
            _ if names > data || data == 0 => Guess::Sure(true),
            _ if names == 0 => Guess::Sure(false),
            _ => Guess::Unsure(false),
        }
    }

    /// Compares `row` with the rows below it, in the columns of numbers, dates or booleans. Returns
    /// how many of its cells differ in class from their column, and how many match.
    fn compare_classes(&self, row: usize) -> (usize, usize) {
        let (mut unlike, mut alike) = (0, 0);
        for (column, cell) in self.rows[row].cells.iter().enumerate() {
            match self.class_of(column, row + 1) {
                Some(class) if cell.class == class || cell.text == "\\N" => alike += 1,
                Some(_) if cell.class != Class::Null => unlike += 1,
                _ => {}
            }
        }
        (unlike, alike)
    }

    fn heads_typed_columns(&self, row: usize) -> bool {
        matches!(self.compare_classes(row), (1.., 0)) || self.are_years(row)
    }

    /// Whether the numbers in `row` are years above values that are not years, as in a header of
    /// `2023,2024`.
    fn are_years(&self, row: usize) -> bool {
        let is_year = |cell: &Cell| {
            cell.text.trim().parse().is_ok_and(|year: u32| (1900..2100).contains(&year))
        };
        let typed = self.rows[row].cells.iter().enumerate().filter(|(_, cell)| cell.is_typed());
        let below = typed.clone().flat_map(|(column, _)| self.values(column, row + 1));
        let years: Vec<_> = typed.map(|(_, cell)| cell).collect();
        let is_in_order = years.is_sorted_by(|a, b| a.text < b.text)
            || years.is_sorted_by(|a, b| a.text > b.text);
        // A single year above other four-digit numbers is more likely data than a header.
        let is_near = |cell: &&Cell| {
            if years.len() == 1 {
                cell.text.len() == 4 && !cell.text.contains('.')
            } else {
                is_year(cell)
            }
        };
        years.iter().all(|cell| is_year(cell))
            && is_in_order
            && below.clone().filter(is_near).count() * 4 < below.count()
    }
}
