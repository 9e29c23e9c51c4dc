//! Cuts sorted runs into rounds. All rows of a round precede those of the next, so rounds can be
//! sorted in parallel.

use std::{cmp::Ordering, collections::VecDeque};

use arrow_array::Array;
use lancewright_file::{
    Result,
    arrays::{Batch, memory_size},
};

use super::compare::comparator;
use crate::spool::Spooled;

/// The non-empty chunks of a sorted run.
pub type Run = VecDeque<Spooled>;

/// With two chunks of each run loaded, a round can take about a whole chunk of each.
const LOADED_CHUNKS: usize = 2;

pub struct Merge {
    cursors: Vec<Cursor>,
}

struct Cursor {
    loaded: VecDeque<Batch>,
    unloaded: Run,
}

impl Merge {
    pub fn new(runs: Vec<Run>) -> Self {
        let cursor_of = |unloaded| Cursor { loaded: VecDeque::new(), unloaded };
        Self { cursors: runs.into_iter().map(cursor_of).collect() }
    }

    /// The next rows, at least `bytes` of them if so many are left, as pieces that a stable sort puts
    /// in order. `None` at the end.
    pub fn next_pieces(&mut self, bytes: usize) -> Result<Option<Vec<Batch>>> {
        let (mut pieces, mut taken) = (Vec::new(), 0);
        while taken <= bytes {
            let round = self.next_round()?;
            if round.is_empty() {
                break;
            }
            taken += round.iter().map(|piece| memory_size(piece)).sum::<usize>();
            pieces.extend(round);
        }
        Ok((!pieces.is_empty()).then_some(pieces))
    }

    /// The loaded rows that precede every unloaded row.
    fn next_round(&mut self) -> Result<Vec<Batch>> {
        for Cursor { loaded, unloaded } in &mut self.cursors {
            while loaded.len() < LOADED_CHUNKS
                && let Some(chunk) = unloaded.pop_front()
            {
                loaded.push_back(chunk.load()?);
            }
        }
        let bound = self.bound()?;
        let mut pieces = Vec::new();
        for (run, Cursor { loaded, .. }) in self.cursors.iter_mut().enumerate() {
            while let Some(chunk) = loaded.pop_front() {
                let rows = match &bound {
                    Some((last, its_run)) => rows_before(&chunk, last, run <= *its_run)?,
                    None => chunk.len(),
                };
                pieces.extend((rows > 0).then(|| chunk.slice(0, rows)));
                if rows < chunk.len() {
                    loaded.push_front(chunk.slice(rows, chunk.len() - rows));
                    break;
                }
            }
        }
        Ok(pieces)
    }

    /// Among the runs that have more to load, the least last loaded row, and its run.
    fn bound(&self) -> Result<Option<(Batch, usize)>> {
        let mut least: Option<(Batch, usize)> = None;
        for (run, Cursor { loaded, unloaded }) in self.cursors.iter().enumerate() {
            let Some(chunk) = loaded.back().filter(|_| !unloaded.is_empty()) else { continue };
            let last = chunk.slice(chunk.len() - 1, 1);
            match &least {
                Some((other, _)) if comparator(last.column(0), other.column(0))?(0, 0).is_ge() => {}
                _ => least = Some((last, run)),
            }
        }
        Ok(least)
    }
}

/// The number of leading rows of `chunk` whose key is less than that of the one row of `bound`.
fn rows_before(chunk: &Batch, bound: &Batch, or_equal: bool) -> Result<usize> {
    let compare = comparator(chunk.column(0), bound.column(0))?;
    let (mut before, mut end) = (0, chunk.len());
    while before < end {
        let middle = before.midpoint(end);
        match compare(middle, 0) {
            Ordering::Less => before = middle + 1,
            Ordering::Equal if or_equal => before = middle + 1,
            _ => end = middle,
        }
    }
    Ok(before)
}
