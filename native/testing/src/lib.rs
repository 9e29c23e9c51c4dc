//! Runs seeded property tests. As in the TypeScript tests, `PROPERTY_SEED` picks other cases and
//! `PROPERTY_SCALE` multiplies their number.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

pub use fastrand::Rng;

/// Calls `property` for `cases` cases, each with a generator of its own. A failure names its case.
pub fn check(cases: u64, mut property: impl FnMut(&mut Rng)) {
    let (seed, scale) = (setting("PROPERTY_SEED"), setting("PROPERTY_SCALE"));
    let mut seeds = Rng::with_seed(seed as u64);
    for case in 0..(cases as f64 * scale).ceil() as u64 {
        let mut rng = seeds.fork();
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| property(&mut rng))) {
            eprintln!("The property failed in case {case} of PROPERTY_SEED={seed}.");
            resume_unwind(panic);
        }
    }
}

/// One of `choices`, at random.
pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// A random string of decimal digits, which may start with zeros.
pub fn digits(rng: &mut Rng, length: std::ops::RangeInclusive<usize>) -> String {
    (0..rng.usize(length)).map(|_| rng.digit(10)).collect()
}

fn setting(name: &str) -> f64 {
    std::env::var(name).map_or(1.0, |value| value.parse().expect("the setting is a number"))
}
