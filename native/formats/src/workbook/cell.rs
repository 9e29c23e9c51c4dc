//! Spells a cell's value as JSON. A sheet stores dates and times as numbers, and only a cell's number
//! format tells them apart.

use calamine::{CellErrorType, DataRef, ExcelDateTime, Style};
use serde_json::Value;

use super::{DAYS_BEFORE_1970, EMPTY_TEXT_FORMAT, NULL_ROW_FORMAT, UTC_MARK};
use crate::calendar::{SECONDS_PER_DAY, date_of};

const MILLIS_PER_DAY: i64 = SECONDS_PER_DAY * 1000;

/// The number of 1 January 1904 in a workbook that counts from 1900.
const DAYS_BEFORE_1904: i64 = 1462;

/// The number that Excel gives to 29 February 1900, a day that did not exist.
const FALSE_LEAP_DAY: i64 = 60;

/// From the year 1 to 9999.
const DAYS: std::ops::Range<f64> = -693_593.0..2_958_466.0;

/// Every whole number below this is exact in a cell.
const MAX_INTEGER: f64 = (1u64 << 53) as f64;

#[derive(Clone)]
pub struct CellValue {
    pub json: Value,
    /// Whether the cell holds a number, a boolean or a date, rather than text.
    pub is_typed: bool,
}

/// What a number format shows.
#[derive(Default)]
pub struct NumberFormat {
    has_date: bool,
    has_clock: bool,
    is_utc: bool,
    /// A pattern of zeros, such as `00000-0000`, that pads a code to its length.
    padding: Option<String>,
    marks_empty_text: bool,
    marks_null_row: bool,
}

impl NumberFormat {
    pub fn of(style: &Style) -> Self {
        let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
        let (symbols, pattern) = (symbols_of(code), code.replace(['\\', '"'], ""));
        let is_padding = pattern.starts_with("00") && pattern.chars().all(|c| "0- ".contains(c));
        Self {
            has_date: symbols.contains(['d', 'y']),
            has_clock: symbols.contains(['h', 's']),
            is_utc: code.contains(UTC_MARK),
            padding: is_padding.then(|| pattern.trim_end().into()),
            marks_empty_text: code == EMPTY_TEXT_FORMAT,
            marks_null_row: code == NULL_ROW_FORMAT,
        }
    }

    /// The value of a cell in this format. Returns `None` for a blank cell.
    pub fn read(&self, cell: &DataRef, is_1904: bool) -> Option<CellValue> {
        let text = |text: &str| Some(CellValue { json: text.into(), is_typed: false });
        let typed = |json: Value| Some(CellValue { json, is_typed: true });
        let null = || Some(CellValue { json: Value::Null, is_typed: false });
        match cell {
            DataRef::Empty if self.marks_empty_text => text(""),
            DataRef::Empty if self.marks_null_row => null(),
            DataRef::Empty | DataRef::SharedString("") => None,
            DataRef::String(value) if value.is_empty() => None,
            DataRef::String(value) | DataRef::DurationIso(value) => text(value),
            DataRef::SharedString(value) => text(value),
            DataRef::Error(CellErrorType::NA) => null(),
            DataRef::Error(error) => text(&error.to_string()),
            DataRef::Bool(value) => typed((*value).into()),
            DataRef::Int(value) => typed((*value).into()),
            &DataRef::Float(value) => {
                self.padded(value).map_or_else(|| typed(number(value)), |code| text(&code))
            }
            DataRef::DateTimeIso(value) => typed(value.as_str().into()),
            DataRef::DateTime(time) => {
                typed(self.time(time, is_1904).map_or_else(|| number(time.as_f64()), Value::from))
            }
        }
    }

    /// A whole number as the sheet shows it, if the format pads it with zeros.
    fn padded(&self, value: f64) -> Option<String> {
        let pattern = self.padding.as_ref()?;
        let digits = number(value).as_u64()?.to_string();
        let mut digits = digits.chars().rev();
        let filled =
            pattern.chars().rev().map(|c| if c == '0' { digits.next().unwrap_or(c) } else { c });
        let filled: Vec<_> = filled.collect();
        Some(digits.rev().chain(filled.into_iter().rev()).collect())
    }

    /// A date or time in ISO 8601, to the millisecond, which is as fine as a spreadsheet counts.
    fn time(&self, time: &ExcelDateTime, is_1904: bool) -> Option<String> {
        let days = Some(time.as_f64()).filter(|days| DAYS.contains(days))?;
        let millis = (days * MILLIS_PER_DAY as f64).round() as i64;
        let (day, of_day) = (millis.div_euclid(MILLIS_PER_DAY), millis.rem_euclid(MILLIS_PER_DAY));
        if time.is_duration() || (day == 0 && !(is_1904 && self.has_date)) {
            return Some(format!("{}{}", if millis < 0 { "-" } else { "" }, clock(millis.abs())));
        }
        let (year, month, day) = match day {
            _ if is_1904 => date_of(day + DAYS_BEFORE_1904 - DAYS_BEFORE_1970),
            1..FALSE_LEAP_DAY => date_of(day + 1 - DAYS_BEFORE_1970),
            FALSE_LEAP_DAY => (1900, 2, 29),
            _ => date_of(day - DAYS_BEFORE_1970),
        };
        let date = format!("{year:04}-{month:02}-{day:02}");
        Some(match self.has_clock || of_day != 0 {
            true => format!("{date}T{}{}", clock(of_day), if self.is_utc { "Z" } else { "" }),
            false => date,
        })
    }
}

fn number(value: f64) -> Value {
    match value {
        0.0 if value.is_sign_negative() => value.into(),
        _ if value.fract() == 0.0 && value.abs() < MAX_INTEGER => (value as i64).into(),
        _ if value.is_finite() => value.into(),
        _ => value.to_string().into(),
    }
}

fn clock(millis: i64) -> String {
    let seconds = millis / 1000;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    match millis % 1000 {
        0 => clock,
        fraction => format!("{clock}.{fraction:03}"),
    }
}

/// The characters of a number format that are not quoted, escaped or in brackets, in lower case.
fn symbols_of(code: &str) -> String {
    let (mut symbols, mut rest) = (String::new(), code.chars());
    while let Some(symbol) = rest.next() {
        match symbol {
            '"' => _ = rest.find(|&c| c == '"'),
            '[' => _ = rest.find(|&c| c == ']'),
            '\\' | '_' | '*' => _ = rest.next(),
            _ => symbols.push(symbol.to_ascii_lowercase()),
        }
    }
    symbols
}
