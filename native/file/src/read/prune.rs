//! Uses page statistics to skip the rows that a filter cannot match.

use std::ops::Range;

use super::{
    filter::{Filter, Instruction, Test},
    literals::Literals,
};
use crate::statistics::{PageStatistics, SortKey, bytes_key};

/// Whether a predicate may be true, and whether it may be false, in some row of a run.
#[derive(Clone, Copy)]
struct Possible {
    yes: bool,
    no: bool,
}

const ANY: Possible = Possible { yes: true, no: true };
const UNKNOWN: Possible = Possible { yes: false, no: false };

/// The ascending row ranges that may match `filter`. `pages_of` gives a column's page statistics,
/// if it has any.
pub fn candidates<'a>(
    filter: &Filter,
    rows: usize,
    pages_of: impl Fn(&[String]) -> Option<&'a [PageStatistics]>,
) -> Vec<Range<usize>> {
    let columns = filter.instructions().iter().map(|step| step.path().and_then(&pages_of));
    runs_where(columns, rows, |pages| possible(filter, filter.instructions().iter().zip(pages)).yes)
}

/// The ascending row ranges for which `may_match` holds. It is called for each range between page
/// boundaries, with the statistics of each column's page there.
pub fn runs_where<'a>(
    columns: impl Iterator<Item = Option<&'a [PageStatistics]>>,
    rows: usize,
    may_match: impl Fn(&mut dyn Iterator<Item = Option<PageStatistics>>) -> bool,
) -> Vec<Range<usize>> {
    // The pages of each column, with the row at which each ends.
    let columns: Vec<Vec<(usize, PageStatistics)>> = columns
        .map(|pages| {
            let mut end = 0;
            let with_end = |&page: &PageStatistics| {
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
        let page_in = |pages: &Vec<(usize, PageStatistics)>| {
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

fn possible<'a>(
    filter: &Filter,
    program: impl Iterator<Item = (&'a Instruction, Option<PageStatistics>)>,
) -> Possible {
    let mut stack: Vec<Possible> = Vec::new();
    for (instruction, page) in program {
        let possible = match (instruction, page) {
            (Instruction::Unknown, _) => UNKNOWN,
            (Instruction::IsNull { .. }, Some(PageStatistics(rows, nulls, _))) => {
                Possible { yes: nulls > 0, no: nulls < rows }
            }
            (Instruction::Test { .. }, Some(PageStatistics(rows, nulls, _))) if nulls == rows => {
                UNKNOWN
            }
            (Instruction::Test { test, values, .. }, Some(PageStatistics(_, _, Some(keys)))) => {
                possible_for_test(*test, filter.literals(values), keys)
            }
            (Instruction::Test { .. } | Instruction::IsNull { .. }, _) => ANY,
            (Instruction::Not, _) => stack.pop().map_or(ANY, |c| Possible { yes: c.no, no: c.yes }),
            (Instruction::And { count }, _) => {
                let all = stack.split_off(stack.len() - count);
                Possible { yes: all.iter().all(|c| c.yes), no: all.iter().any(|c| c.no) }
            }
            (Instruction::Or { count }, _) => {
                let all = stack.split_off(stack.len() - count);
                Possible { yes: all.iter().any(|c| c.yes), no: all.iter().all(|c| c.no) }
            }
        };
        stack.push(possible);
    }
    stack.pop().unwrap_or(ANY)
}

/// Compares sorted literals with a page's minimum and maximum.
fn possible_for_test(test: Test, literals: &Literals, (min, max): (SortKey, SortKey)) -> Possible {
    let key = |index: usize| match literals {
        Literals::Integers(values) | Literals::Floats(values) => values[index].into(),
        // No column with statistics holds either end of this range, so clamping keeps the order.
        Literals::Wide(values) => (values[index].to_i128())
            .unwrap_or(if values[index].is_negative() { i128::MIN } else { i128::MAX }),
        Literals::Bytes(values) => bytes_key(values.value(index)),
    };
    // The sort keys of bytes are prefixes, so equal keys say nothing about the order of their values.
    let is_exact = !matches!(literals, Literals::Bytes(_));
    let below = |a: SortKey, b: SortKey| a < b || (a == b && !is_exact);
    match test {
        Test::Lt => Possible { yes: below(min, key(0)), no: max >= key(0) },
        Test::Gt => Possible { yes: below(key(0), max), no: min <= key(0) },
        Test::In => {
            let next = literals.partition_point(|index| key(index) < min);
            let yes = next < literals.len() && key(next) <= max;
            Possible { yes, no: !(yes && is_exact && min == max) }
        }
    }
}
