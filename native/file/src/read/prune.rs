//! Uses page statistics to skip the rows that a filter cannot match.

use std::ops::Range;

use super::filter::{Filter, Instruction, Literals, Test};
use crate::ranges::{Key, PageRange, bytes_key};

/// Whether a predicate may be true, and whether it may be false, in some row of a run.
#[derive(Clone, Copy)]
struct Chance {
    yes: bool,
    no: bool,
}

const ANY: Chance = Chance { yes: true, no: true };
const UNKNOWN: Chance = Chance { yes: false, no: false };

/// The ascending row ranges that may match `filter`. `pages_of` gives a column's page statistics,
/// if it has any.
pub fn candidates<'a>(
    filter: &Filter,
    rows: usize,
    pages_of: impl Fn(&[String]) -> Option<&'a [PageRange]>,
) -> Vec<Range<usize>> {
    let columns = filter.instructions().iter().map(|step| step.path().and_then(&pages_of));
    runs_where(columns, rows, |pages| chance(filter.instructions().iter().zip(pages)).yes)
}

/// The ascending row ranges for which `may_match` holds. It is called for each range between page
/// boundaries, with the statistics of each column's page there.
pub fn runs_where<'a>(
    columns: impl Iterator<Item = Option<&'a [PageRange]>>,
    rows: usize,
    may_match: impl Fn(&mut dyn Iterator<Item = Option<PageRange>>) -> bool,
) -> Vec<Range<usize>> {
    // The pages of each column, with the row at which each ends.
    let columns: Vec<Vec<(usize, PageRange)>> = columns
        .map(|pages| {
            let mut end = 0;
            let with_end = |&page: &PageRange| {
                end += page.0;
                (end, page)
            };
            pages.unwrap_or_default().iter().map(with_end).collect()
        })
        .collect();
    let mut ends: Vec<usize> =
        columns.iter().flatten().map(|&(end, _)| end.min(rows)).chain([rows]).collect();
    ends.sort_unstable();
    ends.dedup();

    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut start = 0;
    for end in ends {
        let page_in = |pages: &Vec<(usize, PageRange)>| {
            pages.get(pages.partition_point(|page| page.0 <= start)).map(|page| page.1)
        };
        if may_match(&mut columns.iter().map(page_in)) {
            match runs.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => runs.push(start..end),
            }
        }
        start = end;
    }
    runs
}

fn chance<'a>(program: impl Iterator<Item = (&'a Instruction, Option<PageRange>)>) -> Chance {
    let mut stack: Vec<Chance> = Vec::new();
    for (instruction, page) in program {
        let chance = match (instruction, page) {
            (Instruction::Unknown, _) => UNKNOWN,
            (Instruction::IsNull { .. }, Some(PageRange(rows, nulls, _))) => {
                Chance { yes: nulls > 0, no: nulls < rows }
            }
            (Instruction::Test { .. }, Some(PageRange(rows, nulls, _))) if nulls == rows => UNKNOWN,
            (Instruction::Test { test, values, .. }, Some(PageRange(_, _, Some(keys)))) => {
                test_chance(*test, values, keys)
            }
            (Instruction::Test { .. } | Instruction::IsNull { .. }, _) => ANY,
            (Instruction::Not, _) => stack.pop().map_or(ANY, |c| Chance { yes: c.no, no: c.yes }),
            (Instruction::And { count }, _) => {
                let all = stack.split_off(stack.len() - count);
                Chance { yes: all.iter().all(|c| c.yes), no: all.iter().any(|c| c.no) }
            }
            (Instruction::Or { count }, _) => {
                let all = stack.split_off(stack.len() - count);
                Chance { yes: all.iter().any(|c| c.yes), no: all.iter().all(|c| c.no) }
            }
        };
        stack.push(chance);
    }
    stack.pop().unwrap_or(ANY)
}

fn test_chance(test: Test, values: &Literals, keys: (Key, Key)) -> Chance {
    match values {
        Literals::Integers(_, values) => chance_among(test, values, |&value| value, true, keys),
        Literals::Floats(values) => chance_among(test, values, |&value| value.into(), true, keys),
        Literals::Bytes(values) => {
            chance_among(test, values, |value| bytes_key(value), false, keys)
        }
    }
}

/// Compares sorted literals with a page's minimum and maximum. Without `is_exact`, sort keys are
/// prefixes, so equal keys say nothing about the order of their values.
fn chance_among<V>(
    test: Test,
    values: &[V],
    key: impl Fn(&V) -> Key,
    is_exact: bool,
    (min, max): (Key, Key),
) -> Chance {
    let below = |a: Key, b: Key| a < b || (a == b && !is_exact);
    match test {
        Test::Lt => Chance { yes: below(min, key(&values[0])), no: max >= key(&values[0]) },
        Test::Gt => Chance { yes: below(key(&values[0]), max), no: min <= key(&values[0]) },
        Test::In => {
            let next = values.get(values.partition_point(|value| key(value) < min));
            let yes = next.is_some_and(|value| key(value) <= max);
            Chance { yes, no: !(yes && is_exact && min == max) }
        }
    }
}
