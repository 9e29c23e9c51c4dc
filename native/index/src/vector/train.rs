//! Trains the centroids of a vector index: samples the column in one pass, and runs k-means on that.

use std::sync::Arc;

use arrow_array::{Array, BooleanArray, cast::AsArray, types::Float32Type};
use arrow_buffer::ScalarBuffer;
use arrow_select::filter::filter;
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt};
use lancewright_file::{Result, arrays::Batch};

use super::{
    Model, Training,
    input::{floats_of, indexable},
    nearest::{Nearest, median_of},
    simd::{dot, vectorized},
};
use crate::{
    Limits, Rows,
    rows::{batch_of, lists_of, rows_of},
    spool::{Spool, Spooled},
};

const SAMPLES_PER_PARTITION: f64 = 128.0;
const MIN_SAMPLES: f64 = 8192.0;

/// However many partitions are asked for, each gets this many vectors on average.
const MIN_PARTITION_ROWS: u64 = 16;

const MAX_ROUNDS: usize = 16;

/// Training ends once fewer than one in this many vectors change their partition in a round.
const SETTLED: usize = 50;

/// A vector that is longer than this many times the median counts for less in its centroid.
const OUTLIER_LENGTH: f32 = 8.0;

impl Training {
    fn partitions_for(&self, vectors: u64) -> f64 {
        let (min, max) = (self.min_partitions as f64, self.max_partitions as f64);
        (vectors as f64 / self.partition_rows as f64).clamp(min, max)
    }

    /// The share of so many vectors that is trained on. It never rises with their number.
    fn sample_rate(&self, vectors: u64) -> f32 {
        let samples = (self.partitions_for(vectors) * SAMPLES_PER_PARTITION).max(MIN_SAMPLES);
        (samples / vectors as f64) as f32
    }
}

/// Returns the model, and the number of vectors in `rows` that an index would hold.
pub async fn train(rows: Rows, training: Training, limits: Limits) -> Result<(Model, u64)> {
    let mut rng = Rng::with_seed(training.seed);
    let (sample, vectors) = sample(rows, &training, &mut rng, limits).await?;
    let count = (training.partitions_for(vectors) as u64).min(vectors / MIN_PARTITION_ROWS).max(1);
    let centroids = k_means(sample, count as usize, &training, &mut rng, limits).await?;
    Ok((Model::trained(&training, centroids, &mut rng)?, vectors))
}

/// Vectors that are trained on, as batches of one column.
struct Sample {
    batches: Vec<Spooled>,
    rows: usize,
}

/// Samples evenly without knowing how many vectors there are. Each draws a random ticket, and stays
/// while that is below the rate for the vectors so far. Also returns the number of all vectors.
async fn sample(
    rows: Rows,
    training: &Training,
    rng: &mut Rng,
    limits: Limits,
) -> Result<(Sample, u64)> {
    let (metric, dimensions) = (training.metric, training.dimensions);
    let below = |batch: &Batch, rate: f32| {
        let tickets = batch.column(1).as_primitive::<Float32Type>();
        let kept = filter(batch, &BooleanArray::from_unary(tickets, |ticket| ticket < rate))?;
        Result::<_>::Ok(kept.as_struct().clone())
    };
    let mut batches = limits.in_parallel(rows, move |rows| Ok(indexable(&rows, metric)?.1));
    let (mut spool, mut candidates, mut count) = (Spool::new(limits.held_bytes), Vec::new(), 0);
    while let Some(values) = batches.try_next().await? {
        let vectors = lists_of(floats_of(values), dimensions)?;
        count += vectors.len() as u64;
        let tickets = floats_of((0..vectors.len()).map(|_| rng.f32()).collect::<Vec<_>>());
        let kept = below(&batch_of(vec![vectors, tickets])?, training.sample_rate(count))?;
        candidates.push(spool.push(kept)?);
    }

    let rate = training.sample_rate(count);
    let kept = candidates.into_iter().map(move |batch| below(&batch.load()?, rate));
    let mut kept = rows_of(futures::stream::iter(kept).boxed(), limits);
    let (mut spool, mut sample) =
        (Spool::new(limits.held_bytes), Sample { batches: Vec::new(), rows: 0 });
    while let Some(batch) = kept.try_next().await? {
        sample.rows += batch.len();
        sample.batches.push(spool.push(batch)?);
    }
    Ok((sample, count))
}

fn values_of(batch: Spooled) -> Result<ScalarBuffer<f32>> {
    let batch = batch.load()?;
    Ok(batch.column(0).as_fixed_size_list().values().as_primitive::<Float32Type>().values().clone())
}

/// The weight of each vector in its centroid, and the squared length beyond which that is below 1.
///
/// Codes describe a vector's distance from its centroid. So one very long vector that drew the
/// centroid away would leave all others of its partition with the same code.
fn weights_of(sample: &Sample, dimensions: usize) -> Result<(Vec<f32>, f32)> {
    let mut squares = Vec::with_capacity(sample.rows);
    for batch in &sample.batches {
        let values = values_of(batch.clone())?;
        vectorized(
            #[inline(always)]
            || values.chunks_exact(dimensions).for_each(|one| squares.push(dot(one, one))),
        );
    }
    let mut positive: Vec<_> = squares.iter().copied().filter(|&square| square > 0.0).collect();
    let limit = median_of(&mut positive) * OUTLIER_LENGTH.powi(2);
    let weight = |square: f32| if square > limit { (limit / square).max(1e-30) } else { 1.0 };
    Ok((squares.into_iter().map(weight).collect(), limit))
}

/// Lloyd's algorithm. Returns `count` centroids, one after another.
async fn k_means(
    sample: Sample,
    count: usize,
    &Training { metric, dimensions, .. }: &Training,
    rng: &mut Rng,
    limits: Limits,
) -> Result<Vec<f32>> {
    let mut centroids = random_vectors(&sample, count, dimensions, rng)?;
    let mut assigned = vec![u32::MAX; sample.rows];
    let (weights, outlier_square) = weights_of(&sample, dimensions)?;
    for round in 1..=MAX_ROUNDS {
        let nearest = Arc::new(Nearest::new(&centroids, dimensions, metric));
        let batches = futures::stream::iter(sample.batches.clone()).map(Ok).boxed();
        let mut batches = limits.in_parallel(batches, move |batch| {
            values_of(batch).map(|values| (nearest.of(&values), values))
        });
        // The sums are of distances from the old centroids, which keeps their precision.
        let (mut sums, mut sizes) = (vec![0.0; centroids.len()], vec![0usize; count]);
        let mut totals = vec![0.0; count];
        let (mut moved, mut earlier) = (0, assigned.iter_mut().zip(&weights));
        while let Some((partitions, values)) = batches.try_next().await? {
            let vectors = partitions.into_iter().zip(values.chunks_exact(dimensions));
            for ((partition, vector), (earlier, weight)) in vectors.zip(&mut earlier) {
                moved += usize::from(std::mem::replace(earlier, partition) != partition);
                sizes[partition as usize] += 1;
                totals[partition as usize] += weight;
                let own = partition as usize * dimensions..(partition as usize + 1) * dimensions;
                let terms = sums[own.clone()].iter_mut().zip(vector).zip(&centroids[own]);
                terms.for_each(|((sum, value), old)| *sum += (value - old) * weight);
            }
        }
        // A centroid that has come from far away is not precise yet.
        let mut has_jumped = false;
        for (at, (value, sum)) in centroids.iter_mut().zip(sums).enumerate() {
            let step = sum / f32::max(totals[at / dimensions], f32::MIN_POSITIVE);
            has_jumped |= step * step > outlier_square;
            *value += step;
        }
        let has_split = round < MAX_ROUNDS && split_into_empty(&mut centroids, sizes, rng);
        if !has_split && !has_jumped && moved * SETTLED <= sample.rows {
            break;
        }
    }
    Ok(centroids)
}

/// `count` vectors of the sample, at random. Zeros make up for any that it lacks.
fn random_vectors(
    sample: &Sample,
    count: usize,
    dimensions: usize,
    rng: &mut Rng,
) -> Result<Vec<f32>> {
    let (mut chosen, mut left) = (Vec::with_capacity(count * dimensions), sample.rows);
    for batch in &sample.batches {
        for vector in values_of(batch.clone())?.chunks_exact(dimensions) {
            if rng.usize(..left) < count - chosen.len() / dimensions {
                chosen.extend_from_slice(vector);
            }
            left -= 1;
        }
    }
    chosen.resize(count * dimensions, 0.0);
    Ok(chosen)
}

/// Moves each centroid that has no vectors next to that of the largest partition, so that the two
/// divide it. Returns whether there was any.
fn split_into_empty(centroids: &mut [f32], mut sizes: Vec<usize>, rng: &mut Rng) -> bool {
    const NUDGE: f32 = 1.0 / 1024.0;
    let dimensions = centroids.len() / sizes.len();
    let empty: Vec<_> = (0..sizes.len()).filter(|&at| sizes[at] == 0).collect();
    for &empty in &empty {
        let largest = (0..sizes.len()).max_by_key(|&at| sizes[at]).expect("there is a partition");
        sizes[largest] /= 2;
        sizes[empty] = sizes[largest];
        for at in 0..dimensions {
            let value = centroids[largest * dimensions + at];
            let step = value * if rng.bool() { NUDGE } else { -NUDGE };
            centroids[largest * dimensions + at] = value - step;
            centroids[empty * dimensions + at] = value + step;
        }
    }
    !empty.is_empty()
}
