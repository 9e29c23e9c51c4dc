//! Spools the rows of a sheet as lines of JSON. Line 1 is the sheet's first row, and a row without
//! values is an empty line.

use std::collections::{BTreeMap, HashMap};

use lancewright_file::{Error, Result};

use super::{
    FORMAT, Workbook,
    archive::too_large,
    cell::{CellValue, NumberFormat},
    cell_name,
};
use crate::{
    errors::{damaged, decoding, limit_exceeded},
    input::{PIECE_BYTES, Spool, Window},
    text::MAX_RECORD_BYTES,
};

/// The rows and columns that a sheet can have.
const MAX_ROWS: u32 = 1 << 20;
const MAX_COLUMNS: u32 = 1 << 14;

pub struct SheetRows {
    pub lines: Window,
    /// Cuts between lines, about `PIECE_BYTES` apart, from the start of `lines` to its end.
    pub cuts: Vec<Cut>,
    /// One for each column, from A to the last that has a value.
    pub columns: Vec<ColumnUse>,
}

/// The start of a line: its offset, and the index of its row.
#[derive(Clone, Copy, Default)]
pub struct Cut {
    pub offset: u64,
    pub row: u32,
}

/// The last row in which a column has any value, and the last in which it has more than text.
#[derive(Clone, Copy, Default)]
pub struct ColumnUse {
    pub last_value: Option<u32>,
    pub last_typed: Option<u32>,
}

#[derive(Default)]
struct RowWriter {
    spool: Spool,
    piece: Vec<u8>,
    cuts: Vec<Cut>,
    columns: Vec<ColumnUse>,
    lines: u32,
    /// The row that is being read, and its cells by column.
    row: u32,
    cells: Vec<(u32, CellValue)>,
    /// By column: the last row and the value of a merged cell that began in an earlier row.
    merged: BTreeMap<u32, (u32, CellValue)>,
}

impl SheetRows {
    /// Reads the rows of `sheet` from `first_row` on.
    pub async fn read(workbook: &mut Workbook, sheet: &str, first_row: u32) -> Result<Self> {
        let Workbook { xlsx, archive, label } = workbook;
        let merged = match archive.has_merged_cells {
            true => decoding(label, FORMAT, || xlsx.merge_cells_by_sheet_name(sheet))?,
            false => Vec::new(),
        };
        let tall = merged.into_iter().filter(|area| area.end.0 > area.start.0);
        let last_rows: HashMap<_, _> = tall.map(|area| (area.start, area.end.0)).collect();

        let is_1904 = xlsx.has_1904_epoch();
        let mut cells = decoding(label, FORMAT, || xlsx.worksheet_cells_reader(sheet))?;
        let formats: Vec<_> = cells.styles().iter().map(NumberFormat::of).collect();
        let general = NumberFormat::default();
        let mut writer = RowWriter { cuts: vec![Cut::default()], ..RowWriter::default() };
        let (mut last, mut row_bytes) = (None, 0);
        while let Some((cell, style)) = decoding(label, FORMAT, || cells.next_cell_with_style_id())?
        {
            tokio::task::coop::consume_budget().await;
            let position @ (row, column) = cell.get_position();
            if row >= MAX_ROWS || column >= MAX_COLUMNS {
                return Err(damaged(label, FORMAT, "a cell lies outside the sheet"));
            }
            // Without its number format, a date would pass for a number.
            if style > 0 && formats.is_empty() {
                return Err(damaged(label, FORMAT, "its styles are missing"));
            }
            let format = formats.get(style).unwrap_or(&general);
            let Some(value) = format.read(cell.get_value(), is_1904) else { continue };
            if last.replace(position) >= Some(position) {
                return Err(damaged(
                    label,
                    FORMAT,
                    format!("cell {} is out of order", cell_name(position)),
                ));
            }
            if row != writer.row {
                writer.end_row(label, archive.limit)?;
                (writer.row, row_bytes) = (row, 0);
            }
            row_bytes += value.json.as_str().map_or(0, str::len);
            if row_bytes > MAX_RECORD_BYTES {
                return Err(row_too_large(label, row));
            }
            if let Some(&last_row) = last_rows.get(&position) {
                writer.merged.insert(column, (last_row, value.clone()));
            }
            if row >= first_row {
                writer.cells.push((column, value));
            }
        }
        writer.end_row(label, archive.limit)?;
        writer.cut()?;
        Ok(Self { lines: writer.spool.into_window(0), cuts: writer.cuts, columns: writer.columns })
    }
}

impl RowWriter {
    fn end_row(&mut self, label: &str, limit: u64) -> Result<()> {
        if self.cells.is_empty() {
            return Ok(());
        }
        let row = self.row;
        self.piece.resize(self.piece.len() + (row - self.lines) as usize, b'\n');
        let start = self.piece.len();
        self.merged.retain(|_, (last_row, _)| *last_row >= row);
        let mut cells: Vec<_> = self.cells.iter().map(|(column, value)| (*column, value)).collect();
        cells.extend(self.merged.iter().map(|(column, (_, value))| (*column, value)));
        cells.sort_by_key(|(column, _)| *column);
        cells.dedup_by_key(|(column, _)| *column);

        self.piece.push(b'[');
        let mut next = 0;
        for (column, value) in cells {
            (next..column).for_each(|_| self.piece.extend_from_slice(b"null,"));
            serde_json::to_writer(&mut self.piece, &value.json).map_err(Error::internal)?;
            self.piece.push(b',');
            if self.piece.len() - start > MAX_RECORD_BYTES {
                return Err(row_too_large(label, row));
            }
            next = column + 1;
            self.columns.resize(self.columns.len().max(next as usize), ColumnUse::default());
            let used = &mut self.columns[column as usize];
            used.last_value = Some(row);
            used.last_typed = value.is_typed.then_some(row).or(used.last_typed);
        }
        self.piece.pop();
        self.piece.extend_from_slice(b"]\n");
        self.cells.clear();
        self.lines = row + 1;
        if self.piece.len() >= PIECE_BYTES {
            self.cut()?;
        }
        // A few bytes of a sheet can repeat a long shared string.
        if self.spool.size > limit { Err(too_large(label)) } else { Ok(()) }
    }

    fn cut(&mut self) -> Result<()> {
        self.spool.push(&std::mem::take(&mut self.piece))?;
        self.cuts.push(Cut { offset: self.spool.size, row: self.lines });
        Ok(())
    }
}

fn row_too_large(label: &str, row: u32) -> Error {
    let message = format!("the row is larger than the limit of {} MiB.", MAX_RECORD_BYTES >> 20);
    limit_exceeded(message).at(label, Some(u64::from(row) + 1))
}
