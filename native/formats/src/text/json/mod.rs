//! Parses one JSON value into a *tape*, which is a flat list of tokens.
//!
//! Numbers stay text, so that no digit is lost before their column's type is known. `NaN` and
//! `Infinity`, which Python writes, are accepted as numbers.

mod layout;
mod splitter;
mod template;

use std::ops::Range;

pub use layout::{Layout, sniff};
pub use splitter::{Records, Splitter, end_of_value};
pub use template::Template;

use super::{
    Form, Value,
    search::{end_of_digits, end_of_plain},
};

/// The deepest nesting of arrays and objects in one record.
pub const MAX_DEPTH: usize = 200;

#[derive(Default)]
pub struct Tape {
    tokens: Vec<Token>,
    unescaped: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Token {
    form: Form,
    /// Whether the token is a string with escapes. If so, its range refers to `Tape::unescaped`.
    had_escapes: bool,
    start: u32,
    end: u32,
    /// The index of the first token after this one and its children.
    next: u32,
}

#[derive(Clone, Copy)]
pub enum Malformed {
    /// A syntax error: what was expected, and at which offset.
    Syntax(&'static str, usize),
    TooDeep,
}

type Parsed<T = usize> = Result<T, Malformed>;

impl Tape {
    /// Parses `text`, which must be one JSON value with optional white space around it.
    pub fn parse<'a>(&'a mut self, text: &'a [u8]) -> Parsed<Value<'a>> {
        self.tokens.clear();
        self.unescaped.clear();
        let end = skip_spaces(text, self.read_value(text, 0, 0)?);
        if end < text.len() {
            return Err(Malformed::Syntax("nothing after the value", end));
        }
        Ok(self.value(text, 0))
    }

    #[inline]
    fn value<'a>(&'a self, source: &'a [u8], index: usize) -> Value<'a> {
        let Token { form, had_escapes, start, end, .. } = self.tokens[index];
        let text =
            &(if had_escapes { &self.unescaped } else { source })[start as usize..end as usize];
        Value { form, text, token: Some((self, source, index)) }
    }

    #[inline]
    fn push(&mut self, form: Form, range: Range<usize>, had_escapes: bool) {
        let (start, end, next) =
            (range.start as u32, range.end as u32, self.tokens.len() as u32 + 1);
        self.tokens.push(Token { form, had_escapes, start, end, next });
    }

    #[inline(always)]
    fn read_value(&mut self, text: &[u8], at: usize, depth: usize) -> Parsed {
        let at = skip_spaces(text, at);
        let (form, end) = match &text[at..] {
            [b'"', ..] => return self.read_string(text, at + 1),
            [b'{' | b'[', ..] => return self.read_container(text, at, depth),
            [b't', b'r', b'u', b'e', ..] => (Form::Bool, at + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Form::Bool, at + 5),
            [b'n', b'u', b'l', b'l', ..] => (Form::Null, at + 4),
            _ => (Form::Number, end_of_number(text, at).ok_or(Malformed::Syntax("a value", at))?),
        };
        self.push(form, at..end, false);
        Ok(end)
    }

    fn read_container(&mut self, text: &[u8], start: usize, depth: usize) -> Parsed {
        if depth >= MAX_DEPTH {
            return Err(Malformed::TooDeep);
        }
        let (is_object, index) = (text[start] == b'{', self.tokens.len());
        let (form, close) = if is_object { (Form::Object, b'}') } else { (Form::Array, b']') };
        self.push(form, start..start, false);
        let mut at = skip_spaces(text, start + 1);
        while text.get(at) != Some(&close) {
            if self.tokens.len() > index + 1 {
                at = expect(
                    text,
                    at,
                    b',',
                    if is_object { "a comma or }" } else { "a comma or ]" },
                )?;
            }
            if is_object {
                at = self.read_string(text, expect(text, at, b'"', "a key in double quotes")?)?;
                at = expect(text, at, b':', "a colon")?;
            }
            at = skip_spaces(text, self.read_value(text, at, depth + 1)?);
        }
        (self.tokens[index].end, self.tokens[index].next) =
            (at as u32 + 1, self.tokens.len() as u32);
        Ok(at + 1)
    }

    /// Reads a string whose text begins at `start`, after its opening quote. Returns the offset
    /// after it.
    #[inline(always)]
    fn read_string(&mut self, text: &[u8], start: usize) -> Parsed {
        let end = end_of_plain(text, start);
        if text.get(end) != Some(&b'"') {
            return self.read_escaped(text, start);
        }
        self.push(Form::String, start..end, false);
        Ok(end + 1)
    }

    fn read_escaped(&mut self, text: &[u8], mut at: usize) -> Parsed {
        let first = self.unescaped.len();
        loop {
            let end = end_of_plain(text, at);
            self.unescaped.extend_from_slice(&text[at..end]);
            let (character, length) = match &text[end..] {
                [b'"', ..] => break at = end + 1,
                [b'\\', b'u', ..] => read_code_point(&text[end..]).ok_or(Malformed::Syntax(
                    "four hex digits that are no lone half of a surrogate pair",
                    end,
                ))?,
                [b'\\', escape, ..] => match b"\"\\/bfnrt".iter().position(|known| known == escape)
                {
                    Some(index) => (char::from(b"\"\\/\x08\x0c\n\r\t"[index]), 2),
                    None => return Err(Malformed::Syntax("a known escape", end)),
                },
                _ => return Err(Malformed::Syntax("a closing quote", end)),
            };
            self.unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            at = end + length;
        }
        self.push(Form::String, first..self.unescaped.len(), true);
        Ok(at)
    }
}

impl<'a> Value<'a> {
    /// An array's items, or an object's keys and values in turn.
    #[inline]
    pub(super) fn parts(self) -> Parts<'a> {
        static EMPTY: Tape = Tape { tokens: Vec::new(), unescaped: Vec::new() };
        let (tape, source, index) = self.token.unwrap_or((&EMPTY, b"", 0));
        Parts {
            tape,
            source,
            at: index + 1,
            end: tape.tokens.get(index).map_or(0, |token| token.next as usize),
        }
    }

    #[inline]
    pub(super) fn members(self) -> Members<'a> {
        Members(self.parts())
    }
}

pub struct Parts<'a> {
    tape: &'a Tape,
    source: &'a [u8],
    at: usize,
    end: usize,
}

impl<'a> Iterator for Parts<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'a>> {
        if self.at >= self.end {
            return None;
        }
        let value = self.tape.value(self.source, self.at);
        self.at = self.tape.tokens[self.at].next as usize;
        Some(value)
    }
}

pub struct Members<'a>(Parts<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a [u8], Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.text, self.0.next()?))
    }
}

#[inline]
fn skip_spaces(text: &[u8], mut at: usize) -> usize {
    while matches!(text.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

#[inline]
fn expect(text: &[u8], at: usize, byte: u8, name: &'static str) -> Parsed {
    let at = skip_spaces(text, at);
    if text.get(at) == Some(&byte) { Ok(at + 1) } else { Err(Malformed::Syntax(name, at)) }
}

#[inline(always)]
fn end_of_number(text: &[u8], start: usize) -> Option<usize> {
    let digits = |from: usize| Some(end_of_digits(text, from)).filter(|&end| end > from);
    let first = start + usize::from(text.get(start) == Some(&b'-'));
    let mut at = match &text[first..] {
        [b'0', ..] => first + 1,
        [b'N', b'a', b'N', ..] if first == start => return Some(first + 3),
        [b'I', ..] => return text[first..].starts_with(b"Infinity").then_some(first + 8),
        _ => digits(first)?,
    };
    if text.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

/// Decodes one `\u` escape, or a surrogate pair of them. Returns the character, and the bytes
/// consumed.
fn read_code_point(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits
            .iter()
            .try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
    Some((character, character.len_utf16() * 6))
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{Rng, check, pick};
    use serde_json::{Value as Json, json};

    use super::*;

    fn document(rng: &mut Rng, depth: u8) -> Json {
        let text = |rng: &mut Rng| -> String {
            (0..rng.usize(..20))
                .map(|_| pick(rng, &['a', 'b', '1', '"', '\\', '\n', '\u{1}', 'é', '😀']))
                .collect()
        };
        match rng.u8(..if depth == 0 { 4 } else { 7 }) {
            0 => pick(rng, &[json!(null), json!(true), json!(false), json!(-0.5), json!(1e30)]),
            1 => json!(rng.i64(..) >> rng.u32(..64)),
            2 | 3 => json!(text(rng)),
            4 => (0..rng.usize(..4)).map(|_| document(rng, depth - 1)).collect(),
            _ => (0..rng.usize(..4)).map(|_| (text(rng), document(rng, depth - 1))).collect(),
        }
    }

    fn to_json(value: Value) -> Json {
        let text = |bytes| str::from_utf8(bytes).expect("valid text");
        match value.form {
            Form::String => text(value.text).into(),
            Form::Array => value.parts().map(to_json).collect(),
            Form::Object => {
                value.members().map(|(key, member)| (text(key), to_json(member))).collect()
            }
            // A number can be too large for serde_json, which then refuses the whole document too.
            _ => serde_json::from_slice(value.text).unwrap_or_default(),
        }
    }

    #[test]
    fn agrees_with_serde_json_on_whole_and_damaged_documents() {
        let mut tape = Tape::default();
        check(20_000, |rng| {
            let document = document(rng, 3);
            let text = if rng.bool() { format!("{document}") } else { format!("{document:#}") };
            let mut text: Vec<char> =
                text.replace('😀', pick(rng, &["😀", r"\ud83d\uDE00"])).chars().collect();
            if rng.bool() {
                let at = rng.usize(..text.len());
                text[at] = char::from(pick(rng, b"\"\\,:[]{} 0-.ex\t"));
            }
            let text: String = text.into_iter().collect();
            match serde_json::from_str::<Json>(&text) {
                Err(error) if error.to_string().contains("out of range") => {}
                expected => assert_eq!(
                    tape.parse(text.as_bytes()).ok().map(to_json),
                    expected.ok(),
                    "{text}"
                ),
            }
        });
    }
}
