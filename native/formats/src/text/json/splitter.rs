//! Finds the records in JSON that does not have one to a line: the items of an array, which may be
//! nested in objects, or concatenated values.

use std::ops::Range;

use lancewright_file::{Error, Term, phrase};

use super::{Tape, skip_spaces};
use crate::{
    errors::{excerpt, invalid},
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

impl Splitter {
    pub(super) fn new(path: &str, must_be_alone: bool) -> Self {
        let (open, state) = (Vec::new(), State::Start);
        Self { path: path.into(), must_be_alone, open, has_found: false, state }
    }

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
pub fn read_key(text: &[u8], at: usize) -> Result<Option<(String, usize)>, (usize, Error)> {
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
pub fn end_of_value(text: &[u8], start: usize, is_last: bool) -> Option<usize> {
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

/// The error for an object that has an array of objects at `path`, and may be a row itself.
pub fn ambiguous(path: &str) -> Error {
    let at = |path: &str| Term::option("at").set_to(path);
    let array = excerpt(path);
    invalid(format!("the rows may be the array in {array}, or the whole object may be one row."))
        .with_remedy(phrase!["pass ", at(path), " for the array"])
        .with_remedy(phrase![at(""), " for the object"])
}

fn expected(what: &str, text: &[u8], at: usize) -> (usize, Error) {
    let found = excerpt(&text[at..find_any(text, at, *b"\n\r\r").min(at + 20)]);
    (at, invalid(format!("this is not JSON: expected {what}, found {found}. Correct the file.")))
}
