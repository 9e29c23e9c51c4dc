//! Finds the nearest centroid for many vectors at once, by a matrix product.

use super::{
    Metric,
    simd::{dot, max_of, vectorized},
};

/// The vectors in one product, which keeps its result in the CPU's cache.
const BLOCK_ROWS: usize = 256;

/// A set of centroids, arranged so that the nearest to `x` has the highest `x · row − bias`.
pub struct Nearest {
    dimensions: usize,
    rows: Vec<f32>,
    biases: Vec<f32>,
}

impl Nearest {
    pub fn new(centroids: &[f32], dimensions: usize, metric: Metric) -> Self {
        let (mut rows, count) = (centroids.to_vec(), centroids.len() / dimensions);
        if metric == Metric::Dot {
            return Self { dimensions, rows, biases: vec![0.0; count] };
        }
        // Measured from their median, centroids far from the origin keep their precision, also
        // beside an outlier.
        let column =
            |at| centroids.iter().copied().skip(at).step_by(dimensions).collect::<Vec<_>>();
        let middle: Vec<_> = (0..dimensions).map(|at| median_of(&mut column(at))).collect();
        let center = |row: &mut [f32]| {
            row.iter_mut().zip(&middle).for_each(|(value, middle)| *value -= middle);
            dot(row, row) / 2.0 + dot(row, &middle)
        };
        let biases = rows.chunks_exact_mut(dimensions).map(center).collect();
        Self { dimensions, rows, biases }
    }

    /// The number of the nearest centroid for each of some vectors that lie one after another.
    pub fn of(&self, vectors: &[f32]) -> Vec<u32> {
        self.of_pieces(vectors, self.dimensions, 0)
    }

    /// The same for the piece from `start` on of each vector, where the vectors have `stride` values.
    pub fn of_pieces(&self, vectors: &[f32], stride: usize, start: usize) -> Vec<u32> {
        let (dimensions, count) = (self.dimensions, self.biases.len());
        assert!(vectors.len().is_multiple_of(stride) && start + dimensions <= stride);
        let mut nearest = Vec::with_capacity(vectors.len() / stride);
        let mut products = vec![0.0; BLOCK_ROWS.min(vectors.len() / stride) * count];
        for block in vectors.chunks(BLOCK_ROWS * stride) {
            let rows = block.len() / stride;
            let products = &mut products[..rows * count];
            // SAFETY: by the assertion above, each of the `rows` rows of `block` has `dimensions`
            // values from `start` on. `self.rows` has `count` rows of `dimensions` values, which the
            // strides read as columns, and `products` has `rows` rows of `count`.
            unsafe {
                matrixmultiply::sgemm(
                    rows,
                    dimensions,
                    count,
                    1.0,
                    block[start..].as_ptr(),
                    stride as isize,
                    1,
                    self.rows.as_ptr(),
                    1,
                    dimensions as isize,
                    0.0,
                    products.as_mut_ptr(),
                    count as isize,
                    1,
                );
            }
            vectorized(
                #[inline(always)]
                || {
                    for row in products.chunks_exact(count) {
                        let best = max_of(row, &self.biases, |product, bias| product - bias);
                        let mut scores = row.iter().zip(&self.biases);
                        let found = scores.position(|(product, bias)| product - bias == best);
                        nearest.push(found.unwrap_or(0) as u32);
                    }
                },
            );
        }
        nearest
    }
}

/// Reorders `values`, and gives 0 if there are none.
pub fn median_of(values: &mut [f32]) -> f32 {
    match values.len() {
        0 => 0.0,
        count => *values.select_nth_unstable_by((count - 1) / 2, f32::total_cmp).1,
    }
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn it_finds_what_measuring_each_pair_finds_also_far_from_the_origin() {
        check(30, |rng| {
            let (dimensions, start, count) = (rng.usize(1..40), rng.usize(..3), rng.usize(1..30));
            let (stride, rows) = (start + dimensions + rng.usize(..3), pick(rng, &[0, 1, 300]));
            let (metric, offset) =
                pick(rng, &[(Metric::L2, 0.), (Metric::L2, 1e3), (Metric::Dot, 0.)]);
            let mut random =
                |count| (0..count).map(|_| offset + rng.f32() - 0.5).collect::<Vec<_>>();
            let (centroids, vectors) = (random(count * dimensions), random(rows * stride));
            let found =
                Nearest::new(&centroids, dimensions, metric).of_pieces(&vectors, stride, start);
            assert_eq!(found.len(), rows);
            for (vector, found) in vectors.chunks(stride).zip(found) {
                let term = |(a, b): (&f32, &f32)| {
                    if metric == Metric::Dot { -a * b } else { (a - b).powi(2) }
                };
                let distance =
                    |centroid: &[f32]| vector[start..].iter().zip(centroid).map(term).sum();
                let distances: Vec<f32> = centroids.chunks(dimensions).map(distance).collect();
                assert!(distances.iter().all(|other| distances[found as usize] <= other + 0.01));
            }
        });
    }
}
