//! Finds a column of CSV or a sheet in which one number has two spellings, such as `250.1` and `250.10`. Those may
//! be codes or versions, which a float would make one value.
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
        let may_clash = |&column: &usize| self.fractions.get(column).is_some_and(|f| f.may_clash());
        Self::floats(plan).into_iter().filter(may_clash).collect()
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
            columns.binary_search(&column).is_ok().then_some((cell, column, mark))
        });
        let wanted: Vec<_> = wanted.collect();
        let clash = each_record(chunk, 0, |span, record| {
            for &(cell, column, mark) in &wanted {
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
                if let Some(other) = self.other_spelling(column, text, mark) {
                    let (name, text, other) = (&names[cell], excerpt(text), excerpt(other));
                    let problem = format!(
                        "{other} and {text} in column {} may be two codes, or one number.",
                        excerpt(name)
                    );
                    let line = Some(chunk.line_at(span.start));
                    return ControlFlow::Break(
                        codes_or_numbers(problem, name).at(&chunk.file.label, line),
                    );
                }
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

    /// Remembers how `text` spells its value. Returns an earlier spelling of it that differs.
    fn other_spelling(&mut self, column: usize, text: &[u8], mark: u8) -> Option<Vec<u8>> {
        let count = text.iter().rev().take(4).take_while(|byte| byte.is_ascii_digit()).count();
        let (whole, fraction) = text.split_at(text.len() - count);
        if !(1..=3).contains(&count) || whole.last() != Some(&mark) {
            return None;
        }
        let key = (column, Number::read(text, mark)?.scaled(2)?.to_i128()?.try_into().ok()?);
        let earlier = match self.digits.len() < MAX_VALUES {
            true => *self.digits.entry(key).or_insert(count as u8),
            false => *self.digits.get(&key)?,
        };
        let padded = fraction.iter().chain(b"00").take(earlier.into());
        (usize::from(earlier) != count).then(|| whole.iter().chain(padded).copied().collect())
    }
}

fn codes_or_numbers(problem: String, column: &str) -> Error {
    Error { path: vec![column.into()], ..invalid(problem) }
        .with_remedy(phrase!["pass ", Term::column_type(column, "t.string()"), " for codes"])
        .with_remedy(phrase![Term::column_type(column, "t.float64()"), " for numbers"])
}
