//! Reads rows by their offsets, in any order.

use std::sync::Arc;

use arrow_array::{Array, StructArray, cast::AsArray};
use arrow_select::interleave::interleave;
use futures::{
    StreamExt, TryStreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};

use super::{Fragment, Query, fragment::OpenFragment, metadata::Access};
use crate::{
    Result, RowSet,
    arrays::{Batch, memory_size},
    runtime,
};

/// The number of fragments that are read at once.
const PARALLEL_FRAGMENTS: usize = 16;

/// The target size of a batch of the result.
const BATCH_BYTES: usize = 8 << 20;

/// A row: the index of its fragment among those of the call, and its offset among the live rows there.
pub type Pick = (u32, u32);

/// Gives those of the picked rows that pass the query's filter, in the order of `picks`, in non-empty
/// batches. Each fragment comes with its deleted rows. All rows are held in memory at once.
pub fn take(
    query: Arc<Query>,
    fragments: Vec<(Fragment, Arc<RowSet>)>,
    picks: Vec<Pick>,
) -> BoxStream<'static, Result<Batch>> {
    let gathering = async move {
        let mut order: Vec<_> = picks.iter().copied().zip(0u32..).collect();
        order.sort_unstable();
        let (mut live, mut ranks) = (vec![Vec::new(); fragments.len()], vec![0; picks.len()]);
        for (rank, repeats) in order.chunk_by(|a, b| a.0 == b.0).enumerate() {
            let (fragment, offset) = repeats[0].0;
            live[fragment as usize].push(offset);
            repeats.iter().for_each(|&(_, index)| ranks[index as usize] = rank);
        }

        let is_alone = fragments.len() == 1;
        let reads = fragments.into_iter().zip(live).map(|((fragment, deleted), live)| {
            let reading = read(query.clone(), fragment, deleted, live);
            async move { if is_alone { reading.await } else { runtime::spawn(reading).await } }
        });
        let pieces = stream::iter(reads.collect::<Vec<_>>()).buffered(PARALLEL_FRAGMENTS);
        let pieces: Vec<Batch> = pieces.try_concat().await?;
        Result::<_>::Ok(stream::iter(in_order(query, pieces, ranks)))
    };
    stream::once(gathering).try_flatten().boxed()
}

/// Decodes the rows of a fragment at these ascending offsets among its live rows.
async fn read(
    query: Arc<Query>,
    fragment: Fragment,
    deleted: Arc<RowSet>,
    live: Vec<u32>,
) -> Result<Vec<Batch>> {
    let open = Arc::new(OpenFragment::open(query, fragment, Access::Random).await?);
    let offsets = deleted.physical_offsets(live, open.rows);
    let groups = open.groups_of(&offsets);
    // A task of its own would only make a few rows wait for another thread.
    if groups.len() == 1 {
        return Ok(vec![open.take(&offsets).await?]);
    }
    try_join_all(groups.into_iter().map(|group| {
        let (open, offsets) = (open.clone(), offsets[group].to_vec());
        runtime::spawn(async move { open.take(&offsets).await })
    }))
    .await
}

/// Gives the rows of `pieces` in the order of `ranks`, which count through all pieces.
fn in_order(
    query: Arc<Query>,
    pieces: Vec<Batch>,
    ranks: Vec<usize>,
) -> impl Iterator<Item = Result<Batch>> {
    let (mut rows, mut sizes) = (Vec::new(), Vec::new());
    for (number, piece) in pieces.iter().enumerate() {
        rows.extend((0..piece.len()).map(|row| (number, row)));
        sizes.push(memory_size(piece) / piece.len());
    }
    let mut picks = ranks.into_iter().map(move |rank| rows[rank]);
    let batches = std::iter::from_fn(move || {
        let (mut some, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(pick) = picks.next()
        {
            bytes += sizes[pick.0];
            some.push(pick);
        }
        (!some.is_empty()).then(|| query.select(&interleaved(&pieces, &some)?))
    });
    batches.filter(|batch| !batch.as_ref().is_ok_and(Batch::is_empty))
}

fn interleaved(pieces: &[Batch], picks: &[(usize, usize)]) -> Result<Batch> {
    if pieces[0].num_columns() == 0 {
        return Ok(StructArray::new_empty_fields(picks.len(), None));
    }
    let pieces: Vec<_> = pieces.iter().map(|piece| piece as &dyn Array).collect();
    Ok(interleave(&pieces, picks)?.as_struct().clone())
}
