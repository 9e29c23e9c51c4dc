//! Rules out most rows that have none of an upsert's keys, far quicker than comparing keys would.

use std::hash::BuildHasher;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use foldhash::fast::FixedState;

/// One row in about this many passes without having one of the keys.
const BITS_PER_KEY: usize = 32;
/// 2^64 over the golden ratio. The high bits of a product with it depend on all of the other factor.
const MIXER: u64 = 0x9E37_79B9_7F4A_7C15;

/// A bit for each leading part of a digest, set if a key has it.
#[derive(Default)]
pub struct Sieve {
    words: Vec<u64>,
    shift: u32,
}

impl Sieve {
    pub fn new(digests: &[u64]) -> Self {
        let bits = (digests.len() * BITS_PER_KEY).next_power_of_two().max(64);
        let (mut words, shift) = (vec![0; bits / 64], 64 - bits.trailing_zeros());
        for bit in digests.iter().map(|digest| (digest >> shift) as usize) {
            words[bit / 64] |= 1 << (bit % 64);
        }
        Self { words, shift }
    }

    /// The rows that may have one of the keys.
    pub fn pass(&self, digests: &[u64]) -> Vec<u32> {
        let (mut rows, mut count) = (vec![0; digests.len()], 0);
        for (bit, row) in digests.iter().map(|digest| (digest >> self.shift) as usize).zip(0..) {
            rows[count] = row;
            count += (self.words[bit / 64] >> (bit % 64)) as usize & 1;
        }
        rows.truncate(count);
        rows
    }
}

/// A number for each row, the same for equal keys. Columns of the rarer types have no part in it.
pub fn digests(columns: &[ArrayRef]) -> Vec<u64> {
    let mut digests = vec![0; columns[0].len()];
    for column in columns {
        let data = column.to_data();
        if let Some(strings) = column.as_string_opt::<i32>() {
            mix(&mut digests, strings.iter().map(|text| FixedState::default().hash_one(text)));
        } else if column.data_type().primitive_width() == Some(4) {
            mix(&mut digests, data.buffer::<u32>(0).iter().map(|&value| value.into()));
        } else if column.data_type().primitive_width() == Some(8) {
            mix(&mut digests, data.buffer::<u64>(0).iter().copied());
        }
    }
    digests
}

fn mix(digests: &mut [u64], values: impl Iterator<Item = u64>) {
    for (digest, value) in digests.iter_mut().zip(values) {
        *digest = (digest.rotate_left(32) ^ value).wrapping_mul(MIXER);
    }
}
