//! A Bloom filter that rules out most rows without one of an upsert's keys, much faster than
//! comparing keys.

use std::hash::BuildHasher;

use arrow_array::{Array, ArrayRef, cast::AsArray};
use foldhash::fast::FixedState;

/// The filter's bits for each key. About one in this many other rows is a false positive.
const BITS_PER_KEY: usize = 32;
/// The multiplier of Fibonacci hashing, 2^64 over the golden ratio. It mixes every input bit into
/// the product's high bits.
const MIXER: u64 = 0x9E37_79B9_7F4A_7C15;

/// A Bloom filter with one hash function: the leading bits of a key's hash select its bit.
#[derive(Default)]
pub struct KeyBloomFilter {
    words: Vec<u64>,
    shift: u32,
}

impl KeyBloomFilter {
    pub fn new(hashes: &[u64]) -> Self {
        let bits = (hashes.len() * BITS_PER_KEY).next_power_of_two().max(64);
        let (mut words, shift) = (vec![0; bits / 64], 64 - bits.trailing_zeros());
        for bit in hashes.iter().map(|hash| (hash >> shift) as usize) {
            words[bit / 64] |= 1 << (bit % 64);
        }
        Self { words, shift }
    }

    /// The indices of the `hashes` that may belong to one of the keys.
    pub fn candidates(&self, hashes: &[u64]) -> Vec<u32> {
        let (mut rows, mut count) = (vec![0; hashes.len()], 0);
        for (bit, row) in hashes.iter().map(|hash| (hash >> self.shift) as usize).zip(0..) {
            rows[count] = row;
            count += (self.words[bit / 64] >> (bit % 64)) as usize & 1;
        }
        rows.truncate(count);
        rows
    }
}

/// Hashes the key of each row. Only string, 32-bit and 64-bit columns contribute to the hash.
pub fn hashes(columns: &[ArrayRef]) -> Vec<u64> {
    let mut hashes = vec![0; columns[0].len()];
    for column in columns {
        let data = column.to_data();
        if let Some(strings) = column.as_string_opt::<i32>() {
            mix(&mut hashes, strings.iter().map(|text| FixedState::default().hash_one(text)));
        } else if column.data_type().primitive_width() == Some(4) {
            mix(&mut hashes, data.buffer::<u32>(0).iter().map(|&value| value.into()));
        } else if column.data_type().primitive_width() == Some(8) {
            mix(&mut hashes, data.buffer::<u64>(0).iter().copied());
        }
    }
    hashes
}

fn mix(hashes: &mut [u64], values: impl Iterator<Item = u64>) {
    for (hash, value) in hashes.iter_mut().zip(values) {
        *hash = (hash.rotate_left(32) ^ value).wrapping_mul(MIXER);
    }
}
