//! Reads flat objects that are spelt like the one before, which most files consist of. The text
//! between two values is compared as a whole, and no tape is made.

use super::{Tape, end_of_number, end_of_plain};
use crate::text::{Form, Value};

/// The spelling of an object whose values are neither arrays nor objects.
#[derive(Default)]
pub struct Template {
    /// Counts the templates that have been learnt, so that a reader can cache what it made of the keys.
    pub number: usize,
    pub keys: Vec<Box<[u8]>>,
    /// The text before each value, followed by that after the last. Empty if there is no template.
    gaps: Vec<Gap>,
    /// The records in a row that did not fit.
    misses: usize,
}

struct Gap {
    text: Box<[u8]>,
    /// The first 16 bytes of `text`, and the mask that selects them.
    start: (u128, u128),
}

impl Template {
    /// Reads an object from the start of `text` into `values`, and returns its length. `None` if it is spelt
    /// otherwise, or has an escape in a value.
    #[inline]
    pub fn read<'a>(&self, text: &'a [u8], values: &mut Vec<Value<'a>>) -> Option<usize> {
        let (last, gaps) = self.gaps.split_last()?;
        let mut at = 0;
        values.clear();
        for gap in gaps {
            at = gap.skip(text, at)?;
            let (form, start, end, next) = match &text[at..] {
                [b'"', ..] => {
                    let end = end_of_plain(text, at + 1);
                    (text.get(end) == Some(&b'"')).then_some((
                        Form::String,
                        at + 1,
                        end,
                        end + 1,
                    ))?
                }
                [b't', b'r', b'u', b'e', ..] => (Form::Bool, at, at + 4, at + 4),
                [b'f', b'a', b'l', b's', b'e', ..] => (Form::Bool, at, at + 5, at + 5),
                [b'n', b'u', b'l', b'l', ..] => (Form::Null, at, at + 4, at + 4),
                _ => end_of_number(text, at).map(|end| (Form::Number, at, end, end))?,
            };
            values.push(Value::new(form, &text[start..end]));
            at = next;
        }
        last.skip(text, at)
    }

    pub fn note_hit(&mut self) {
        self.misses = 0;
    }

    /// Takes the spelling of the object that `tape` has parsed from `source`. The longer records keep
    /// differing, the more rarely it does.
    pub fn learn(&mut self, tape: &Tape, source: &[u8]) {
        self.misses += 1;
        let members = tape.tokens[1..].chunks(2);
        let is_plain = |index: usize, token: &super::Token| {
            !matches!(token.form, Form::Array | Form::Object)
                && (index % 2 == 1 || !token.had_escapes)
        };
        if !self.misses.is_power_of_two()
            || !tape.tokens.iter().enumerate().skip(1).all(|(index, token)| is_plain(index, token))
        {
            return;
        }
        (self.number, self.keys, self.gaps) = (self.number + 1, Vec::new(), Vec::new());
        let mut at = 0;
        for (index, member) in members.enumerate() {
            let quote = usize::from(member[1].form == Form::String);
            self.keys.push(tape.value(source, 1 + index * 2).text.into());
            self.gaps.push(Gap::of(&source[at..member[1].start as usize - quote]));
            at = member[1].end as usize + quote;
        }
        self.gaps.push(Gap::of(&source[at..]));
    }
}

impl Gap {
    fn of(text: &[u8]) -> Self {
        let (mut start, mut mask, length) = ([0; 16], [0; 16], text.len().min(16));
        start[..length].copy_from_slice(&text[..length]);
        mask[..length].fill(0xff);
        Self { text: text.into(), start: (u128::from_le_bytes(start), u128::from_le_bytes(mask)) }
    }

    /// The offset after this gap, if `text` has it at `at`.
    #[inline(always)]
    fn skip(&self, text: &[u8], at: usize) -> Option<usize> {
        let is_there = match text[at..].first_chunk() {
            Some(&next) if self.text.len() <= 16 => {
                u128::from_le_bytes(next) & self.start.1 == self.start.0
            }
            _ => text[at..].starts_with(&self.text),
        };
        is_there.then_some(at + self.text.len())
    }
}
