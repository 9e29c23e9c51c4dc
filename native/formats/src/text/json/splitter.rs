//! Finds the records in JSON that does not have one to a line: the items of an array, which may be
//! nested in objects, or concatenated values.

use std::ops::Range;

use lancewright_file::{Error, Term, phrase};

use super::{Tape, skip_spaces};
use crate::{
    errors::{excerpt, invalid},
    options::Format,
    text::find_any,
};

/// The bytes of text that hold whole records, and each record's range unless line ends separate
/// them. An error comes with its byte offset.
pub type Records = Result<(usize, Option<Vec<Range<usize>>>), (usize, Error)>;

pub struct Splitter {
    /// The keys that lead to the rows, with dots between them. Empty if the rows are at the top.
    path: String,
    /// Whether the path was guessed from the object's first key. Any other key is then an error.
    must_be_alone: bool,
    /// For each open object, the length of the prefix of `path` that leads to it.
    open: Vec<usize>,
    has_found: bool,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Start,
    /// Between values that are each a record.
    Sequence,
    Members {
        is_first: bool,
    },
    Items {
        is_first: bool,
    },
    End,
}

/// Detects where a JSON file's records are. Returns `None` for one record to a line. `at` is the
/// user's path to an array of records.
pub fn sniff(
    head: &[u8],
    is_whole: bool,
    format: Format,
    at: Option<&str>,
) -> Result<Option<Splitter>, (usize, Error)> {
    let splitter = |path: &str, must_be_alone| {
        Ok(Some(Splitter {
            path: path.into(),
            must_be_alone,
            open: Vec::new(),
            has_found: false,
            state: State::Start,
        }))
    };
    let start = skip_spaces(head, 0);
    match (at, head.get(start)) {
        (Some(path), _) if !path.is_empty() => return splitter(path, false),
        (_, Some(b'[')) => return splitter("", false),
        (_, None) if format == Format::Json && is_whole => {
            return Err((0, invalid("the file is empty, which is no JSON.")));
        }
        (_, Some(b'{')) => {}
        _ => return if format == Format::Json { splitter("", false) } else { Ok(None) },
    }

    let end = end_of_value(head, start, is_whole);
    let is_alone = end.is_none_or(|end| skip_spaces(head, end) == head.len());
    let line_end = find_any(head, start, *b"\n\r\r");
    let next_line = head.get(skip_spaces(head, line_end));
    // A malformed first line still counts as newline-delimited JSON if another record follows it.
    let is_lines = match end {
        Some(end) if end <= line_end => !head[end..line_end].trim_ascii_start().starts_with(b"{"),
        _ => {
            matches!(next_line, None | Some(b'{'))
                && !head[..line_end].trim_ascii_end().ends_with(b"[")
        }
    };
    if is_lines && (format == Format::Ndjson || (!is_alone && next_line.is_some())) {
        return Ok(None);
    }
    if at.is_some() || format == Format::Ndjson || !is_alone {
        return splitter("", false);
    }

    let members = members_of(head, start);
    let has_rows =
        |value: &[u8]| value.starts_with(b"[") && value.get(skip_spaces(value, 1)) == Some(&b'{');
    let has = |key: &str, start: &[u8]| {
        members.iter().any(|(name, value)| name == key && value.starts_with(start))
    };
    match members.iter().find(|(_, value)| has_rows(value)) {
        _ if has("type", b"\"FeatureCollection\"") => splitter("features", false),
        // An object whose only member is an empty array, as an API returns for no results.
        None if matches!(&members[..], [(_, value)] if value.starts_with(b"[") && value.get(skip_spaces(value, 1)) == Some(&b']')) => {
            splitter(&members[0].0, true)
        }
        None => splitter("", false),
        Some((key, _)) if members.len() == 1 => splitter(key, true),
        Some((key, _)) => Err((start, ambiguous(key))),
    }
}

fn ambiguous(key: &str) -> Error {
    let at = |path: &str| Term::option("at").set_to(path);
    invalid(format!(
        "the rows may be the array in {}, or the whole object may be one row.",
        excerpt(key)
    ))
    .with_remedy(phrase!["pass ", at(key), " for the array"])
    .with_remedy(phrase![at(""), " for the object"])
}

/// The keys of the object at `start` as far as `text` goes, each with the text from its value on.
fn members_of(text: &[u8], start: usize) -> Vec<(String, &[u8])> {
    let (mut members, mut at) = (Vec::new(), start);
    while let Ok(Some((key, value))) = read_key(text, at + 1) {
        members.push((key, &text[value..]));
        match end_of_value(text, value, false).map(|end| skip_spaces(text, end)) {
            Some(comma) if text.get(comma) == Some(&b',') => at = comma,
            _ => break,
        }
    }
    members
}

impl Splitter {
    pub fn at(&self) -> Option<String> {
        Some(self.path.clone()).filter(|path| !path.is_empty())
    }

    pub fn may_end(&self) -> bool {
        matches!(self.state, State::Sequence | State::End)
    }

    pub fn cut(&mut self, text: &[u8], is_last: bool) -> Records {
        let (mut at, mut spans) = (0, Vec::new());
        loop {
            at = skip_spaces(text, at);
            let step =
                if at < text.len() { self.step(text, at, is_last, &mut spans) } else { Ok(None) };
            let is_complete = at == text.len() && self.may_end();
            match step {
                Ok(Some(next)) => at = next,
                Ok(None) if !is_last || is_complete => return Ok((at, Some(spans))),
                // The records before an error are returned first. The next call meets the error
                // again.
                _ if !spans.is_empty() => return Ok((at, Some(spans))),
                Ok(None) => {
                    return Err((
                        at,
                        invalid("the JSON ends before it is whole. The file may be cut short."),
                    ));
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Consumes one bracket, member or record, and returns the offset after it. Returns `None`
    /// without changing state if `text` ends inside it.
    fn step(
        &mut self,
        text: &[u8],
        at: usize,
        is_last: bool,
        spans: &mut Vec<Range<usize>>,
    ) -> Result<Option<usize>, (usize, Error)> {
        let mut record = |start: usize| match text.get(start) {
            Some(b',' | b':' | b']' | b'}' | b'/' | b'`' | b'#') => {
                Err(expected("a value", text, start))
            }
            _ => Ok(end_of_value(text, start, is_last).inspect(|&end| spans.push(start..end))),
        };
        let after_comma = |is_first: bool| match text[at] {
            _ if is_first => Ok(at),
            b',' => Ok(skip_spaces(text, at + 1)),
            _ => Err(expected("a comma or a closing bracket", text, at)),
        };
        match (self.state, text[at]) {
            (State::Start, b'[') if self.path.is_empty() => Ok(Some(self.enter_array(at))),
            (State::Start, b'{') if self.path.is_empty() => {
                self.state = State::Sequence;
                Ok(Some(at))
            }
            (State::Start, b'{') => Ok(Some(self.enter_object(at, 0))),
            (State::Start, _) if self.path.is_empty() => {
                Err(expected("an array or an object", text, at))
            }
            (State::Start, _) => {
                let error = invalid(format!(
                    "the JSON is no object, so it has no key {}.",
                    excerpt(&self.path)
                ));
                Err((at, error.with_remedy(phrase!["leave out ", Term::option("at")])))
            }
            (State::Sequence, _) => record(at),
            (State::Items { .. }, b']') => Ok(Some(self.leave(at))),
            (State::Items { is_first }, _) => Ok(record(after_comma(is_first)?)?
                .inspect(|_| self.state = State::Items { is_first: false })),
            (State::Members { .. }, b'}') if !self.has_found => Err((
                at,
                invalid(format!("the JSON has no array at {}.", excerpt(&self.path)))
                    .with_remedy(phrase!["check ", Term::option("at")]),
            )),
            (State::Members { .. }, b'}') => {
                self.open.pop();
                Ok(Some(self.leave(at)))
            }
            (State::Members { is_first }, _) => self.member(text, after_comma(is_first)?, is_last),
            (State::End, b'[' | b'{') if !self.must_be_alone => {
                (self.state, self.has_found) = (State::Start, false);
                Ok(Some(at))
            }
            (State::End, _) => Err(expected("the end of the file", text, at)),
        }
    }

    fn member(
        &mut self,
        text: &[u8],
        at: usize,
        is_last: bool,
    ) -> Result<Option<usize>, (usize, Error)> {
        let Some((key, value)) = read_key(text, at)? else { return Ok(None) };
        let followed = self.open.last().copied().unwrap_or(0);
        match (self.path[followed..].strip_prefix(&key), text[value]) {
            (Some(""), _) if self.has_found => {
                Err((at, invalid(format!("the key {} is there twice.", excerpt(key)))))
            }
            _ if self.has_found && self.must_be_alone => Err((at, ambiguous(&self.path))),
            (Some(""), b'[') => Ok(Some(self.enter_array(value))),
            (Some(rest), b'{') if rest.starts_with('.') && !self.has_found => {
                Ok(Some(self.enter_object(value, followed + key.len() + 1)))
            }
            _ => Ok(end_of_value(text, value, is_last)
                .inspect(|_| self.state = State::Members { is_first: false })),
        }
    }

    fn enter_array(&mut self, at: usize) -> usize {
        (self.state, self.has_found) = (State::Items { is_first: true }, true);
        at + 1
    }

    fn enter_object(&mut self, at: usize, followed: usize) -> usize {
        self.open.push(followed);
        self.state = State::Members { is_first: true };
        at + 1
    }

    fn leave(&mut self, at: usize) -> usize {
        self.state =
            if self.open.is_empty() { State::End } else { State::Members { is_first: false } };
        at + 1
    }
}

/// Reads an object's key. Returns it with the offset of its value, or `None` if `text` ends first.
fn read_key(text: &[u8], at: usize) -> Result<Option<(String, usize)>, (usize, Error)> {
    let start = skip_spaces(text, at);
    let no_key = || expected("a key in double quotes", text, start);
    let end = match text.get(start) {
        Some(b'"') => end_of_string(text, start + 1),
        Some(_) => return Err(no_key()),
        None => None,
    };
    let Some(end) = end else { return Ok(None) };
    let mut tape = Tape::default();
    let key = String::from_utf8_lossy(tape.parse(&text[start..end]).map_err(|_| no_key())?.text);
    let colon = skip_spaces(text, end);
    match text.get(colon) {
        Some(b':') => Ok(Some((key.into(), skip_spaces(text, colon + 1)))
            .filter(|(_, value)| *value < text.len())),
        Some(_) => Err(expected("a colon", text, colon)),
        None => Ok(None),
    }
}

/// Finds the end of the value at `start` from quotes and brackets alone, without validating it.
/// Returns `None` if `text` ends first.
fn end_of_value(text: &[u8], start: usize, is_last: bool) -> Option<usize> {
    if !matches!(text.get(start)?, b'"' | b'{' | b'[') {
        let length = text[start + 1..].iter().position(|byte| b",]} \t\r\n".contains(byte));
        return length.map(|length| start + 1 + length).or(is_last.then_some(text.len()));
    }
    let (mut at, mut depth) = (start, 0usize);
    loop {
        let byte = *text.get(at)?;
        at += 1;
        match byte {
            b'"' => at = end_of_string(text, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => continue,
        }
        if depth == 0 {
            return Some(at);
        }
    }
}

#[inline]
fn end_of_string(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = find_any(text, at, *b"\"\\\\");
        match text.get(at)? {
            b'"' => return Some(at + 1),
            _ => at += 2,
        }
    }
}

fn expected(what: &str, text: &[u8], at: usize) -> (usize, Error) {
    let found = excerpt(&text[at..find_any(text, at, *b"\n\r\r").min(at + 20)]);
    (at, invalid(format!("this is not JSON: expected {what}, found {found}. Correct the file.")))
}
