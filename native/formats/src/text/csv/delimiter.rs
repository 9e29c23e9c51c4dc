//! Chooses a CSV file's delimiter, with the quoting and trimming that go with it.

use super::{
    Dialect,
    readings::Choice,
    sample::{Head, Sample},
};
use crate::{
    options::{Escape, Options},
    text::{
        Located,
        layout::{Cell, Class, Grid, Row},
    },
};

/// The candidate delimiters. In a tie the last wins, because it is the least likely to occur in a
/// value.
const DELIMITERS: [u8; 4] = *b",|;\t";

/// The part of a delimiter's rank for splitting the first row. Even rows add up to 1.
const SPLITS_FIRST_ROW: f64 = 2.0;

impl Head<'_> {
    /// Reads the first rows with the delimiter that fits them best. Fails if two fit all of them,
    /// and neither explains the other.
    pub fn best_sample(self) -> Located<Sample> {
        let mut samples: Vec<_> = DELIMITERS.map(|delimiter| self.sample_with(delimiter)).into();
        let unquoted: Vec<_> = samples.iter().map(|sample| self.unquoted(sample)).collect();
        let view = |index: usize| unquoted[index].as_ref().unwrap_or(&samples[index]);
        let ranks: Vec<_> = (0..samples.len()).map(|index| self.rank(view(index))).collect();
        let best_of = |indices: &[usize]| {
            indices.iter().copied().max_by(|&a, &b| ranks[a].total_cmp(&ranks[b]))
        };

        let all: Vec<_> = (0..samples.len()).collect();
        let those = |indices: &[usize], test: &dyn Fn(usize) -> bool| -> Vec<usize> {
            indices.iter().copied().filter(|&index| test(index)).collect()
        };
        // A few bad rows must not hand the file to a character that its values happen to hold.
        let rivals = those(&all, &|index| ranks[index] > SPLITS_FIRST_ROW + 0.6);
        let unexplained = those(&rivals, &|index| {
            !rivals.iter().any(|&other| other != index && self.explains(view(other), view(index)))
        });
        let open = if unexplained.is_empty() { rivals } else { unexplained };
        if let [a, b, ..] = those(&open, &|index| view(index).is_even(self.options))[..] {
            let at = view(a).spans[view(a).likely_first_row(self.options)].start;
            let dialects = [view(a).dialect, view(b).dialect];
            if let Some(error) = Choice::Delimiter.between(dialects, self.text, at) {
                return Err((at, error));
            }
        }
        let best = best_of(&open).or_else(|| best_of(&all)).unwrap_or(0);
        Ok(samples.swap_remove(best))
    }

    /// The rows without quoting, if a stray quote hides how well the delimiter of `sample` fits.
    fn unquoted(self, sample: &Sample) -> Option<Sample> {
        let rows = &sample.grid.rows;
        let is_broken = rows.is_empty()
            || self.has_unclosed_quote(sample.dialect)
            || rows.iter().any(|row| row.is_malformed);
        let bare = is_broken.then(|| self.sample(Dialect { quote: None, ..sample.dialect }))?;
        (rows.is_empty() || bare.is_even(self.options)).then_some(bare)
    }

    fn has_unclosed_quote(self, dialect: Dialect) -> bool {
        self.is_whole && dialect.whole_records(&self.text[self.start..]).1.is_some()
    }

    /// Reads the first rows with `delimiter`, and detects whether cells are quoted and trimmed.
    pub fn sample_with(self, delimiter: u8) -> Sample {
        let Options { trim, quote, escape, .. } = self.options;
        let escape = escape.unwrap_or(Escape::Double);
        let usual_quote = (escape != Escape::Text).then_some(b'"');
        let mut sample = self.sample(Dialect {
            delimiter,
            quote: quote.as_ref().map_or(usual_quote, |quote| quote.bytes().next()),
            escape,
            trims: trim.unwrap_or(false),
        });

        // Tab-separated text is often written without quoting. That is taken to be so if quoting
        // breaks rows that are even without it.
        if delimiter == b'\t' && quote.is_none() && escape == Escape::Double {
            let bare = self.sample(Dialect { quote: None, ..sample.dialect });
            let is_unclosed = sample.grid.rows.len() + 1 < bare.grid.rows.len()
                && self.has_unclosed_quote(sample.dialect);
            let is_broken = is_unclosed || sample.grid.rows.iter().any(|row| row.is_malformed);
            if is_broken && bare.is_even(self.options) {
                sample = bare;
            }
        }
        let is_padded = |row: &Row| {
            let mut later = row.cells[1..].iter().filter(|cell| !cell.text.is_empty()).peekable();
            later.peek().is_some()
                && later.all(|cell| cell.text.starts_with(' ') && !cell.is_quoted)
        };
        let first_wide = sample.grid.rows[sample.likely_first_row(self.options)..]
            .iter()
            .find(|row| row.cells.len() > 1);
        match trim.is_none() && escape != Escape::Text && first_wide.is_some_and(is_padded) {
            true => self.sample(Dialect { trims: true, ..sample.dialect }),
            false => sample,
        }
    }

    /// Scores a delimiter. In order of weight: it splits the first row, it splits all rows evenly,
    /// and it gives more typed values.
    fn rank(self, sample: &Sample) -> f64 {
        let first = sample.likely_first_row(self.options);
        let Some(row) = sample.grid.rows.get(first) else { return 0.0 };
        let grid = &sample.grid;
        let cells = || grid.rows[first..].iter().flat_map(|row| &row.cells);
        let typed = cells().filter(|cell| cell.is_typed()).count() as f64 / cells().count() as f64;
        let evenness = if grid.width > 1 { grid.evenness(first) } else { 0.0 };
        f64::from(u8::from(row.cells.len() > 1)) * SPLITS_FIRST_ROW + evenness + typed / 1e4
    }

    /// Whether `sample` gives a reason for the delimiters of `rival` to be part of its values.
    fn explains(self, sample: &Sample, rival: &Sample) -> bool {
        let data_row = |sample: &Sample| {
            (sample.likely_first_row(self.options) + 1).min(sample.grid.rows.len() - 1)
        };
        let has_types = |sample: &Sample| {
            let Grid { rows, width } = &sample.grid;
            let even = rows[data_row(sample)..].iter().filter(|row| row.cells.len() == *width);
            (0..*width).any(|column| {
                let cells = even.clone().map(|row| &row.cells[column]);
                let values = cells.filter(|cell| cell.class != Class::Null);
                values.clone().filter(|cell| cell.is_typed()).count() * 3 > values.count() * 2
            })
        };
        let mark = char::from(rival.dialect.delimiter);
        let is_natural = |cell: &Cell| {
            cell.is_typed()
                || cell.is_quoted
                || cell.text.split(mark).skip(1).all(|rest| rest.starts_with(' '))
        };
        let mut cells = sample.grid.rows[data_row(sample)..].iter().flat_map(|row| &row.cells);
        match (has_types(sample), has_types(rival)) {
            (true, false) => true,
            (false, true) => false,
            _ => sample.dialect.delimiter == b'\t' || (mark != '\t' && cells.all(is_natural)),
        }
    }
}
