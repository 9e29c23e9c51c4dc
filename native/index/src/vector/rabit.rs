//! RaBitQ: rotates a vector's difference from its centroid at random, and keeps the signs of the result,
//! with the factors by which a search estimates distances. With 5 bits it also keeps four bits of each
//! magnitude, the *extra codes*.

use std::{array::from_fn, sync::Arc};

use arrow_array::{ArrayRef, UInt8Array};
use lancewright_file::Result;

use super::{
    Metric,
    input::floats_of,
    simd::{LANES, Lanes, dot, max_of, sum_of, vectorized},
};
use crate::rows::lists_of;

const ROUNDS: usize = 4;

/// The rows that Lance rearranges together for its SIMD search.
pub const PACKED_ROWS: usize = 32;

/// The extra codes of a vector are padded to a multiple of this many.
const EXTRA_BLOCK: usize = 64;
const MAX_EXTRA: f32 = 15.0;

/// The standard deviations of an estimate's error that Lance's bound covers.
const ERROR_DEVIATIONS: f32 = 1.9;

const SIGN_BIT: u32 = 1 << 31;

pub struct Rabit {
    dimensions: usize,
    has_extra_codes: bool,
    /// For each round of the rotation, what to multiply each value by: its random sign, and the scale
    /// that keeps the vector's length.
    multipliers: Vec<f32>,
    rotated_centroids: Vec<f32>,
}

impl Rabit {
    /// The number of random bytes that define a rotation.
    pub fn sign_bytes(dimensions: usize) -> usize {
        ROUNDS * dimensions / 8
    }

    /// Returns `None` unless there are 1 or 5 bits, a multiple of 8 dimensions, and signs for those.
    pub fn new(bits: u8, signs: &[u8], centroids: &[f32], dimensions: usize) -> Option<Self> {
        let fits = dimensions.is_multiple_of(LANES) && signs.len() == Self::sign_bytes(dimensions);
        if !fits || !matches!(bits, 1 | 5) {
            return None;
        }
        let multiplier = |bit: usize| {
            let (round, at) = (bit / dimensions, bit % dimensions);
            let part = transformed_part(round, dimensions);
            let scale = if part.contains(&at) { (part.len() as f32).sqrt().recip() } else { 1.0 };
            // Each mixing of the halves makes the vector √2 times as long.
            let mixing = if round == 0 && part.len() < dimensions { 0.25 } else { 1.0 };
            scale * mixing * if signs[bit / 8] >> (bit % 8) & 1 == 1 { -1.0 } else { 1.0 }
        };
        let multipliers: Vec<_> = (0..ROUNDS * dimensions).map(multiplier).collect();
        let mut rotated_centroids = centroids.to_vec();
        rotated_centroids.chunks_exact_mut(dimensions).for_each(|it| rotate(it, &multipliers));
        Some(Self { dimensions, has_extra_codes: bits > 1, multipliers, rotated_centroids })
    }

    pub fn column_names(&self) -> &'static [&'static str] {
        const ALL: [&str; 7] = [
            "_rabit_codes",
            "__add_factors",
            "__scale_factors",
            "__error_factors",
            "__blocked_ex_codes",
            "__add_factors_ex",
            "__scale_factors_ex",
        ];
        &ALL[..if self.has_extra_codes { 7 } else { 4 }]
    }

    /// The columns that [`Self::column_names`] names, for vectors that lie one after another.
    pub fn encode(
        &self,
        vectors: &[f32],
        partitions: &[u32],
        centroids: &[f32],
        metric: Metric,
    ) -> Result<Vec<ArrayRef>> {
        let (dimensions, rows) = (self.dimensions, partitions.len());
        let padded = dimensions.next_multiple_of(EXTRA_BLOCK);
        let mut signs = vec![0u8; rows * dimensions / 8];
        let mut extras = vec![0u8; if self.has_extra_codes { rows * padded / 2 } else { 0 }];
        let [mut adds, mut scales, mut errors, mut extra_adds, mut extra_scales] =
            from_fn(|_| Vec::with_capacity(rows));
        let (mut residual, mut levels) = (vec![0.0; dimensions], vec![0.0; dimensions]);
        let mut codes = vec![0u8; padded];
        let weight = if metric == Metric::Dot { 1.0 } else { 2.0 };
        vectorized(
            #[inline(always)]
            || {
                for (row, vector) in vectors.chunks_exact(dimensions).enumerate() {
                    let start = partitions[row] as usize * dimensions;
                    let terms = residual.iter_mut().zip(vector).zip(&centroids[start..]);
                    terms.for_each(|((residual, value), centroid)| *residual = value - centroid);
                    rotate(&mut residual, &self.multipliers);
                    let centroid = &self.rotated_centroids[start..][..dimensions];
                    let square = dot(&residual, &residual);
                    let base =
                        if metric == Metric::Dot { 1.0 - dot(&residual, centroid) } else { square };
                    // The factors for a code vector that has these products with the residual and the centroid.
                    let factors = |with_residual: f32, with_centroid: f32| {
                        let ratio = if with_residual == 0.0 { 0.0 } else { square / with_residual };
                        (base + weight * ratio * with_centroid, -weight * ratio, ratio)
                    };

                    write_signs(&residual, &mut signs[row * dimensions / 8..]);
                    let with_residual = sum_of(&residual, &residual, |it, _| it.abs()) / 2.0;
                    let with_centroid = sum_of(centroid, &residual, times_sign) / 2.0;
                    let (add, scale, ratio) = factors(with_residual, with_centroid);
                    let spread = ratio * ratio * dimensions as f32 / 4.0 - square;
                    let deviation = (spread.max(0.0) / (dimensions - 1) as f32).sqrt();
                    adds.push(add);
                    scales.push(scale);
                    errors.push(weight * ERROR_DEVIATIONS * deviation);

                    if self.has_extra_codes {
                        quantize(&residual, &mut levels, &mut codes);
                        write_extra_codes(&codes, &mut extras[row * padded / 2..]);
                        let (add, scale, _) =
                            factors(dot(&residual, &levels), dot(centroid, &levels));
                        extra_adds.push(add);
                        extra_scales.push(scale);
                    }
                }
            },
        );
        let bytes = |bytes: Vec<u8>, size| lists_of(Arc::new(UInt8Array::from(bytes)), size);
        let mut columns = vec![bytes(signs, dimensions / 8)?];
        columns.extend([adds, scales, errors].map(floats_of));
        if self.has_extra_codes {
            columns.push(bytes(extras, padded / 2)?);
            columns.extend([extra_adds, extra_scales].map(floats_of));
        }
        Ok(columns)
    }
}

/// Rearranges the sign codes of [`PACKED_ROWS`] rows, of `size` bytes each, as Lance's search reads
/// them: for each byte of a row, the low halves of all rows and then the high halves.
pub fn pack_rows(rows: &[u8], size: usize, packed: &mut Vec<u8>) {
    for byte in 0..size {
        for shift in [0, 4] {
            let half = |row: usize| rows[row * size + byte] >> shift & 0xf;
            let in_turn = (0..16).map(|at| at / 2 + at % 2 * 8);
            packed.extend(in_turn.map(|row| half(row) | half(row + 16) << 4));
        }
    }
}

/// The values that a round of the rotation transforms: the first or the last power of two of them.
#[inline(always)]
fn transformed_part(round: usize, dimensions: usize) -> std::ops::Range<usize> {
    let size = 1 << dimensions.ilog2();
    if round.is_multiple_of(2) { 0..size } else { dimensions - size..dimensions }
}

#[inline(always)]
fn rotate(vector: &mut [f32], multipliers: &[f32]) {
    let dimensions = vector.len();
    for (round, multipliers) in multipliers.chunks_exact(dimensions).enumerate() {
        vector.iter_mut().zip(multipliers).for_each(|(value, multiplier)| *value *= multiplier);
        walsh_hadamard(vector[transformed_part(round, dimensions)].as_chunks_mut().0);
        if !dimensions.is_power_of_two() {
            let (first, second) = vector.split_at_mut(dimensions / 2);
            first.iter_mut().zip(second).for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
        }
    }
}

/// The Walsh-Hadamard transform of a power of two of values, without scaling.
#[inline(always)]
fn walsh_hadamard(blocks: &mut [Lanes]) {
    #[inline(always)]
    fn within<const DISTANCE: usize>(block: Lanes) -> Lanes {
        let signs: Lanes = from_fn(|at| if at & DISTANCE == 0 { 1.0 } else { -1.0 });
        from_fn(|at| block[at ^ DISTANCE] + block[at] * signs[at])
    }
    for block in blocks.iter_mut() {
        *block = within::<4>(within::<2>(within::<1>(*block)));
    }
    let mut distance = 1;
    while distance < blocks.len() {
        for pair in blocks.chunks_exact_mut(distance * 2) {
            let (first, second) = pair.split_at_mut(distance);
            for (a, b) in first.iter_mut().zip(second) {
                (*a, *b) = (from_fn(|at| a[at] + b[at]), from_fn(|at| a[at] - b[at]));
            }
        }
        distance *= 2;
    }
}

/// `value`, negated if `other` has a minus sign.
#[inline(always)]
fn times_sign(value: f32, other: f32) -> f32 {
    f32::from_bits(value.to_bits() ^ (other.to_bits() & SIGN_BIT))
}

/// Sets a bit for each value without a minus sign, the lowest bit first.
#[inline(always)]
fn write_signs(values: &[f32], bytes: &mut [u8]) {
    for (block, byte) in values.as_chunks::<LANES>().0.iter().zip(bytes) {
        *byte = (0..LANES).fold(0, |bits, at| bits | (!block[at].to_bits() >> 31) << at) as u8;
    }
}

/// Rounds each magnitude to one of 16 steps up to the largest. `levels` gets the middle of each
/// value's step, with its sign, and `codes` the step's number, counted from the top for a minus sign.
#[inline(always)]
fn quantize(values: &[f32], levels: &mut [f32], codes: &mut [u8]) {
    // Adding this to a float below it rounds that to an integer, which is then the low bits of the sum.
    const ROUNDER: f32 = (1 << 23) as f32;
    let largest = max_of(values, values, |value, _| value.abs());
    let gain = if largest.is_normal() { ((MAX_EXTRA + 1.0) / largest).min(f32::MAX) } else { 0.0 };
    for ((&value, level), code) in values.iter().zip(levels).zip(codes) {
        let rounded = (value.abs() * gain - 0.5).clamp(0.0, MAX_EXTRA) + ROUNDER;
        *level = times_sign(rounded - ROUNDER + 0.5, value);
        *code = ((rounded.to_bits() ^ (value.to_bits() as i32 >> 31) as u32) & 0xf) as u8;
    }
}

/// Every 16 codes make 8 bytes: the first eight are their low halves, and the others their high halves.
#[inline(always)]
fn write_extra_codes(codes: &[u8], bytes: &mut [u8]) {
    for (pair, bytes) in codes.as_chunks::<8>().0.chunks_exact(2).zip(bytes.as_chunks_mut().0) {
        *bytes = (u64::from_le_bytes(pair[0]) | u64::from_le_bytes(pair[1]) << 4).to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::{
        cast::AsArray,
        types::{Float32Type, UInt8Type},
    };
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn the_codes_and_factors_estimate_a_distance_closely() {
        check(40, |rng| {
            let (dimensions, metric) =
                (pick(rng, &[64, 72, 384]), pick(rng, &[Metric::L2, Metric::Dot]));
            let signs: Vec<_> = (0..Rabit::sign_bytes(dimensions)).map(|_| rng.u8(..)).collect();
            let [vector, centroid, query] =
                from_fn(|_| (0..dimensions).map(|_| rng.f32() - 0.5).collect::<Vec<_>>());
            let rabit = Rabit::new(5, &signs, &centroid, dimensions).expect("5 bits are known");
            let columns = rabit.encode(&vector, &[0], &centroid, metric).expect("columns");
            let bytes = |column: usize| {
                columns[column].as_fixed_size_list().values().as_primitive::<UInt8Type>()
            };
            let factor = |column: usize| columns[column].as_primitive::<Float32Type>().value(0);
            let level = |at: usize| {
                let extra = bytes(4).value(at / 16 * 8 + at % 8) >> (at / 8 % 2 * 4) & 0xf;
                f32::from((bytes(0).value(at / 8) >> (at % 8) & 1) * 16 + extra) - 15.5
            };

            let mut rotated = query.clone();
            rotate(&mut rotated, &rabit.multipliers);
            assert!((dot(&rotated, &rotated) / dot(&query, &query) - 1.0).abs() < 1e-4);
            let product = dot(&rotated, &(0..dimensions).map(level).collect::<Vec<_>>());
            let distance = |to: &[f32]| match metric {
                Metric::Dot => -dot(&query, to),
                _ => sum_of(&query, to, |a, b| (a - b) * (a - b)),
            };
            let estimate = distance(&centroid) + factor(5) + factor(6) * product;
            let exact = match metric {
                Metric::Dot => 1.0 + distance(&vector),
                _ => distance(&vector),
            };
            assert!(
                (estimate - exact).abs() < 0.1 * (dimensions as f32).sqrt(),
                "{estimate} {exact}"
            );
        });
    }
}
