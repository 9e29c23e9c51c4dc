//! Advice in an error, with the names of the API marked as terms. The command and SQL spell each
//! term in their own way, and leave out advice with a term that they lack. `lib/wording.ts` reads
//! these types' JSON.

use std::fmt;

use serde::Serialize;

/// Joins text, terms and other phrases into a [`Phrase`].
///
/// ```text
/// phrase!["pass ", Term::option("header").set_to(false), " if it is data"]
/// ```
#[macro_export]
macro_rules! phrase {
    ($($part:expr),+ $(,)?) => {
        $crate::Phrase::concat([$($crate::Phrase::from($part)),+])
    };
}

/// Text with terms in it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Phrase {
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Part {
    Text(String),
    Term(Term),
}

/// The name of an option or a function of the JavaScript API.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Term {
    /// How the JavaScript API spells the term in a message.
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    option: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Setting>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
}

/// The value that advice proposes for an option.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Setting {
    Flag(bool),
    Count(usize),
    Text(String),
    Names(Vec<String>),
    /// One entry of the option `types`. The type is spelt as in code: `t.int64()`.
    ColumnType {
        column: String,
        r#type: String,
    },
}

impl Phrase {
    pub fn concat(phrases: impl IntoIterator<Item = Phrase>) -> Self {
        Self { parts: phrases.into_iter().flat_map(|phrase| phrase.parts).collect() }
    }
}

impl Term {
    /// An option, spelt as its name.
    pub fn option(name: &'static str) -> Self {
        Self { text: name.to_owned(), option: Some(name), value: None, method: None }
    }

    /// A function or a method, such as `addColumns` or `t.json()`.
    pub fn method(name: impl Into<String>) -> Self {
        let name = name.into();
        Self { text: name.clone(), option: None, value: None, method: Some(name) }
    }

    /// The option `types` with one entry. `ty` is spelt as in code: `t.int64()`.
    pub fn column_type(column: &str, ty: impl fmt::Display) -> Self {
        let entry = Setting::ColumnType { column: column.to_owned(), r#type: ty.to_string() };
        Self::option("types").set_to(entry)
    }

    /// Proposes a value for the option. The term is then spelt as `name: value`.
    pub fn set_to(self, value: impl Into<Setting>) -> Self {
        let value = value.into();
        Self { text: format!("{}: {value}", self.text), value: Some(value), ..self }
    }

    /// Changes how the JavaScript API spells the term, as in "the types option".
    pub fn spelt(self, text: impl Into<String>) -> Self {
        Self { text: text.into(), ..self }
    }
}

/// Formats the value as JavaScript source.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Flag(flag) => write!(f, "{flag}"),
            Self::Count(count) => write!(f, "{count}"),
            Self::Text(text) if text.contains('\'') => write!(f, "{text:?}"),
            Self::Text(text) => {
                write!(f, "'{}'", text.escape_debug().to_string().replace("\\\"", "\""))
            }
            Self::Names(names) => {
                let names = names.iter().map(|name| Self::Text(name.clone()).to_string());
                write!(f, "[{}]", names.collect::<Vec<_>>().join(", "))
            }
            Self::ColumnType { column, r#type } => write!(f, "{{ {column:?}: {type} }}"),
        }
    }
}

impl From<bool> for Setting {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<usize> for Setting {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}

impl From<&str> for Setting {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<&[&str]> for Setting {
    fn from(names: &[&str]) -> Self {
        Self::Names(names.iter().map(|&name| name.to_owned()).collect())
    }
}

impl From<String> for Phrase {
    fn from(text: String) -> Self {
        Self { parts: vec![Part::Text(text)] }
    }
}

impl From<&str> for Phrase {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Term> for Phrase {
    fn from(term: Term) -> Self {
        Self { parts: vec![Part::Term(term)] }
    }
}

/// Formats the phrase with its terms as the JavaScript API spells them.
impl fmt::Display for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.parts.iter().try_for_each(|part| match part {
            Part::Text(text) | Part::Term(Term { text, .. }) => f.write_str(text),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proposed_value_is_spelt_as_javascript() {
        let spelt = |term: Term| phrase!["pass ", term].to_string();
        assert_eq!(spelt(Term::option("header").set_to(false)), "pass header: false");
        assert_eq!(spelt(Term::option("quote").set_to("\"")), r#"pass quote: '"'"#);
        assert_eq!(spelt(Term::option("quote").set_to("'")), r#"pass quote: "'""#);
        assert_eq!(spelt(Term::option("delimiter").set_to("\t")), r"pass delimiter: '\t'");
        assert_eq!(spelt(Term::column_type("a", "t.json()")), r#"pass types: { "a": t.json() }"#);
    }
}
