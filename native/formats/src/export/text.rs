//! Formats rows as CSV or as newline-delimited JSON.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use chrono::format::StrftimeItems;
use lancewright_file::{Code, Error, Result, Term, arrays::Batch, phrase};

use super::{Settings, column::Column, formulas};
use crate::{
    errors::excerpt,
    options::Format,
    types::{Field, Kind, Type},
};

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
        for field in fields {
            csv.push_text(field.name.as_bytes(), field)?;
        }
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
                true if may_be_any_text(&column.ty.kind, &cell) => {
                    csv.push_text(&cell, &fields[index])?
                }
                true => csv.push(&cell, false),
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

/// Whether a cell of this type may hold strings, or base64, which can start with `+`.
fn may_be_any_text(kind: &Kind, cell: &[u8]) -> bool {
    match kind {
        Kind::String | Kind::Binary | Kind::FixedBinary { .. } => true,
        Kind::Json | Kind::Struct { .. } | Kind::List { .. } | Kind::Map { .. } => {
            !cell.starts_with(b"-")
        }
        _ => false,
    }
}

struct Csv<'a> {
    settings: &'a Settings,
    out: Vec<u8>,
}

impl Csv<'_> {
    fn push_text(&mut self, cell: &[u8], field: &Field) -> Result<()> {
        match self.settings.escape_formulas {
            None if formulas::would_run(cell) => return Err(formulas::refusal(cell, &field.name)),
            Some(true) if let Some(inert) = formulas::disarmed(cell) => self.push(&inert, true),
            _ => self.push(cell, false),
        }
        Ok(())
    }

    fn push(&mut self, cell: &[u8], is_quoted: bool) {
        let Settings { delimiter, null_value, .. } = self.settings;
        // A reader that detects the delimiter could choose any common one, so all of those are
        // quoted.
        let is_special = |&byte: &u8| {
            byte == *delimiter as u8 || byte < b' ' || (matches!(byte, b'"' | b',' | b';' | b'|'))
        };
        let needs_quotes = matches!(cell, [] | b"\\N" | [b' ' | 0xef, ..] | [.., b' '])
            || cell == null_value.as_bytes()
            || cell.iter().any(is_special);
        if !needs_quotes && !is_quoted {
            return self.push_raw(cell);
        }
        self.out.push(b'"');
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
