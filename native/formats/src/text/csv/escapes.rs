//! Reads the dialects that escape with a backslash: Spark's quoted cells, and the text dumps of
//! PostgreSQL and MySQL.

use super::{Cell, Cells, Dialect, Flaw, ONE_COLUMN};
use crate::{options::Escape, text::find_any};

impl Dialect {
    /// Reads a quoted cell whose text begins at `start`. Returns the cell, and the offset after its
    /// closing quote.
    pub(super) fn read_backslashed(
        self,
        text: &[u8],
        start: usize,
        quote: u8,
        out: &mut Cells,
    ) -> (Cell, usize) {
        let (cell, close) = self.unescape(text, start, [quote; 2], out);
        if close == text.len() {
            out.flaw = Some(Flaw::UnclosedQuote);
        }
        (Cell { is_quoted: true, ..cell }, text.len().min(close + 1))
    }

    /// Reads one record of a text dump, as [`Self::read`] does. Only a line feed ends it, because
    /// MySQL leaves carriage returns in values unescaped.
    pub(super) fn read_dump(self, text: &[u8], start: usize, out: &mut Cells) -> (usize, usize) {
        let ends_line = |at: usize| matches!(text[at..], [] | [b'\n', ..] | [b'\r', b'\n', ..]);
        let ends_cell = |at: usize| ends_line(at) || text[at] == self.delimiter;
        let bare = |range| Cell { range, is_quoted: false, had_escapes: false };
        let mut at = start;
        loop {
            while self.trims && text.get(at) == Some(&b' ') {
                at += 1;
            }
            let (cell, end) = match &text[at..] {
                // PostgreSQL's mark for the end of the data reads as an empty line.
                [b'\\', b'.', ..] if at == start && ends_line(at + 2) => (bare(at..at), at + 2),
                [b'\\', b'N', ..] if ends_cell(at + 2) => (bare(at..at + 2), at + 2),
                _ if at == start && ends_line(at) && self.delimiter != ONE_COLUMN => {
                    (bare(at..at), at)
                }
                [first, ..] if Some(*first) == self.quote => {
                    let (cell, after) = self.read_backslashed(text, at + 1, *first, out);
                    let end = find_any(text, after, [self.delimiter, b'\n', b'\n']);
                    out.end_quoted(text[after..end].trim_ascii());
                    (cell, end)
                }
                _ => self.read_dump_cell(text, at, out),
            };
            out.push(cell);
            match text[end..] {
                [] => return (end, end),
                [b'\r', b'\n', ..] => return (end, end + 2),
                [b'\n', ..] => return (end, end + 1),
                _ => at = end + 1,
            }
        }
    }

    fn read_dump_cell(self, text: &[u8], start: usize, out: &mut Cells) -> (Cell, usize) {
        let (mut cell, mut end) = self.unescape(text, start, [self.delimiter, b'\n'], out);
        if text.get(end) == Some(&b'\n')
            && text[start..end].ends_with(b"\r")
            && !is_escaped(text, end - 1)
        {
            (cell.range.end, end) = (cell.range.end - 1, end - 1);
        }
        if self.trims {
            cell.range.end -= text[start..end].iter().rev().take_while(|&&b| b == b' ').count();
        }
        // A dump has a mark of its own for null, so these two are text.
        let source = if cell.had_escapes { &out.unescaped } else { text };
        cell.is_quoted = matches!(&source[cell.range.clone()], b"" | b"\\N");
        (cell, end)
    }

    /// Reads from `start` to the first of `stops` that is not escaped. Returns the text as a cell,
    /// and the offset of that stop.
    fn unescape(self, text: &[u8], start: usize, stops: [u8; 2], out: &mut Cells) -> (Cell, usize) {
        let (mut from, first) = (start, out.unescaped.len());
        let end = loop {
            let at = find_any(text, from, [stops[0], stops[1], b'\\']);
            if text.get(at) != Some(&b'\\') {
                break at;
            }
            let meaning = text.get(at + 1).and_then(|&next| self.meaning_of(next));
            out.unescaped.extend_from_slice(&text[from..at]);
            out.unescaped.push(meaning.unwrap_or(b'\\'));
            from = at + 1 + usize::from(meaning.is_some());
            if meaning.is_none() && self.escape == Escape::Text {
                out.flaw = Some(Flaw::UnknownEscape);
            }
        };
        let had_escapes = from > start;
        if had_escapes {
            out.unescaped.extend_from_slice(&text[from..end]);
        }
        let range = if had_escapes { first..out.unescaped.len() } else { start..end };
        (Cell { range, is_quoted: false, had_escapes }, end)
    }

    /// The byte that a backslash and `next` stand for, if they are an escape.
    fn meaning_of(self, next: u8) -> Option<u8> {
        match next {
            _ if next == b'\\' || Some(next) == self.quote => Some(next),
            _ if self.escape != Escape::Text => None,
            b'\n' | b'\r' | b'\t' | b'"' | b'\'' => Some(next),
            _ if next == self.delimiter => Some(next),
            _ => {
                let index = b"0bfnrtvZ".iter().position(|&letter| letter == next)?;
                Some(b"\0\x08\x0c\n\r\t\x0b\x1a"[index])
            }
        }
    }

    /// Whether `text` has a backslash that no text dump would have, as in `C:\Users`.
    pub(super) fn rules_out_dump(self, text: &[u8]) -> bool {
        let dump = Self { escape: Escape::Text, ..self };
        let ends_cell = |next: Option<&u8>| {
            next.is_none_or(|next| [self.delimiter, b'\n', b'\r'].contains(next))
        };
        let mut escaped = None;
        memchr::memchr_iter(b'\\', text).any(|at| {
            if escaped == Some(at) {
                return false;
            }
            escaped = Some(at + 1);
            match text.get(at + 1) {
                None => false,
                Some(b'N' | b'.') => !ends_cell(text.get(at + 2)),
                Some(&next) => dump.meaning_of(next).is_none(),
            }
        })
    }
}

/// Whether an odd number of backslashes precede the offset `at`.
pub fn is_escaped(text: &[u8], at: usize) -> bool {
    text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}
