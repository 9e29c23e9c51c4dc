//! Finds the groups of equal keys in sorted rows.

use std::ops::Range;

use arrow_array::Array;
use futures::{StreamExt, TryStreamExt};
use lancewright_file::{Result, arrays::Batch};

use super::{SortedRows, compare::comparator};
use crate::rows::joined;

/// The ranges of a sorted batch that have one key each.
pub fn groups_of(batch: &Batch) -> Result<Vec<Range<usize>>> {
    let compare = comparator(batch.column(0), batch.column(0))?;
    let mut start = 0;
    let ends = (1..=batch.len()).filter(|&end| end == batch.len() || compare(end - 1, end).is_ne());
    Ok(ends.map(|end| std::mem::replace(&mut start, end)..end).collect())
}

/// The same rows, in batches that end only between groups or after a multiple of `step` rows of one.
/// With `usize::MAX`, every group lies in one batch.
pub fn whole_groups(rows: SortedRows, step: usize) -> SortedRows {
    let start = (rows.fuse(), Vec::<Batch>::new());
    futures::stream::try_unfold(start, move |(mut rows, mut held)| async move {
        // `held` has rows of one group, from a multiple of `step` on.
        while let Some(batch) = rows.try_next().await? {
            let last = batch.len() - 1;
            let is_one_group =
                comparator(held.first().unwrap_or(&batch).column(0), batch.column(0))?(0, last)
                    .is_eq();
            held.push(batch);
            if is_one_group && held.iter().map(Array::len).sum::<usize>() < step {
                continue;
            }
            let all = joined(&held)?;
            let compare = comparator(all.column(0), all.column(0))?;
            let in_last_group = |row: &usize| compare(*row, all.len() - 1).is_eq();
            let kept = (0..all.len()).rev().take_while(in_last_group).count() % step;
            let given = all.len() - kept;
            held = (kept > 0).then(|| all.slice(given, kept)).into_iter().collect();
            return Ok(Some((all.slice(0, given), (rows, held))));
        }
        let rest = (!held.is_empty()).then(|| joined(&held)).transpose()?;
        Ok(rest.map(|rest| (rest, (rows, Vec::new()))))
    })
    .boxed()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{UInt8Array, cast::AsArray, types::UInt8Type};
    use lancewright_testing::{check, pick};

    use super::*;
    use crate::rows::batch_of;

    #[test]
    fn a_batch_ends_only_between_groups_or_at_a_step() {
        check(100, |rng| {
            let (step, distinct) = (pick(rng, &[1, 4, usize::MAX]), pick(rng, &[1, 3, 50]));
            let mut keys: Vec<_> = (0..rng.usize(..90)).map(|_| rng.u8(..distinct)).collect();
            keys.sort();
            let batch = |keys: &[u8]| batch_of(vec![Arc::new(UInt8Array::from(keys.to_vec()))]);
            let batches: Vec<_> = keys.chunks(rng.usize(1..20)).map(batch).collect();
            let cut = whole_groups(futures::stream::iter(batches).boxed(), step).try_collect();
            let cut: Vec<Batch> = futures::executor::block_on(cut).expect("no failure");
            let mut seen: Vec<u8> = Vec::new();
            for batch in cut {
                let values = batch.column(0).as_primitive::<UInt8Type>().values();
                assert_eq!(seen.iter().filter(|&&key| key == values[0]).count() % step, 0);
                seen.extend(values);
            }
            assert_eq!(seen, keys);
        });
    }
}
