//! Reads the rows of a workbook's sheet, each of which has been spooled as a line with a JSON array.

use std::{
    ops::{ControlFlow, Range},
    sync::Arc,
};

use super::{
    Chunk, Context, Form, TextFile, Value,
    candidates::{Class, TypeCandidates},
    json::Tape,
    number::plain_integer,
};
use crate::{options::Options, types::Kind};

/// Text in a sheet is read as in CSV with this delimiter, which favours neither decimal mark.
pub const LIKE_DELIMITER: u8 = b';';

pub struct Sheet {
    pub names: Vec<String>,
    /// In the order of the sheet.
    columns: Vec<SheetColumn>,
}

pub struct SheetColumn {
    /// The column's index in each row's array.
    index: usize,
    /// Whether the column's text stays text. Otherwise it may spell a number, a boolean or a null.
    is_text: bool,
    /// Whether a number would count milliseconds if it were JSON. In a sheet it is more likely a
    /// date that has lost its format.
    is_timestamp: bool,
}

/// Makes the chunks of one sheet.
pub struct SheetFile(Arc<TextFile>);

impl SheetColumn {
    /// `is_typed` says whether the column holds numbers, booleans or dates.
    pub fn new(index: usize, is_typed: bool, declared: Option<&Kind>) -> Self {
        let declared = declared.filter(|kind| **kind != Kind::Null);
        let is_timestamp = matches!(declared, Some(Kind::Timestamp { .. }));
        Self { index, is_text: !is_typed && declared.is_none(), is_timestamp }
    }

    fn value<'a>(&self, Value { form, text, .. }: Value<'a>, options: &Options) -> Value<'a> {
        let form = match form {
            Form::String if text.is_empty() => Form::Blank,
            Form::String | Form::Number if is_given_null(text, options) => Form::Null,
            Form::String if !self.is_text => Form::Cell,
            Form::Number if self.is_timestamp || plain_integer(text).is_some() => Form::Cell,
            other => other,
        };
        Value::new(form, text)
    }
}

impl SheetFile {
    pub fn new(
        label: Arc<str>,
        options: Arc<Options>,
        names: Vec<String>,
        columns: Vec<SheetColumn>,
    ) -> Self {
        Self(Arc::new(TextFile {
            label,
            options,
            table: None,
            is_encoding_named: true,
            sheet: Some(Sheet { names, columns }),
        }))
    }

    pub fn chunk(&self, bytes: Vec<u8>, first_line: u64, progress: u64) -> Chunk {
        Chunk { file: self.0.clone(), bytes, first_line, spans: None, progress }
    }
}

impl Sheet {
    /// Calls `visit` with the byte range of each row from the offset `at` on, and with the number
    /// and the value of each column that it has.
    pub(super) fn each_row<Break>(
        &self,
        chunk: &Chunk,
        mut at: usize,
        mut visit: impl FnMut(Range<usize>, &[(usize, Value)]) -> ControlFlow<Break>,
    ) -> ControlFlow<Break> {
        let mut tape = Tape::default();
        while let Some(length) = memchr::memchr(b'\n', &chunk.bytes[at..]) {
            let span = at..at + length;
            at = span.end + 1;
            // Only an empty line fails to parse.
            let Ok(row) = tape.parse(&chunk.bytes[span.clone()]) else { continue };
            let mut columns = self.columns.iter().enumerate().peekable();
            let values = row.parts().enumerate().filter_map(|(index, value)| {
                let (number, column) = columns.next_if(|(_, column)| column.index == index)?;
                Some((number, column.value(value, &chunk.file.options)))
            });
            visit(span, &values.collect::<Vec<_>>())?;
        }
        ControlFlow::Continue(())
    }
}

/// The kind of value that a cell's text looks like.
pub fn class_of_text(text: &str, options: &Options) -> Class {
    let form = if is_given_null(text.as_bytes(), options) { Form::Null } else { Form::Cell };
    let context = Context { options, delimiter: Some(LIKE_DELIMITER) };
    TypeCandidates::class_of(Value::new(form, text.as_bytes()), context)
}

fn is_given_null(text: &[u8], options: &Options) -> bool {
    options.null_values.iter().flatten().any(|word| word.as_bytes() == text)
}
