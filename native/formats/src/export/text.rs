//! Formats rows as CSV or as newline-delimited JSON.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use chrono::format::StrftimeItems;
use lancewright_file::{Code, Error, Result, Term, arrays::Batch, phrase};

use super::{Settings, column::Column};
use crate::{
    errors::excerpt,
    options::Format,
    types::{Field, Kind, Type},
};

/// A spreadsheet takes a cell that starts with one of these for a formula.
const FORMULA_STARTS: &[u8] = b"=+-@\t\r\n";

pub fn check(settings: &Settings) -> Result<()> {
    match settings
        .timestamp_format
        .as_deref()
        .filter(|format| StrftimeItems::new(format).parse().is_err())
    {
        Some(format) => {
            let message = format!("{} is no strftime pattern.", excerpt(format));
            let example = Term::option("timestampFormat").set_to("%Y-%m-%d %H:%M:%S");
            Err(Error::new(Code::InvalidArgument, message)
                .with_remedy(phrase!["pass one such as ", example]))
        }
        None => Ok(()),
    }
}

pub fn encode(
    batch: &Batch,
    fields: &[Field],
    settings: &Settings,
    is_first: bool,
) -> Result<Vec<u8>> {
    let format: Option<Vec<_>> =
        settings.timestamp_format.as_deref().map(|format| StrftimeItems::new(format).collect());
    let ty = Type::from(Kind::Struct { fields: fields.to_vec() });
    let root = Column::new(&(Arc::new(batch.clone()) as ArrayRef), &ty, format.as_deref());
    let mut out = Vec::new();
    if settings.format != Format::Csv {
        for row in 0..batch.len() {
            root.write_json(row, &mut out)?;
            out.push(b'\n');
        }
        return Ok(out);
    }

    let mut csv = Csv { settings, out };
    if is_first && settings.header {
        fields.iter().for_each(|field| csv.push(field.name.as_bytes(), true));
        csv.end_row();
    }
    // CSV readers skip a row of only delimiters. So in a row of nulls, one cell is written as `""`
    // or `\N`.
    let marked_column = fields
        .iter()
        .position(|field| !matches!(field.ty.kind, Kind::String | Kind::Binary | Kind::Null));
    let mut cell = Vec::new();
    for row in 0..batch.len() {
        let is_blank = settings.null_value.is_empty()
            && root.children.iter().all(|column| column.is_null(row));
        for (index, column) in root.children.iter().enumerate() {
            cell.clear();
            match column.write_plain(row, &mut cell)? {
                true => csv.push(
                    &cell,
                    matches!(
                        column.ty.kind,
                        Kind::String | Kind::Binary | Kind::FixedBinary { .. }
                    ),
                ),
                false if is_blank && index == marked_column.unwrap_or(0) => {
                    csv.push_raw(if marked_column.is_some() { b"\"\"" } else { b"\\N" })
                }
                false => csv.push_raw(settings.null_value.as_bytes()),
            }
        }
        csv.end_row();
    }
    Ok(csv.out)
}

struct Csv<'a> {
    settings: &'a Settings,
    out: Vec<u8>,
}

impl Csv<'_> {
    fn push(&mut self, cell: &[u8], is_text: bool) {
        let Settings { delimiter, null_value, escape_formulas, .. } = self.settings;
        let is_formula = *escape_formulas
            && is_text
            && cell
                .iter()
                .find(|&&byte| byte != b' ')
                .is_some_and(|first| FORMULA_STARTS.contains(first));
        // A reader that detects the delimiter could choose any common one, so all of those are
        // quoted.
        let is_special = |&byte: &u8| {
            byte == *delimiter as u8 || byte < b' ' || (matches!(byte, b'"' | b',' | b';' | b'|'))
        };
        let needs_quotes = matches!(cell, [] | b"\\N" | [b' ' | 0xef, ..] | [.., b' '])
            || cell == null_value.as_bytes()
            || cell.iter().any(is_special);
        if !needs_quotes && !is_formula {
            return self.push_raw(cell);
        }
        self.out.extend_from_slice(if is_formula { b"\"'" } else { b"\"" });
        for part in cell.split_inclusive(|&byte| byte == b'"') {
            self.out.extend_from_slice(part);
            self.out.extend(part.last().filter(|&&last| last == b'"'));
        }
        self.push_raw(b"\"");
    }

    fn push_raw(&mut self, cell: &[u8]) {
        self.out.extend_from_slice(cell);
        self.out.push(self.settings.delimiter as u8);
    }

    fn end_row(&mut self) {
        self.out.pop();
        self.out.push(b'\n');
    }
}
