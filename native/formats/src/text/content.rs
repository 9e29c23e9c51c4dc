//! Decides from the start of a file's text whether it is CSV, JSON, or no table at all.

use lancewright_file::{Error, Result, Term, phrase};

use super::{
    Form,
    json::{Tape, end_of_value},
};
use crate::{
    errors::{excerpt, invalid, unsupported},
    options::{Format, Options},
};

/// How much of the text is looked at.
const HEAD_BYTES: usize = 8 << 10;
const HEAD_LINES: usize = 20;

/// The starts of documents that a failed download often leaves under a table's name, in lower case.
const MARKUP: [(&[u8], &str); 3] =
    [(b"<!doctype html", "a web page"), (b"<html", "a web page"), (b"<?xml ", "XML")];

/// Refuses binary content and markup. `is_encoding_named` says whether the encoding is certain.
pub fn require_table(text: &[u8], options: &Options, is_encoding_named: bool) -> Result<()> {
    let head = &text[..text.len().min(HEAD_BYTES)];
    let start = head.trim_ascii_start().to_ascii_lowercase();
    if let Some((_, what)) = MARKUP.iter().find(|(markup, _)| start.starts_with(markup)) {
        return Err(unsupported(format!("the file is {what}, not a table."))
            .with_remedy("if it was downloaded, check its address and your access"));
    }

    let delimiter = options.delimiter.map(|delimiter| delimiter as u8);
    let is_odd = |&at: &usize| match head[at] {
        byte if Some(byte) == delimiter => false,
        // Fixed-width exports pad their cells with NUL.
        0 => at == 0 || head.get(at + 1).is_some_and(|next| !b"\0\t\n\r\",;|".contains(next)),
        b'\t'..=b'\r' | 0x1a | 0x1b => false,
        byte => byte < b' ' && delimiter.is_none(),
    };
    let mut odd = (0..head.len()).filter(is_odd);
    let Some(first) = odd.next() else { return Ok(()) };
    let count = 1 + odd.count();
    let is_in_first_line = memchr::memchr2(b'\n', b'\r', &head[..first]).is_none();
    if !(is_in_first_line && delimiter.is_none()) && (count < 4 || count * 50 < head.len()) {
        return Ok(());
    }

    let error = unsupported("the file holds binary data, not text or a format that can be read.");
    let zero = memchr::memchr(0, head);
    let error = match zero {
        Some(zero) if !is_encoding_named && memchr::memmem::find(head, b"\0\0").is_none() => {
            let name = if zero % 2 == 0 { "utf-16be" } else { "utf-16le" };
            error.with_remedy(phrase![
                "if it is UTF-16 without a byte-order mark, pass ",
                Term::option("encoding").set_to(name)
            ])
        }
        Some(_) => error,
        None => error.with_remedy(phrase![
            "if it is text with control characters, set ",
            Term::option("delimiter")
        ]),
    };
    Err(error.with_remedy(phrase!["to store each file as a row, use ", Term::method("from.blobs")]))
}

/// Chooses among CSV, JSON and NDJSON for a file whose format was not declared. Fails if the text
/// contradicts the `hint` from the file's name.
pub fn format_of(text: &[u8], hint: Option<Format>) -> Result<Format> {
    let text = text.trim_ascii_start();
    let lines: Vec<_> = text
        .split(|byte| b"\n\r".contains(byte))
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty())
        .take(HEAD_LINES)
        .collect();
    let Some(&first) = lines.first() else { return Ok(hint.unwrap_or(Format::Csv)) };
    let parses_as = |line: &[u8], form| Tape::default().parse(line).is_ok_and(|v| v.form == form);
    let starts_json = match (text[0], text[1..].trim_ascii_start().first()) {
        _ if has_more_cells(first) => false,
        (b'{', next) => matches!(next, Some(b'"' | b'}')),
        (b'[', Some(b'{' | b'[' | b']' | b'"')) => true,
        (b'[', _) => first == b"[" || parses_as(first, Form::Array),
        _ => false,
    };
    let has_objects =
        || lines.iter().filter(|line| parses_as(line, Form::Object)).count() * 2 >= lines.len();
    let has_brackets = lines.iter().any(|line| b"{[".contains(&line[0]));
    let setting = |name: &str| Term::option("format").set_to(name);
    let undecided = |json: &str| -> Error {
        invalid(format!("the file may be JSON, or CSV whose first row is {}.", excerpt(first)))
            .with_remedy(phrase!["pass ", setting(json), " for JSON"])
            .with_remedy(phrase![setting("csv"), " for CSV"])
    };
    match hint {
        None if starts_json => Ok(Format::Json),
        None if has_objects() => Err(undecided("ndjson")),
        Some(Format::Csv) if starts_json => Err(undecided("json")),
        None | Some(Format::Csv) => Ok(Format::Csv),
        Some(json) if has_brackets => Ok(json),
        Some(_) => {
            Err(invalid(format!("the file is named as JSON, but starts {}.", excerpt(first)))
                .with_remedy(phrase!["if it is CSV, pass ", setting("csv")]))
        }
    }
}

/// Whether a delimiter and another cell follow the JSON value with which `line` starts.
fn has_more_cells(line: &[u8]) -> bool {
    match end_of_value(line, 0, true).map(|end| &line[end..]) {
        Some([b',' | b';' | b'|' | b'\t', rest @ ..]) => {
            rest.trim_ascii().first().is_some_and(|next| !b"{[".contains(next))
        }
        _ => false,
    }
}
