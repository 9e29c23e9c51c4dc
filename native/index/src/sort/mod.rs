//! A stable external sort of batches by their first column, with nulls first.

mod compare;
mod groups;
mod merge;
mod order;

use std::collections::VecDeque;

use arrow_array::Array;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use lancewright_file::{
    Result,
    arrays::{Batch, rows_within},
};

use self::merge::{Merge, Run};
pub use self::{
    compare::comparator,
    groups::{groups_of, whole_groups},
    order::sorted,
};
use crate::{
    Limits, Rows,
    rows::joined,
    spool::{Spool, Spooled},
};

/// The most runs that one merge reads. With more, the runs are first merged into longer ones.
const FAN_IN: usize = 64;

/// Batches whose rows ascend by their first column, also from one batch to the next.
pub type SortedRows = BoxStream<'static, Result<Batch>>;

pub async fn sort_rows(rows: Rows, limits: Limits) -> Result<SortedRows> {
    Runs::collect(limits.in_parallel(rows, |batch| sorted(&batch)), limits).await?.merge().await
}

/// Sorted runs that wait to be merged.
pub struct Runs {
    runs: Vec<Run>,
    spool: Spool,
    limits: Limits,
}

impl Runs {
    pub fn new(limits: Limits) -> Self {
        Self { runs: Vec::new(), spool: Spool::new(limits.held_bytes), limits }
    }

    /// Takes each of `batches`, which must be sorted in itself, as a run.
    pub async fn collect(
        mut batches: BoxStream<'_, Result<Batch>>,
        limits: Limits,
    ) -> Result<Self> {
        let mut runs = Self::new(limits);
        while let Some(batch) = batches.try_next().await? {
            runs.push(&batch)?;
        }
        Ok(runs)
    }

    /// Adds a sorted batch as a run.
    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        let chunks = self.chunks_of(batch)?;
        self.runs.push(chunks);
        Ok(())
    }

    /// All rows in order. Equal ones come in the order of their runs.
    pub async fn merge(mut self) -> Result<SortedRows> {
        let limits = self.limits;
        while self.runs.len() > FAN_IN {
            // The runs that are in memory stay there until they have been merged.
            let mut longer = Self { spool: Spool::new(0), ..Self::new(limits) };
            let mut runs = self.runs.into_iter().peekable();
            while runs.peek().is_some() {
                let mut merged = merge(runs.by_ref().take(FAN_IN).collect(), limits);
                let mut run = Run::new();
                while let Some(batch) = merged.try_next().await? {
                    run.extend(longer.chunks_of(&batch)?);
                }
                longer.runs.push(run);
            }
            self = longer;
        }
        Ok(merge(self.runs, limits))
    }

    /// Cuts a batch into chunks so small that two of each run in a merge make the input of one task.
    fn chunks_of(&mut self, batch: &Batch) -> Result<VecDeque<Spooled>> {
        let (mut chunks, mut rest) = (VecDeque::new(), batch.clone());
        while !rest.is_empty() {
            let rows = rows_within(&rest, self.limits.task_bytes / FAN_IN / 2).max(1);
            chunks.push_back(self.spool.push(rest.slice(0, rows))?);
            rest = rest.slice(rows, rest.len() - rows);
        }
        Ok(chunks)
    }
}

fn merge(runs: Vec<Run>, limits: Limits) -> SortedRows {
    let mut merge = Merge::new(runs);
    let rounds = std::iter::from_fn(move || merge.next_pieces(limits.task_bytes / 2).transpose());
    limits.in_parallel(futures::stream::iter(rounds).boxed(), |pieces| sorted(&joined(&pieces)?))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int32Array, UInt64Array, cast::AsArray, types::UInt64Type};
    use lancewright_testing::{check, pick};

    use super::*;
    use crate::rows::batch_of;

    #[test]
    fn any_runs_merge_into_a_stable_order_in_memory_or_spilled() {
        check(30, |rng| {
            let limits = Limits {
                task_bytes: pick(rng, &[1, 8 << 10, 1 << 20]),
                tasks: 2,
                held_bytes: pick(rng, &[0, 2000, usize::MAX]),
            };
            let (distinct, ascends) = (pick(rng, &[1, 5, 1000]), rng.bool());
            let (mut runs, mut keys) = (Runs::new(limits), Vec::new());
            for run in 0..pick(rng, &[0, 1, 3, FAN_IN as i32 + 9]) {
                let (first, base) = (keys.len(), if ascends { run * distinct } else { -2 });
                let count = rng.usize(..40);
                keys.extend(
                    (0..count).map(|_| {
                        (rng.u8(..9) > 0).then(|| base + rng.i32(..=0).rem_euclid(distinct))
                    }),
                );
                let rows = batch_of(vec![
                    Arc::new(Int32Array::from(keys[first..].to_vec())),
                    Arc::new(UInt64Array::from_iter_values(first as u64..keys.len() as u64)),
                ]);
                runs.push(&sorted(&rows.expect("a batch")).expect("a run")).expect("room");
            }
            let merging = async { runs.merge().await?.try_collect::<Vec<_>>().await };
            let merged = futures::executor::block_on(merging).expect("the merge succeeds");
            let rows = merged.iter().map(|batch| batch.column(1).as_primitive::<UInt64Type>());
            let mut expected: Vec<_> = (0..keys.len() as u64).collect();
            expected.sort_by_key(|&row| keys[row as usize]);
            assert_eq!(rows.flat_map(|rows| rows.values().to_vec()).collect::<Vec<_>>(), expected);
        });
    }
}
