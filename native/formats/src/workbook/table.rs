//! Finds the table among a sheet's rows, by the same rules as in CSV, and cuts it into chunks.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use lancewright_file::{Error, Result, Term, phrase};
use serde_json::Value;

use super::rows::{Cut, SheetRows};
use crate::{
    errors::{excerpt, invalid},
    input::Window,
    options::{Detected, Header, Options},
    text::{
        Chunk, MAX_RECORD_BYTES,
        layout::{Cell, Class, Grid, Row, SAMPLE_CELLS, SAMPLE_ROWS},
        sheet::{SheetColumn, SheetFile, class_of_text},
    },
    types::{Field, column_names},
};

#[derive(Default)]
struct Table {
    /// The line of the first record.
    start: Cut,
    columns: Vec<TableColumn>,
}

struct TableColumn {
    /// The column's index in the sheet, and its name there.
    index: usize,
    name: String,
    /// Whether any of its records is a number, a boolean or a date.
    is_typed: bool,
    /// What most of its first values look like, unless that is text.
    class: Option<Class>,
}

/// `size` is the size of the workbook's file, of which each chunk reports a share as its progress.
pub fn chunks(
    rows: SheetRows,
    label: Arc<str>,
    size: u64,
    options: Arc<Options>,
    declared: &[Field],
    detected: &mut Detected,
) -> Result<BoxStream<'static, Result<Chunk>>> {
    let Table { start, columns } = rows.find_table(&label, &options, detected)?;
    let names = column_names(columns.iter().map(|column| column.name.as_str()));
    detected.names = columns.iter().map(|column| column.name.clone()).zip(names.clone()).collect();
    let column_of = |(column, name): (&TableColumn, &String)| {
        let declared =
            declared.iter().find(|field| field.name == *name).map(|field| &field.ty.kind);
        if !column.is_typed && column.class == Some(Class::Number) && declared.is_none() {
            let name = excerpt(name);
            detected
                .remarks
                .push(format!("column {name} is a string, because its numbers are stored as text"));
        }
        // Digits are often stored as text on purpose, but dates are so only by accident.
        SheetColumn::new(
            column.index,
            column.is_typed || column.class == Some(Class::Date),
            declared,
        )
    };
    let columns = columns.iter().zip(&names).map(column_of).collect();
    let file = SheetFile::new(label, options, names, columns);

    let SheetRows { lines, cuts, .. } = rows;
    let mut cuts: Vec<_> = cuts.into_iter().filter(|cut| cut.offset > start.offset).collect();
    // A table without rows still gives one chunk, which reports its columns.
    cuts.extend(cuts.is_empty().then_some(start));
    let chunks = cuts.into_iter().scan(start, move |from, to| {
        let from = std::mem::replace(from, to);
        let progress = size as f64 * to.offset as f64 / lines.range.end.max(1) as f64;
        let chunk =
            |bytes: Bytes| file.chunk(bytes.into(), u64::from(from.row) + 1, progress as u64);
        Some(read(&lines, from.offset..to.offset).map(chunk))
    });
    Ok(stream::iter(chunks).boxed())
}

impl SheetRows {
    fn find_table(&self, label: &str, options: &Options, detected: &mut Detected) -> Result<Table> {
        let first_column = match &options.header {
            Some(Header::Names(names)) if self.columns.len() <= names.len() => 0,
            _ => self.columns.iter().position(|used| used.last_value.is_some()).unwrap_or(0),
        };
        let (grid, lines) = self.sample(first_column, options)?;
        if grid.rows.is_empty() {
            return Ok(Table::default());
        }
        let line = |index: usize| Some(u64::from(lines[index].start.row) + 1);
        let layout = grid.layout(options).map_err(|(index, error)| error.at(label, line(index)))?;
        let start = match (layout.has_header, layout.first) {
            (true, first) => lines[first].end,
            // Rows of nulls at the top are records, though the grid lacks them.
            (false, 0) => Cut::default(),
            (false, first) => lines[first].start,
        };
        detected.header = Some(layout.has_header);
        detected.skip_rows = Some(lines[layout.first].start.row.into());

        let has_values = |index: usize| {
            self.columns.get(index).is_some_and(|used| used.last_value >= Some(start.row))
        };
        let below = layout.first + usize::from(layout.has_header);
        let column = |(index, (name, _)): (usize, (String, String))| TableColumn {
            index,
            name,
            is_typed: self
                .columns
                .get(index)
                .is_some_and(|used| used.last_typed >= Some(start.row)),
            class: grid.class_of(index - first_column, below),
        };
        let mut columns: Vec<_> = (first_column..).zip(layout.names).map(column).collect();
        if (first_column + columns.len()..self.columns.len()).any(has_values) {
            let message =
                format!("the sheet has values beyond the {} named columns.", columns.len());
            let remedy = phrase!["name them all in ", Term::option("header")];
            return Err(invalid(message).with_remedy(remedy).at(label, None));
        }
        // Without a header a column is known by its position, so empty ones are kept.
        if layout.has_header {
            columns.retain(|column| !column.name.is_empty() || has_values(column.index));
        }
        Ok(Table { start, columns })
    }

    /// The first rows that are not blank, from `first_column` on, and the line of each.
    fn sample(&self, first_column: usize, options: &Options) -> Result<(Grid, Vec<Range<Cut>>)> {
        let width = self.columns.len() - first_column;
        let wanted = (SAMPLE_CELLS / width.max(1)).clamp(2, SAMPLE_ROWS);
        let (mut rows, mut lines) = (Vec::new(), Vec::<Range<Cut>>::new());
        for piece in
            self.cuts.windows(2).take_while(|piece| piece[0].offset <= MAX_RECORD_BYTES as u64)
        {
            if rows.len() == wanted {
                break;
            }
            let (bytes, mut end) = (read(&self.lines, piece[0].offset..piece[1].offset)?, piece[0]);
            for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                let start = end;
                end = Cut { offset: start.offset + line.len() as u64, row: start.row + 1 };
                if line == b"\n" || rows.len() == wanted {
                    continue;
                }
                let mut values: Vec<Value> =
                    serde_json::from_slice(line).map_err(Error::internal)?;
                values.resize(self.columns.len(), Value::Null);
                let cell = |(value, index): (Value, usize)| {
                    cell_of(value, self.columns[index].last_typed > Some(start.row), options)
                };
                let row = Row {
                    cells: values.into_iter().zip(0..).skip(first_column).map(cell).collect(),
                    rows_above: start.row as usize,
                    follows_blank: start.row > lines.last().map_or(0, |last| last.end.row),
                    is_malformed: false,
                };
                if row.filled() > 0 {
                    rows.push(row);
                    lines.push(start..end);
                }
            }
        }
        Ok((Grid::new(rows), lines))
    }
}

/// Digits that are stored as text are a name if the cells below them are stored as numbers.
fn cell_of(value: Value, is_above_typed: bool, options: &Options) -> Cell {
    let (text, class) = match value {
        Value::Null => (String::new(), Class::Null),
        Value::Bool(_) => (value.to_string(), Class::Bool),
        Value::String(text) => match class_of_text(&text, options) {
            Class::Number | Class::Bool if is_above_typed => (text, Class::Text),
            class => (text, class),
        },
        _ => (value.to_string(), Class::Number),
    };
    match options.known_names.contains(&text) {
        true => Cell { text, class, is_quoted: true },
        false => Cell { text: text.trim().into(), class, is_quoted: class == Class::Text },
    }
}

fn read(lines: &Window, range: Range<u64>) -> Result<Bytes> {
    lines.read(range)?.ok_or_else(|| Error::internal("a cut lies outside the spooled rows"))
}
