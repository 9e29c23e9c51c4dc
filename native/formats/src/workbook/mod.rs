//! Reads one sheet of an Excel workbook. `calamine` parses the cells. They are spooled as one JSON
//! array for each row, and then get their types as the records of a text file do.

mod archive;
mod cell;
mod formulas;
mod rows;
mod sheets;
mod table;

use std::{
    io::BufReader,
    sync::{Arc, Mutex},
};

use calamine::{Reader as _, Xlsx};
use futures::stream::BoxStream;
use lancewright_file::{Result, runtime::lock};

use self::{archive::Archive, rows::SheetRows};
use crate::{
    errors::decoding,
    input::{Reader, Seekable, WindowReader},
    options::{Detected, Options},
    text::Chunk,
    types::Field,
};

/// The number of 1 January 1970 in a workbook that counts from 1900.
pub const DAYS_BEFORE_1970: i64 = 25_569;

/// A sheet has no time zones. A number format that shows this text marks a time as UTC.
pub const UTC_MARK: &str = "\"UTC\"";

/// The number formats with which an export marks empty cells that are more than a missing value:
/// the empty string, and the first cell of a row of nulls. Neither changes what a spreadsheet shows.
pub const EMPTY_TEXT_FORMAT: &str = "\"\"@";
pub const NULL_ROW_FORMAT: &str = "\"\"General";

const FORMAT: &str = "workbook";

struct Workbook {
    xlsx: Xlsx<BufReader<WindowReader>>,
    archive: Archive,
    label: Arc<str>,
}

/// Opens a workbook as a stream of chunks, in which a line is a row of the sheet. Fills in
/// `detected`.
pub async fn open(
    reader: Reader,
    options: Arc<Options>,
    declared: &[Field],
    detected: &Mutex<Detected>,
) -> Result<BoxStream<'static, Result<Chunk>>> {
    let label = reader.label.clone();
    let file = Seekable::new(reader).await?;
    let window = file.window(0..file.size).await?;
    let archive = Archive::check(&window, &label).await?;
    let xlsx = decoding(&label, FORMAT, || Xlsx::new(BufReader::new(window.reader_at(0))))?;
    let mut workbook = Workbook { xlsx, archive, label };

    let (sheet, notes) = workbook.choose_sheet(options.sheet.as_deref())?;
    let first_row = options.skip_rows.unwrap_or(0) as u32;
    workbook.check_calculated(&sheet, first_row).await?;
    let rows = SheetRows::read(&mut workbook, &sheet, first_row).await?;

    let mut detected = lock(detected);
    (detected.sheet, detected.remarks) = (Some(sheet), notes);
    table::chunks(rows, workbook.label, file.size, options, declared, &mut detected)
}

/// A cell's name as a spreadsheet shows it, such as `B7`.
fn cell_name((row, column): (u32, u32)) -> String {
    format!("{}{}", rust_xlsxwriter::column_number_to_name(column as u16), u64::from(row) + 1)
}
