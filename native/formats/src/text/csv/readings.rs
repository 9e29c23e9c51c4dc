//! Words the error for a record that two dialects read differently.

use lancewright_file::{Error, Phrase, Term, phrase};

use super::{Cells, Dialect};
use crate::{
    errors::{excerpt, invalid},
    options::Escape,
};

/// The characters that an error shows before the first one in which two readings differ.
const SHOWN_BEFORE: usize = 20;

/// The option in which two readings differ.
#[derive(Clone, Copy)]
pub enum Choice {
    Delimiter,
    Quote,
    Escape,
}

impl Choice {
    /// The option with the value that chooses `dialect`.
    pub fn setting(self, dialect: Dialect) -> Term {
        let text = |byte: Option<u8>| byte.map(char::from).into_iter().collect::<String>();
        match self {
            Self::Delimiter => Term::option("delimiter").set_to(&*text(Some(dialect.delimiter))),
            Self::Quote => Term::option("quote").set_to(&*text(dialect.quote)),
            Self::Escape => Term::option("escape").set_to(match dialect.escape {
                Escape::Double => "double",
                Escape::Backslash => "backslash",
                Escape::Text => "text",
            }),
        }
    }

    /// The error that shows the record at `at` in each of two dialects, the likelier first. Returns
    /// `None` if they read it alike.
    pub fn between(self, dialects: [Dialect; 2], text: &[u8], at: usize) -> Option<Error> {
        let [a, b] = dialects.map(|dialect| {
            let mut cells = Cells::default();
            dialect.read(text, at, &mut cells);
            let cell = |index| String::from_utf8_lossy(cells.text(text, index)).into_owned();
            ((0..cells.len()).map(cell).collect::<Vec<_>>(), cells.flaw.is_some())
        });
        let column = (0..a.0.len().max(b.0.len())).find(|&at| a.0.get(at) != b.0.get(at))?;
        let cells = [&a, &b].map(|(cells, _)| cells.get(column).map_or("", String::as_str));
        let alike = cells[0].chars().zip(cells[1].chars()).take_while(|(a, b)| a == b).count();
        let skipped = alike.saturating_sub(SHOWN_BEFORE);
        let way = |index: usize, is_flawed: bool| -> Phrase {
            let shown = excerpt(cells[index].chars().skip(skipped).collect::<String>());
            let reading = match (is_flawed, skipped) {
                (true, _) => " to treat it as a bad row".into(),
                (false, 0) => format!(" to read {shown}"),
                (false, _) => format!(" to read …{shown}"),
            };
            phrase![self.setting(dialects[index]), reading]
        };
        let problem = match self {
            Self::Delimiter => "either of two characters may separate the cells.",
            Self::Quote => "the quotes in this record may enclose a cell, or be part of its text.",
            Self::Escape => {
                "the backslashes in this record may be escapes, or be part of its text."
            }
        };
        Some(invalid(problem).with_remedy(phrase!["pass ", way(0, a.1)]).with_remedy(way(1, b.1)))
    }
}
