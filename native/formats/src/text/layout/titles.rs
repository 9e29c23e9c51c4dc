//! Finds the comments and titles above a table. A wrong guess loses rows, so each needs evidence.

use super::{Cell, Grid, Row};

const MAX_TITLE_ROWS: usize = 40;

/// The most rows of details above a table that are as wide as the table.
const MAX_DETAIL_ROWS: usize = 10;

/// Where a table starts. If the two differ, the rows between them may or may not belong to it.
#[derive(Clone, Copy)]
pub struct Start {
    pub earliest: usize,
    pub likely: usize,
}

impl Start {
    pub fn at(row: usize) -> Self {
        Self { earliest: row, likely: row }
    }
}

impl Grid {
    /// Finds the table's first row. With `may_be_short`, its records may lack their last cells.
    pub(super) fn start(&self, may_be_short: bool) -> Start {
        match self.after_comments(may_be_short) {
            Start { earliest, likely } if earliest == likely => self.after_titles(likely),
            open => open,
        }
    }

    /// A row that starts with `#` is a comment, unless it has the shape of the table's rows.
    fn after_comments(&self, may_be_short: bool) -> Start {
        let count = self.rows.iter().take_while(|row| row.is_comment()).count();
        let Some(next) = self.rows.get(count) else { return Start::at(0) };
        let fits = |row: &Row| {
            (row.cells.len() == self.width || (may_be_short && row.cells.len() < self.width))
                && (self.width == 1 || row.extent() > 1)
        };
        let top = self.rows[..count].iter().rposition(|row| !fits(row)).map_or(0, |last| last + 1);
        let doubtful = &self.rows[top..count];
        let Some(last) = doubtful.last() else { return Start::at(count) };
        let has_values = doubtful.iter().flat_map(|row| &row.cells).any(Cell::is_typed);
        let is_lone_word = doubtful.len() == 1 && !last.cells[0].text.starts_with("# ");
        match () {
            _ if self.heads_typed_columns(count) => Start::at(count),
            _ if next.follows_blank && !has_values => Start::at(count),
            // A header may itself start with #.
            _ if self.heads_typed_columns(count - 1) && !last.is_prose() => Start::at(count - 1),
            _ if is_lone_word && self.width > 1 && !has_values && !last.is_prose() => {
                Start::at(top)
            }
            _ => Start { earliest: top, likely: count },
        }
    }

    /// A title is a row with few cells above a clear header.
    fn after_titles(&self, top: usize) -> Start {
        let is_padded = |row: &Row| row.cells.len() == self.width;
        let mut fills: Vec<_> =
            self.rows[top..].iter().filter(|row| is_padded(row)).map(Row::filled).collect();
        fills.sort_unstable();
        let usual_fill = fills.get(fills.len() * 3 / 4).copied().unwrap_or(0);
        // pandas and R leave the name of their index column empty.
        let is_full = |row: &Row| row.filled() + usize::from(row.cells[0].name().is_empty());
        let is_sparse = |row: &Row| {
            row.filled() < usual_fill
                && (!is_padded(row)
                    || (row.filled() * 2 <= usual_fill + 1 && is_full(row) < self.width))
        };
        let first = top + self.rows[top..].iter().take_while(|row| is_sparse(row)).count();
        let titles = &self.rows[top..first];
        let Some(header) = self.rows.get(first).filter(|_| first > top) else {
            return self.after_details(top);
        };

        let is_names = !header.cells.iter().any(Cell::is_typed) || self.are_years(first);
        let is_lone = |row: &Row| row.extent() == 1;
        // R writes no name for its column of row names, so its header looks like a title.
        let may_be_header = matches!(titles, [row] if row.cells.len() > 1
            && row.cells.len() + 1 == self.width
            && !row.is_prose()
            && !row.cells.iter().any(Cell::is_typed));
        let are_plain = titles.iter().all(|row| is_lone(row) || !is_padded(row));
        let heads = self.heads_typed_columns(first);
        let (sure, open) = (Start::at(first), Start { earliest: top, likely: first });
        match () {
            _ if !is_names => Start::at(top),
            _ if titles.len() > MAX_TITLE_ROWS && heads => open,
            _ if titles.len() > MAX_TITLE_ROWS => Start::at(top),
            _ if header.follows_blank && (are_plain || heads) => sure,
            _ if header.follows_blank => open,
            _ if is_full(header) < header.extent() || first + 1 == self.rows.len() => {
                Start::at(top)
            }
            _ if heads && are_plain && !may_be_header => sure,
            _ if heads || (titles.iter().all(is_lone) && self.evenness(first) == 1.0) => open,
            _ => Start::at(top),
        }
    }

    /// Details such as `Account,123` above a table of two columns differ from its rows only in that
    /// an empty line and a header follow them.
    fn after_details(&self, top: usize) -> Start {
        let mut rows = (top + 1..self.rows.len()).take(MAX_DETAIL_ROWS);
        let is_header = |&row: &usize| {
            self.heads_typed_columns(row) && !self.rows[row].cells.iter().any(Cell::is_typed)
        };
        let header = rows.find(|&row| self.rows[row].follows_blank).filter(is_header);
        Start { earliest: top, likely: header.unwrap_or(top) }
    }
}
