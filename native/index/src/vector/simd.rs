//! Loops over floats that the compiler turns into SIMD instructions, chosen at run time.

use std::array::from_fn;

pub const LANES: usize = 8;

/// As many floats as one AVX register holds, or two NEON registers.
pub type Lanes = [f32; LANES];

/// Runs `work` with the best instructions that this CPU has. That applies only to what is inlined
/// into it, so mark the closure and all that it calls `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: this CPU has AVX2, which is all that the function requires.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// The sum of `term` over the pairs of two slices of one length.
#[inline(always)]
pub fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    // Four registers of sums hide the latency of an addition.
    const WIDTH: usize = 4 * LANES;
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<WIDTH>(), b.as_chunks::<WIDTH>());
    let mut sums = [0.0; WIDTH];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..WIDTH {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let lanes: Lanes =
        from_fn(|at| (sums[at] + sums[at + LANES]) + (sums[at + 2 * LANES] + sums[at + 3 * LANES]));
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b));
    lanes.iter().sum::<f32>() + rest.sum::<f32>()
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum_of(a, b, |a, b| a * b)
}

/// The highest `term` over the pairs of two slices of one length. It ignores NaN.
#[inline(always)]
pub fn max_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let higher = |best: f32, next: f32| if next > best { next } else { best };
    let ((a_blocks, a_rest), (b_blocks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut best = [f32::NEG_INFINITY; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            best[lane] = higher(best[lane], term(a[lane], b[lane]));
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b));
    best.into_iter().chain(rest).fold(f32::NEG_INFINITY, higher)
}
