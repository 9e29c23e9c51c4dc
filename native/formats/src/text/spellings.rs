//! Finds a column of CSV or a sheet whose numbers may be codes or versions, which a float would
//! change: `250.1` beside `250.10`, `3.9` beside `3.10`, or `3.10` in a column named for versions.
//!
//! Parsing notes only which lengths of fraction a column has. Programs write either a fixed length or
//! no trailing zeros, so few columns have both, and only the values of those are compared.

use std::{collections::HashMap, ops::ControlFlow};

use lancewright_file::{Error, Result, Term, phrase};

use super::{
    Chunk, Form, ParsePlan, Value,
    fractions::Fractions,
    number::{MARKS, Number},
    records::{Record, each_record},
};
use crate::{
    errors::{excerpt, invalid},
    types::Kind,
};

/// The most distinct values that are remembered. A list of codes has far fewer.
const MAX_VALUES: usize = 1 << 20;

/// The spellings in the columns of one import. A column keeps its index from one plan to the next.
pub struct Spellings {
    fractions: Vec<Fractions>,
    /// The digits after the mark, by column and value in hundredths.
    digits: HashMap<(usize, i64), u8, foldhash::fast::RandomState>,
}

impl Spellings {
    /// Starts with what the inference behind `plan` has seen.
    pub fn new(plan: &ParsePlan) -> Self {
        let fractions = plan.inferred.columns.values().map(|column| column.fractions).collect();
        Self { fractions, digits: HashMap::default() }
    }

    /// Adds the fractions of a parsed batch.
    pub fn add(&mut self, fractions: &[Fractions]) {
        self.fractions.resize(self.fractions.len().max(fractions.len()), Fractions::default());
        self.fractions.iter_mut().zip(fractions).for_each(|(known, more)| known.merge(*more));
    }

    /// The columns that were inferred to be floats.
    pub fn floats(plan: &ParsePlan) -> Vec<usize> {
        let columns = plan.root.children.values().enumerate();
        let floats = columns
            .filter(|(_, column)| column.declared.is_none() && column.ty.kind == Kind::Float64);
        floats.map(|(index, _)| index).collect()
    }

    /// The floats whose values need to be compared.
    pub fn suspects(&self, plan: &ParsePlan) -> Vec<usize> {
        let is_suspect = |&column: &usize| {
            self.fractions.get(column).is_some_and(|fractions| {
                fractions.may_clash()
                    || (fractions.has_zero() && names_versions(&plan.fields[column].name))
            })
        };
        Self::floats(plan).into_iter().filter(is_suspect).collect()
    }

    /// Compares the values of these `columns` in `chunk` with all that were compared before.
    pub fn compare(&mut self, chunk: &Chunk, plan: &ParsePlan, columns: &[usize]) -> Result<()> {
        let (names, _) = chunk.file.columns();
        if columns.is_empty() || names.is_empty() {
            return Ok(());
        }
        let given = chunk.file.options.decimal_mark.map(|mark| mark as u8);
        let wanted = names.iter().enumerate().filter_map(|(cell, name)| {
            let (column, _, field) = plan.root.children.get_full(name.as_bytes())?;
            let mark = given.unwrap_or(MARKS[field.convention.map_or(0, |(_, index)| index)]);
            columns
                .binary_search(&column)
                .is_ok()
                .then(|| (cell, column, mark, names_versions(name)))
        });
        let wanted: Vec<_> = wanted.collect();
        let clash = each_record(chunk, 0, |span, record| {
            for &(cell, column, mark, has_versions) in &wanted {
                let (text, mark) = match &record {
                    Record::Cells(_, cells) if cell < cells.len() => {
                        (cells.text(&chunk.bytes, cell).trim_ascii(), mark)
                    }
                    Record::SheetRow(values)
                        if let Ok(at) = values.binary_search_by_key(&cell, |(index, _)| *index) =>
                    {
                        let Value { form, text, .. } = values[at].1;
                        (text.trim_ascii(), if form == Form::Number { b'.' } else { mark })
                    }
                    _ => continue,
                };
                let Some(spelling) = Spelling::of(text, mark) else { continue };
                let name = || excerpt(&names[cell]);
                let problem = match self.conflicting(column, &spelling) {
                    Some(other) => format!(
                        "{} and {} in column {} may be two codes, or numbers.",
                        excerpt(other),
                        excerpt(text),
                        name()
                    ),
                    None if has_versions && spelling.loses_digit() => {
                        format!(
                            "{} in column {} may be a version, or a number.",
                            excerpt(text),
                            name()
                        )
                    }
                    None => continue,
                };
                let line = Some(chunk.line_at(span.start));
                return ControlFlow::Break(
                    codes_or_numbers(problem, &names[cell]).at(&chunk.file.label, line),
                );
            }
            ControlFlow::Continue(())
        })?;
        clash.break_value().map_or(Ok(()), Err)
    }

    /// The error for a column that became a suspect after values that cannot be read again.
    pub fn too_late(chunk: &Chunk, plan: &ParsePlan, column: usize) -> Error {
        let name = &plan.fields[column].name;
        let problem = format!(
            "from here on, column {} has fractions with and without trailing zeros, as the codes 1.1 and 1.10 do, and a stream cannot be read again to compare them.",
            excerpt(name)
        );
        codes_or_numbers(problem, name).at(&chunk.file.label, Some(chunk.line_at(0)))
    }

    /// Remembers a spelling. Returns an earlier one that suggests codes beside it: the same number
    /// with other digits, or the other of a pair such as `3.9` and `3.10`.
    fn conflicting(&mut self, column: usize, spelling: &Spelling) -> Option<Vec<u8>> {
        let &Spelling { whole, fraction, hundredths } = spelling;
        if self.digits.len() < MAX_VALUES {
            self.digits.entry((column, hundredths)).or_insert(fraction.len() as u8);
        }
        let digits_of = |hundredths| self.digits.get(&(column, hundredths)).map(|&n| n as usize);
        if let Some(earlier) = digits_of(hundredths).filter(|&count| count != fraction.len()) {
            let padded = fraction.iter().chain(b"00").take(earlier);
            return Some(whole.iter().chain(padded).copied().collect());
        }
        let has = |tenths: u8, digits| {
            digits_of(hundredths / 100 * 100 + i64::from(tenths) * 10) == Some(digits)
        };
        match fraction {
            b"10" => (2..=9).rfind(|&n| has(n, 1)).map(|n| [whole, &[b'0' + n]].concat()),
            [b'2'..=b'9'] => has(1, 2).then(|| [whole, b"10"].concat()),
            _ => None,
        }
        .filter(|_| hundredths > 0)
    }
}

/// A whole number of hundredths that is written with one to three digits after its mark.
struct Spelling<'a> {
    /// The text up to and with the mark.
    whole: &'a [u8],
    fraction: &'a [u8],
    hundredths: i64,
}

impl<'a> Spelling<'a> {
    fn of(text: &'a [u8], mark: u8) -> Option<Self> {
        let count = text.iter().rev().take(4).take_while(|byte| byte.is_ascii_digit()).count();
        let (whole, fraction) = text.split_at(text.len() - count);
        if !(1..=3).contains(&count) || whole.last() != Some(&mark) {
            return None;
        }
        let hundredths = Number::read(text, mark)?.scaled(2)?.to_i128()?.try_into().ok()?;
        Some(Self { whole, fraction, hundredths })
    }

    /// Whether it would be another version as a number, as `3.10` would and `3.00` would not.
    fn loses_digit(&self) -> bool {
        self.fraction.ends_with(b"0") && self.hundredths % 100 != 0
    }
}

/// Whether a column's name ends with a word for a version, as `appVersion` does and `conversion`
/// does not.
fn names_versions(name: &str) -> bool {
    let is_boundary = |(_, letter): &(usize, char)| !letter.is_lowercase();
    let hump = name.char_indices().rfind(is_boundary).map_or(0, |(at, _)| at);
    let last_words =
        [&name[hump..], name.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or("")];
    let is_version = |word: &str| ["version", "release", "ver"].contains(&&*word.to_lowercase());
    last_words.into_iter().any(is_version)
}

fn codes_or_numbers(problem: String, column: &str) -> Error {
    Error { path: vec![column.into()], ..invalid(problem) }
        .with_remedy(phrase!["pass ", Term::column_type(column, "t.string()"), " for codes"])
        .with_remedy(phrase![Term::column_type(column, "t.float64()"), " for numbers"])
}
