//! Writes an Excel workbook with one sheet. A value becomes a number, a date or a boolean if such a
//! cell holds it exactly, and otherwise the text that CSV would have. No cell is ever a formula.

use std::{
    io::{self, BufWriter, Write},
    panic::AssertUnwindSafe,
};

use arrow_array::Array;
use lancewright_file::{Code, Error, Result, Term, arrays::Batch, panic_text, phrase};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::{Settings, column::Column, formulas};
use crate::{
    calendar::SECONDS_PER_DAY,
    errors::{excerpt, limit_exceeded},
    input::PIECE_BYTES,
    types::{Field, Kind, Unit},
    workbook::{DAYS_BEFORE_1970, EMPTY_TEXT_FORMAT, NULL_ROW_FORMAT, UTC_MARK},
};

const MAX_ROWS: u32 = 1 << 20;

/// The significant digits that a spreadsheet keeps of a number.
const MAX_DIGITS: usize = 15;

/// The days from 1 March 1900 to the end of 9999, as a sheet counts them. Spreadsheets disagree on
/// earlier days, because Excel has a 29 February 1900.
const DAYS: std::ops::RangeInclusive<i64> = 61..=2_958_465;

const MILLIS_PER_DAY: i64 = SECONDS_PER_DAY * 1000;

/// More than the XML around one cell takes, and than a byte of text takes once it is escaped.
const CELL_XML_BYTES: u64 = 100;
const ESCAPED_BYTES: u64 = 7;

pub struct WorkbookFile {
    workbook: Workbook,
    formats: Formats,
    rows: u32,
    /// An upper bound of the sheet's XML, which waits in a temporary file.
    xml_bytes: u64,
}

struct Formats {
    integer: Format,
    date: Format,
    /// Each of these has a format without milliseconds, and one with them.
    local: [Format; 2],
    utc: [Format; 2],
    time: [Format; 2],
    /// Keeps text that starts with a sign from becoming a formula when someone edits it.
    signed_text: Format,
    empty_text: Format,
    null_row: Format,
}

impl WorkbookFile {
    pub fn new(fields: &[Field], settings: &Settings) -> Result<Self> {
        let mut workbook = Workbook::new();
        let sheet = workbook.add_worksheet_with_constant_memory().map_err(scratch_failure)?;
        if let Some(name) = &settings.sheet {
            sheet.set_name(name).map_err(|_| {
                let message = format!("{} cannot name a sheet.", excerpt(name));
                let rule = " of 1 to 31 characters, without []:*?/\\ and without ' at its ends";
                Error::new(Code::InvalidArgument, message).with_remedy(phrase![
                    "pass a ",
                    Term::option("sheet"),
                    rule
                ])
            })?;
        }
        let bold = Format::new().set_bold();
        for (field, column) in fields.iter().zip(0..) {
            // A date or a number that is wider than its column shows as ####.
            let least = if matches!(field.ty.kind, Kind::Timestamp { .. }) { 27 } else { 17 };
            let width = (field.name.chars().count() as u32 + 2).clamp(least, 60);
            sheet.set_column_width(column, width).map_err(Error::internal)?;
            if settings.header {
                let written = sheet.write_string_with_format(0, column, &field.name, &bold);
                written.map_err(|cause| cell_failure(cause, field))?;
            }
        }
        let rows = u32::from(settings.header);
        sheet.set_freeze_panes(rows, 0).map_err(Error::internal)?;
        Ok(Self { workbook, formats: Formats::new(), rows, xml_bytes: 0 })
    }

    pub fn write(&mut self, batch: &Batch, fields: &[Field]) -> Result<()> {
        if batch.len() > (MAX_ROWS - self.rows) as usize {
            let rolled = Term::option("maxRowsPerFile").set_to(1_000_000usize);
            return Err(limit_exceeded("A sheet holds 1,048,576 rows at most, with its header.")
                .with_remedy(phrase!["write a folder of workbooks with ", rolled])
                .with_remedy("export to CSV or Parquet"));
        }
        let sheet = self.workbook.worksheet_from_index(0).map_err(Error::internal)?;
        let columns = batch.columns().iter().zip(fields);
        let columns: Vec<_> =
            columns.map(|(array, field)| Column::new(array, &field.ty, None)).collect();
        let mut plain = Vec::new();
        catching_scratch_failure(|| {
            for row in 0..batch.len() {
                if columns.iter().all(|column| column.is_null(row)) {
                    let marked = sheet.write_blank(self.rows, 0, &self.formats.null_row);
                    marked.map_err(Error::internal)?;
                }
                for ((column, field), index) in columns.iter().zip(fields).zip(0..) {
                    plain.clear();
                    if column.write_plain(row, &mut plain)? {
                        let text = str::from_utf8(&plain).map_err(Error::internal)?;
                        let cell = self.formats.cell_of(column, row, text);
                        cell.write(sheet, self.rows, index)
                            .map_err(|cause| cell_failure(cause, field))?;
                    }
                    self.xml_bytes += CELL_XML_BYTES + plain.len() as u64 * ESCAPED_BYTES;
                }
                self.rows += 1;
            }
            Ok(())
        })
    }

    /// Packs the workbook, and gives its bytes in pieces. Dropping the receiver stops the work.
    pub fn pack(mut self) -> Result<Receiver<Result<Vec<u8>>>> {
        // Not every spreadsheet opens Zip64, so it is used only where the sheet may need it.
        self.workbook.use_zip_large_file(self.xml_bytes > u32::MAX.into());
        let (sender, pieces) = mpsc::channel(2);
        let work = move || {
            let mut out = BufWriter::with_capacity(PIECE_BYTES, PieceSender(Some(sender.clone())));
            let packed = catching_scratch_failure(|| {
                self.workbook.save_to_writer(&mut out).map_err(scratch_failure)?;
                out.flush().map_err(Error::internal)
            });
            if let Err(error) = packed {
                _ = sender.blocking_send(Err(error));
            }
        };
        // The work waits whenever the destination does, so it must not hold a thread of the pool.
        std::thread::Builder::new().spawn(work).map_err(Error::internal)?;
        Ok(pieces)
    }
}

/// Fails only its first write after the receiver has gone. The `zip` crate goes on to complete its
/// archive, and would report a second failure on stderr.
struct PieceSender(Option<Sender<Result<Vec<u8>>>>);

impl Write for PieceSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let failed = self.0.take_if(|sender| sender.blocking_send(Ok(bytes.into())).is_err());
        failed.map_or(Ok(bytes.len()), |_| Err(io::ErrorKind::BrokenPipe.into()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum Cell<'a> {
    Bool(bool),
    Number(f64, Option<&'a Format>),
    Text(&'a str, Option<&'a Format>),
}

impl Formats {
    fn new() -> Self {
        let of = |code: &str| Format::new().set_num_format(code);
        let clock = |before: &str, after: &str| {
            ["", ".000"].map(|millis| of(&format!("{before}hh:mm:ss{millis}{after}")))
        };
        Self {
            integer: of("0"),
            date: of("yyyy-mm-dd"),
            local: clock("yyyy-mm-dd ", ""),
            utc: clock("yyyy-mm-dd ", &format!(" {UTC_MARK}")),
            time: clock("", ""),
            signed_text: Format::new().set_quote_prefix(),
            empty_text: of(EMPTY_TEXT_FORMAT),
            null_row: of(NULL_ROW_FORMAT),
        }
    }

    /// The cell for a value that is not null. `text` is how CSV spells it.
    fn cell_of<'a>(&'a self, column: &Column, row: usize, text: &'a str) -> Cell<'a> {
        let number =
            || text.parse().ok().filter(|&number: &f64| number.is_normal() || number == 0.0);
        let digits = || text.bytes().filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0');
        let short_number = || number().filter(|_| digits().count() <= MAX_DIGITS);
        let millis = |unit: Unit| {
            let thousandths = i128::from(column.signed(row)) * 1000;
            let per_second = i128::from(unit.per_second());
            i64::try_from(thousandths / per_second).ok().filter(|_| thousandths % per_second == 0)
        };
        let serial = |millis: i64| {
            let day = millis.div_euclid(MILLIS_PER_DAY) + DAYS_BEFORE_1970;
            let fraction = millis.rem_euclid(MILLIS_PER_DAY) as f64 / MILLIS_PER_DAY as f64;
            DAYS.contains(&day).then_some(day as f64 + fraction)
        };
        let with_clock =
            |formats: &'a [Format; 2], millis: i64| &formats[usize::from(millis % 1000 != 0)];
        let typed = match &column.ty.kind {
            Kind::Bool => return Cell::Bool(text == "true"),
            Kind::Date => {
                let millis = column.signed(row) * if column.ty.large { 1 } else { MILLIS_PER_DAY };
                serial(millis).filter(|day| day.fract() == 0.0).map(|day| (day, Some(&self.date)))
            }
            Kind::Timestamp { unit, zone } => millis(*unit).and_then(|millis| {
                let formats = if zone.is_some() { &self.utc } else { &self.local };
                Some((serial(millis)?, Some(with_clock(formats, millis))))
            }),
            &Kind::Time { unit } => {
                millis(unit).filter(|millis| (0..MILLIS_PER_DAY).contains(millis)).map(|millis| {
                    (millis as f64 / MILLIS_PER_DAY as f64, Some(with_clock(&self.time, millis)))
                })
            }
            Kind::Decimal { .. } => short_number().map(|number| (number, None)),
            kind if kind.is_float() => number().map(|number| (number, None)),
            kind if kind.integer().is_some() || matches!(kind, Kind::Duration { .. }) => {
                short_number().map(|number| (number, Some(&self.integer)))
            }
            _ => None,
        };
        match typed {
            Some((number, format)) => Cell::Number(number, format),
            None if text.is_empty() => Cell::Text(text, Some(&self.empty_text)),
            None => {
                Cell::Text(text, formulas::signed_text(text.as_bytes()).map(|_| &self.signed_text))
            }
        }
    }
}

impl Cell<'_> {
    fn write(self, sheet: &mut Worksheet, row: u32, column: u16) -> Result<(), XlsxError> {
        match self {
            Self::Bool(value) => sheet.write_boolean(row, column, value),
            Self::Number(value, None) => sheet.write_number(row, column, value),
            Self::Number(value, Some(format)) => {
                sheet.write_number_with_format(row, column, value, format)
            }
            Self::Text(text, None) => sheet.write_string(row, column, text),
            Self::Text(text, Some(format)) => {
                sheet.write_string_with_format(row, column, text, format)
            }
        }
        .map(drop)
    }
}

fn cell_failure(cause: XlsxError, field: &Field) -> Error {
    let XlsxError::MaxStringLengthExceeded = cause else { return Error::internal(cause) };
    let message = format!(
        "Column {} has a value of more than 32,767 characters, which no cell of a sheet holds.",
        excerpt(&field.name)
    );
    let error = limit_exceeded(message).with_remedy("leave the column out");
    Error { path: vec![field.name.clone()], ..error.with_remedy("export to CSV or Parquet") }
}

/// `rust_xlsxwriter` panics when it cannot write its temporary file, as on a full disk.
fn catching_scratch_failure(work: impl FnOnce() -> Result<()>) -> Result<()> {
    std::panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(scratch_failure(panic_text(panic.as_ref()))))
}

fn scratch_failure(cause: impl ToString) -> Error {
    let cause = io::Error::other(cause.to_string());
    Error::io("write a temporary file in", std::env::temp_dir().display(), &cause)
}
