//! Reads the records of a chunk, and tells well-formed ones from bad ones.

use std::ops::{ControlFlow, Range};

use lancewright_file::{Error, Result};

use super::{
    Chunk, Form, Located, Value,
    csv::{Cells, Table, Verdict},
    encoding::require_utf8,
    json::{MAX_DEPTH, Malformed, Tape, Template},
};
use crate::errors::{excerpt, invalid, limit_exceeded};

pub enum Record<'a> {
    Cells(&'a Table, &'a Cells),
    Object(Value<'a>),
    /// An object with the keys of a template, and its values in their order.
    Flat(&'a Template, &'a [Value<'a>]),
    /// The values of a row of a sheet, each with the index of its column.
    SheetRow(&'a [(usize, Value<'a>)]),
    /// The error's message is a clause without a full stop.
    Malformed(Box<Error>),
}

/// Calls `visit` with the byte range of each record from the offset `from` on, and the record.
/// Fails where the text casts doubt on how the whole file is read, which no skipped row would mend.
pub fn each_record<Break>(
    chunk: &Chunk,
    from: usize,
    mut visit: impl FnMut(Range<usize>, Record) -> ControlFlow<Break>,
) -> Result<ControlFlow<Break>> {
    if let Some(sheet) = &chunk.file.sheet {
        return Ok(
            sheet.each_row(chunk, from, |span, values| visit(span, Record::SheetRow(values)))
        );
    }
    let text = &chunk.bytes[..];
    let locate = |(at, error): (usize, Error)| error.at(&chunk.file.label, Some(chunk.line_at(at)));
    let is_all_utf8 = is_utf8(&text[from..]);
    if !is_all_utf8 && !chunk.file.is_encoding_named {
        require_utf8(text, true).map_err(locate)?;
    }
    let visit = |span: Range<usize>, record: Record| {
        let is_damaged = !is_all_utf8 && !is_utf8(&text[span.clone()]);
        visit(span, if is_damaged { malformed("the text is not valid UTF-8") } else { record })
    };
    match &chunk.file.table {
        Some(table) => each_csv_record(chunk, table, from, visit).map_err(locate),
        None => Ok(each_json_record(chunk, from, visit)),
    }
}

fn each_csv_record<Break>(
    chunk: &Chunk,
    table: &Table,
    mut at: usize,
    mut visit: impl FnMut(Range<usize>, Record) -> ControlFlow<Break>,
) -> Located<ControlFlow<Break>> {
    let text = &chunk.bytes[..];
    let checker = table.checker(text, &chunk.file.options);
    let mut cells = Cells::default();
    while at < text.len() {
        let (end, next) = table.dialect.read(text, at, &mut cells);
        let span = std::mem::replace(&mut at, next)..end;
        let record = match checker.check(&span, &cells) {
            Verdict::Row => Record::Cells(table, &cells),
            Verdict::Blank => continue,
            Verdict::Bad(error) => Record::Malformed(error),
            Verdict::Doubt(error) => return Err((span.start, *error)),
        };
        if let ended @ ControlFlow::Break(_) = visit(span, record) {
            return Ok(ended);
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn each_json_record<Break>(
    chunk: &Chunk,
    from: usize,
    mut visit: impl FnMut(Range<usize>, Record) -> ControlFlow<Break>,
) -> ControlFlow<Break> {
    let (text, mut at) = (&chunk.bytes[..], from);
    let mut spans = chunk.spans.iter().flatten().skip_while(|span| span.start < from).cloned();
    let (mut tape, mut template, mut values) = (Tape::default(), Template::default(), Vec::new());
    loop {
        let given = if chunk.spans.is_some() { spans.next() } else { Some(at..text.len()) };
        let Some(Range { start, end: limit }) = given.filter(|span| span.start <= span.end) else {
            break;
        };
        let ends_record = |&end: &usize| {
            end == limit || (chunk.spans.is_none() && matches!(text[end], b'\n' | b'\r'))
        };
        let flat = template.read(&text[start..limit], &mut values).map(|length| start + length);
        if let Some(end) = flat.filter(ends_record) {
            template.note_hit();
            at = end + 1;
            visit(start..end, Record::Flat(&template, &values))?;
            continue;
        }
        let line = chunk.spans.is_none().then(|| memchr::memchr2(b'\n', b'\r', &text[start..]));
        let span = start..line.flatten().map_or(limit, |length| start + length);
        let source = &text[span.clone()];
        at = span.end + 1;
        let record = match tape.parse(source) {
            Ok(object) if object.form == Form::Object => Record::Object(object),
            Ok(other) => {
                let error =
                    invalid(format!("a row must be an object, but this is {}", excerpt(source)));
                Record::Malformed(Box::new(match other.form {
                    Form::Array => error.with_remedy(
                        "save the rows as objects, as pandas does with orient='records'",
                    ),
                    _ => error,
                }))
            }
            Err(_) if source.trim_ascii().is_empty() => continue,
            Err(Malformed::TooDeep) => Record::Malformed(Box::new(limit_exceeded(format!(
                "the record is nested more than {MAX_DEPTH} levels deep"
            )))),
            Err(Malformed::Syntax(expected, at)) => {
                let found = if at < source.len() {
                    excerpt(&source[at..source.len().min(at + 20)])
                } else {
                    "its end".into()
                };
                let error =
                    invalid(format!("the record is not JSON: expected {expected}, found {found}"));
                // Lines that were copied out of an array are good rows, and must not be skipped.
                Record::Malformed(Box::new(match source[at.min(source.len())..].trim_ascii() {
                    b"," => error.with_remedy("remove the commas at the ends of the lines"),
                    _ => error,
                }))
            }
        };
        let is_object = matches!(record, Record::Object(_));
        visit(span, record)?;
        if is_object {
            template.learn(&tape, source);
        }
    }
    ControlFlow::Continue(())
}

fn is_utf8(text: &[u8]) -> bool {
    simdutf8::basic::from_utf8(text).is_ok()
}

fn malformed(problem: &str) -> Record<'static> {
    Record::Malformed(Box::new(invalid(problem)))
}
