//! Applies the source rows of each key, one after another, to the rows that are stored under it.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array, UInt64Array};
use arrow_buffer::bit_util::{get_bit, set_bit};
use arrow_select::take::take;
use foldhash::{HashMap, HashMapExt};

use super::{
    OnMatch, Outcome, Refusal, Rules,
    records::{Records, bit_sets, numbered},
};
use crate::{
    Result,
    arrays::{Batch, struct_of},
};

const NONE: u32 = u32::MAX;

/// The rows that a patch makes of one partition.
pub struct Patched {
    /// Whole rows of the rules' columns, for keys that have no stored row left.
    pub inserts: Batch,
    /// For stored rows: the address, a bit for each column that gets a value, and those values.
    pub patches: Batch,
}

/// Decides about every key of one partition, and notes the decisions in `outcome`.
pub fn resolve(
    source: &Records,
    stored: Option<&Records>,
    rules: &Rules,
    outcome: &mut Outcome,
) -> Result<Patched> {
    let mut numbers = HashMap::with_capacity(source.keys.len());
    let source_keys: Vec<_> = (0..source.keys.len())
        .map(|row| {
            let next = numbers.len() as u32;
            *numbers.entry(source.keys.value(row)).or_insert(next)
        })
        .collect();
    let stored_keys = stored.iter().flat_map(|stored| stored.keys.iter().flatten());
    let stored_keys: Vec<_> =
        stored_keys.map(|key| numbers.get(key).copied().unwrap_or(NONE)).collect();
    let [source_rows, stored_rows] =
        [source_keys, stored_keys].map(|keys| Chains::new(&keys, numbers.len()));

    let columns = source.values.len();
    let mut resolver = Resolver {
        source,
        stored: stored.unwrap_or(source),
        rules,
        outcome,
        picks: vec![NONE; columns],
        inserts: Picks::default(),
        patches: Picks::default(),
        targets: Vec::new(),
    };
    let (mut rows, mut matches) = (Vec::new(), Vec::new());
    for key in 0..numbers.len() {
        source_rows.collect(key, &mut rows);
        stored_rows.collect(key, &mut matches);
        // The sort is stable, so rows of equal order stay in the order of the source.
        rows.sort_by_key(|&row| source.orders.value(row));
        resolver.apply(&rows, &matches);
    }

    let Resolver { inserts, patches, targets, .. } = resolver;
    let names = rules.columns.iter().cloned();
    let own: [ArrayRef; 2] = [
        Arc::new(UInt64Array::from(targets)),
        Arc::new(bit_sets(patches.bits(columns), patches.rows)),
    ];
    Ok(Patched {
        inserts: struct_of(names.zip(inserts.take(source.values)?).collect(), None, inserts.rows)?,
        patches: numbered(own.into_iter().chain(patches.take(source.values)?), patches.rows)?,
    })
}

/// The rows of each key, as linked lists.
struct Chains {
    firsts: Vec<u32>,
    nexts: Vec<u32>,
}

impl Chains {
    /// `keys` has the number of each row's key, or `NONE`.
    fn new(keys: &[u32], count: usize) -> Self {
        let (mut firsts, mut nexts) = (vec![NONE; count], vec![NONE; keys.len()]);
        for (row, &key) in keys.iter().enumerate().rev().filter(|&(_, &key)| key != NONE) {
            nexts[row] = std::mem::replace(&mut firsts[key as usize], row as u32);
        }
        Self { firsts, nexts }
    }

    fn collect(&self, key: usize, rows: &mut Vec<usize>) {
        rows.clear();
        let mut row = self.firsts[key];
        while row != NONE {
            rows.push(row as usize);
            row = self.nexts[row as usize];
        }
    }
}

/// For each of some new rows and each column, the source row that gives its value, or `NONE`.
#[derive(Default)]
struct Picks {
    rows: usize,
    picks: Vec<u32>,
}

impl Picks {
    fn push(&mut self, picks: &[u32]) {
        self.rows += 1;
        self.picks.extend_from_slice(picks);
    }

    fn take(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let column = |(index, values): (usize, &ArrayRef)| {
            let picks = self.picks.iter().skip(index).step_by(columns.len());
            let picks: UInt32Array = picks.map(|&row| (row != NONE).then_some(row)).collect();
            Ok(take(values, &picks, None)?)
        };
        columns.iter().enumerate().map(column).collect()
    }

    fn bits(&self, columns: usize) -> Vec<u8> {
        let width = columns.div_ceil(8);
        let mut bits = vec![0; self.rows * width];
        for (at, _) in self.picks.iter().enumerate().filter(|&(_, &row)| row != NONE) {
            set_bit(&mut bits, at / columns * width * 8 + at % columns);
        }
        bits
    }
}

struct Resolver<'a> {
    source: &'a Records<'a>,
    stored: &'a Records<'a>,
    rules: &'a Rules,
    outcome: &'a mut Outcome,
    /// The picks of the current key.
    picks: Vec<u32>,
    inserts: Picks,
    patches: Picks,
    /// The address of the stored row for each of `patches`.
    targets: Vec<u64>,
}

/// What a key has at some point between its source rows.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Nothing,
    /// Its stored rows, perhaps patched.
    Stored,
    /// A row that began as this source row.
    Source(usize),
}

impl Resolver<'_> {
    fn apply(&mut self, rows: &[usize], matches: &[usize]) {
        let (source, stored, on_match) = (self.source, self.stored, self.rules.on_match);
        let mut held = if matches.is_empty() { Held::Nothing } else { Held::Stored };
        let mut order = matches.iter().map(|&row| stored.orders.value(row)).max();
        let (mut applied, mut has_deleted) = (0, false);
        self.picks.fill(NONE);
        for &row in rows {
            let own_order = Some(source.orders.value(row));
            if self.rules.order_by.is_some() && own_order <= order {
                continue;
            }
            order = own_order;
            if source.deletes.value(row) {
                has_deleted |= held == Held::Stored;
                (held, applied) = (Held::Nothing, 0);
                self.picks.fill(NONE);
            } else if on_match == OnMatch::Patch {
                self.patch(row, held == Held::Nothing);
                held = if held == Held::Nothing { Held::Source(row) } else { held };
                applied += 1;
            } else if on_match != OnMatch::Keep || held == Held::Nothing {
                self.check_erases_nothing(row, held, matches);
                (held, applied) = (Held::Source(row), 1);
            }
        }
        let is_removed = held == Held::Nothing && !matches.is_empty();
        let is_patched = held == Held::Stored && applied > 0;
        self.outcome.rows_skipped += rows.len() - applied - usize::from(has_deleted || is_removed);
        self.outcome.rows_inserted += usize::from(matches.is_empty() && held != Held::Nothing);
        self.outcome.rows_updated += usize::from(!matches.is_empty() && applied > 0);

        for address in matches.iter().map(|&row| stored.addresses[row]) {
            if is_patched {
                self.outcome.patched.insert(address);
                self.patches.push(&self.picks);
                self.targets.push(address);
            } else if held != Held::Stored {
                self.outcome.deleted.insert(address);
            }
        }
        match (on_match, held) {
            (OnMatch::Patch, Held::Source(_)) => self.inserts.push(&self.picks),
            (OnMatch::Patch, _) => {}
            _ => {
                let dropped = rows.iter().filter(|&&row| held != Held::Source(row));
                dropped.for_each(|&row| self.outcome.dropped.insert(source.addresses[row]));
                if let (Held::Source(row), Some(&old), true) =
                    (held, matches.first(), self.rules.tracks_origins)
                {
                    self.outcome.origins.push([source.addresses[row], stored.addresses[old]]);
                }
            }
        }
    }

    /// Picks the values that a source row gives. If it `is_first` of its key, the others are null.
    fn patch(&mut self, row: usize, is_first: bool) {
        let (given, valued) = (self.source.given.value(row), self.source.valued.value(row));
        for column in 0..self.picks.len() {
            let is_given = get_bit(given, column);
            if is_given {
                self.picks[column] = row as u32;
            }
            if self.rules.required[column] && (is_given || is_first) && !get_bit(valued, column) {
                self.refuse(row, column);
            }
        }
    }

    /// Refuses a row that replaces another, if it lacks a column in which the other has a value.
    fn check_erases_nothing(&mut self, row: usize, held: Held, matches: &[usize]) {
        let (source, stored) = (self.source, self.stored);
        let has_value = |column| match held {
            Held::Nothing => false,
            Held::Stored => matches.iter().any(|&old| get_bit(stored.valued.value(old), column)),
            Held::Source(earlier) => get_bit(source.valued.value(earlier), column),
        };
        let is_erased =
            |&column: &usize| !get_bit(source.given.value(row), column) && has_value(column);
        if let Some(column) = (0..self.rules.columns.len()).find(is_erased) {
            self.refuse(row, column);
        }
    }

    /// Keeps the refusal that comes first in the source, so that partitioning does not change it.
    fn refuse(&mut self, row: usize, column: usize) {
        let refusal = Refusal { address: self.source.addresses[row], column };
        self.outcome.refusal =
            Some(self.outcome.refusal.map_or(refusal, |first| first.min(refusal)));
    }
}
