//! Dictionary encoding: estimates whether it suits a page, and assigns the indices.

use std::{cmp::Reverse, hash::BuildHasher, hint::select_unpredictable};

use crate::{
    Compression, Options, Page, bitpack::Word, levels::Levels, mini_block::Dictionary,
    segments::Segments, words::WordEncoding,
};

/// The values that are sampled to estimate a page's cardinality.
const SAMPLE: usize = 2048;

/// The most dictionary items whose hash table fits the CPU's cache. With more, a lookup takes ten
/// times as long.
const MAX_CACHED_ITEMS: usize = 16 << 10;

/// The largest group in `for_entropy_coding`. With larger ones, reordering costs the dictionary
/// more in compression than it saves on the indices.
const MAX_GROUP: usize = 32;

/// The fewest rows for which a dictionary saves more than its extra buffer costs.
const MIN_ROWS: usize = 32;

/// A value in the form in which the hash table stores and compares it.
pub trait Key: Copy + Eq + Default {
    /// A hash whose high bits are well mixed.
    fn hash(self) -> u64;
}

impl Key for u64 {
    #[inline]
    fn hash(self) -> u64 {
        (self ^ self >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }
}

impl Key for u128 {
    #[inline]
    fn hash(self) -> u64 {
        (self as u64 ^ ((self >> 64) as u64).hash().rotate_left(32)).hash()
    }
}

impl Key for [u128; 2] {
    #[inline]
    fn hash(self) -> u64 {
        (self[0] ^ u128::from(self[1].hash().rotate_left(32))).hash()
    }
}

impl Key for &[u8] {
    #[inline]
    fn hash(self) -> u64 {
        foldhash::fast::FixedState::default().hash_one(self)
    }
}

/// A page's values as indices into a dictionary.
pub struct DictionaryIndices {
    pub indices: Vec<u32>,
    /// For each dictionary index, a row of the page that holds its value.
    pub first_rows: Vec<u32>,
}

impl DictionaryIndices {
    /// Builds the indices if a sample predicts a dictionary page smaller than `baseline_bytes`,
    /// which is the page's size in the best other encoding. `item_bytes` is the mean size of a
    /// dictionary item.
    pub fn build_if_smaller<P: Copy, K: Key>(
        segments: &Segments<P>,
        key_at: impl Fn(P, usize) -> K,
        item_bytes: usize,
        baseline_bytes: usize,
        options: Options,
    ) -> Option<Self> {
        let rows = segments.rows();
        if options.compression == Compression::None || rows < MIN_ROWS {
            return None;
        }
        let distinct = estimate_distinct(rows, |row| {
            let (segment, row) = segments.locate(row);
            key_at(segment, row)
        });
        let index_bits = distinct.next_power_of_two().ilog2() as usize;
        let predicted = rows * index_bits / 8 + distinct * item_bytes;
        let percent = match options.compression {
            Compression::Small => 120,
            _ if distinct > MAX_CACHED_ITEMS => 55,
            _ => 85,
        };
        if distinct > rows / 2 || predicted * 100 > baseline_bytes * percent {
            return None;
        }
        let most = (baseline_bytes / item_bytes.max(1)).min(rows / 2);
        let indexed = Self::new(segments, key_at, distinct, most)?;
        Some(if options.compression == Compression::Small {
            indexed.for_entropy_coding()
        } else {
            indexed
        })
    }

    /// Encodes the dictionary page. Returns `None` if it would take `baseline_bytes` or more.
    pub fn encode(
        self,
        dictionary: Dictionary,
        baseline_bytes: usize,
        levels: &Levels,
        options: Options,
    ) -> Option<Page> {
        // Bit-packing gives the same size for 8- and 32-bit indices, but zstd does better on 8-bit
        // ones.
        let page = if dictionary.items <= 256 && options.compression == Compression::Small {
            let bytes: Vec<u8> = self.indices.iter().map(|&index| index as u8).collect();
            encode_indices(&bytes, dictionary, baseline_bytes, levels, options)
        } else {
            encode_indices(&self.indices, dictionary, baseline_bytes, levels, options)
        };
        Some(Page { distinct_rows: Some(self.first_rows), ..page? })
    }

    /// Assigns an index to every row. Returns `None` if there are more than `most` distinct values,
    /// or so many hash collisions that the input is probably adversarial.
    pub fn new<P: Copy, K: Key>(
        segments: &Segments<P>,
        key_at: impl Fn(P, usize) -> K,
        expected: usize,
        most: usize,
    ) -> Option<Self> {
        let mut table = HashTable::new(expected);
        let mut probes_left = segments.rows() * 8;
        let mut indices = Vec::with_capacity(segments.rows());
        let mut first_rows = Vec::new();
        let mut keys = [K::default(); BLOCK];
        for (segment, rows) in segments.iter() {
            for first in (0..rows).step_by(BLOCK) {
                let (keys, start) = (&mut keys[..BLOCK.min(rows - first)], indices.len());
                keys.iter_mut().zip(first..).for_each(|(key, row)| *key = key_at(segment, row));
                indices.extend(keys.iter().map(|&key| table.at_first_slot(key)));

                let block = &mut indices[start..];
                if block.iter().fold(false, |any, &index| any | (index == EMPTY)) {
                    for (position, index) in
                        block.iter_mut().enumerate().filter(|(_, index)| **index == EMPTY)
                    {
                        *index =
                            table.index_of(keys[position], first_rows.len(), &mut probes_left)?;
                        if *index as usize == first_rows.len() {
                            first_rows.push((start + position) as u32);
                        }
                    }
                }
                if first_rows.len() > most {
                    return None;
                }
            }
        }
        Some(Self { indices, first_rows })
    }

    /// Reassigns the indices so that zstd compresses them better after a byte-stream-split.
    ///
    /// Each byte of an index is entropy coded separately, so the bytes should be independent.
    /// Values of similar frequency form a group: the low byte selects the group, and the next byte
    /// the member. The few indices that stay unused repeat the page's first value.
    fn for_entropy_coding(mut self) -> Self {
        let counts = self.counts();
        // At most 128 groups keep the low byte's Huffman table and codes short.
        let group =
            if counts.len() <= 256 { 1 } else { counts.len().div_ceil(128).next_power_of_two() };
        if group > MAX_GROUP {
            return self;
        }
        let mut order: Vec<usize> = (0..counts.len()).collect();
        order.sort_by_key(|&item| Reverse(counts[item]));
        let mut new_indices = vec![0; order.len()];
        let mut first_rows = vec![0; (group - 1) * 256 + counts.len().div_ceil(group)];
        for (rank, item) in order.into_iter().enumerate() {
            let index = rank % group * 256 + rank / group;
            (new_indices[item], first_rows[index]) = (index as u32, self.first_rows[item]);
        }
        self.indices.iter_mut().for_each(|index| *index = new_indices[*index as usize]);
        Self { first_rows, ..self }
    }

    fn counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.first_rows.len()];
        self.indices.iter().for_each(|&index| counts[index as usize] += 1);
        counts
    }
}

fn encode_indices<T: Word>(
    indices: &[T],
    dictionary: Dictionary,
    baseline_bytes: usize,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let indices = &Segments::of([indices]);
    let plan = WordEncoding::lightweight(indices, options).or_compressed(indices, options);
    (plan.bytes + dictionary.bytes.len() < baseline_bytes)
        .then(|| plan.encode(indices, Some(dictionary), levels, options))
}

/// Estimates the number of distinct values from a sample, with the Chao1 estimator.
fn estimate_distinct<K: Key>(rows: usize, key_at: impl Fn(usize) -> K) -> usize {
    let size = SAMPLE.min(rows);
    let stride = rows / size;
    // A pseudo-random offset within each stride keeps periodic data from looking constant.
    let sample = |(), i: usize| key_at(i * stride + ((i as u64).hash() >> 40) as usize % stride);
    let Some(indexed) = DictionaryIndices::new(&Segments::one((), size), sample, size / 4, size)
    else {
        return rows;
    };
    let counts = indexed.counts();
    let seen = |times| counts.iter().filter(|&&count| count == times).count();
    let missed = seen(1) * seen(1).saturating_sub(1) / (2 * (seen(2) + 1));
    (counts.len() + if size == rows { 0 } else { missed }).min(rows)
}

/// The number of keys that are looked up in one branch-free pass.
const BLOCK: usize = 64;

const EMPTY: u32 = u32::MAX;

/// A hash table from keys to dictionary indices, with linear probing. It is kept so sparse that
/// nearly every lookup ends at its first slot, which for a few short keys is several times as fast
/// as a general-purpose map.
struct HashTable<K> {
    slots: Vec<(K, u32)>,
    shift: u32,
}

impl<K: Key> HashTable<K> {
    fn new(expected: usize) -> Self {
        let size = (expected * if expected < 4096 { 16 } else { 3 }).next_power_of_two().max(2048);
        Self { slots: vec![(K::default(), EMPTY); size], shift: u64::BITS - size.ilog2() }
    }

    /// Returns the index of `key` if it is in its first slot, else `EMPTY`. Does not branch.
    #[inline(always)]
    fn at_first_slot(&self, key: K) -> u32 {
        let (stored, index) = self.slots[(key.hash() >> self.shift) as usize];
        select_unpredictable(stored == key, index, EMPTY)
    }

    /// Returns the index of `key`. A new key is inserted with the index `count`.
    fn index_of(&mut self, key: K, count: usize, probes_left: &mut usize) -> Option<u32> {
        if count * 2 > self.slots.len() {
            *self = self.grown(probes_left)?;
        }
        let slot = self.find(key, probes_left)?;
        if self.slots[slot].1 == EMPTY {
            self.slots[slot] = (key, count as u32);
        }
        Some(self.slots[slot].1)
    }

    /// The slot that holds `key`, or the empty one where it belongs.
    #[inline]
    fn find(&self, key: K, probes_left: &mut usize) -> Option<usize> {
        let mut slot = (key.hash() >> self.shift) as usize;
        while self.slots[slot].0 != key && self.slots[slot].1 != EMPTY {
            *probes_left = probes_left.checked_sub(1)?;
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        Some(slot)
    }

    #[cold]
    fn grown(&self, probes_left: &mut usize) -> Option<Self> {
        // Quadrupling keeps a table sparse while it fits the CPU's cache. A larger one only
        // doubles, to save memory.
        let doublings = if self.slots.len() <= MAX_CACHED_ITEMS { 2 } else { 1 };
        let slots = vec![(K::default(), EMPTY); self.slots.len() << doublings];
        let mut larger = Self { slots, shift: self.shift - doublings };
        for &entry in self.slots.iter().filter(|entry| entry.1 != EMPTY) {
            let slot = larger.find(entry.0, probes_left)?;
            larger.slots[slot] = entry;
        }
        Some(larger)
    }
}

#[cfg(test)]
mod tests {
    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn each_index_leads_to_a_row_with_the_same_value() {
        check(100, |rng| {
            let distinct = pick(rng, &[1, 2, 256, 257, 3000, 9000]);
            let items: Vec<u64> =
                (0..distinct).map(|index| if index == 0 { 0 } else { rng.u64(..) }).collect();
            let values: Vec<u64> = (0..rng.usize(1..20_000)).map(|_| pick(rng, &items)).collect();
            let (first, second) = values.split_at(rng.usize(..values.len()));
            let built = DictionaryIndices::new(
                &Segments::of([first, second]),
                |segment, row| segment[row],
                1,
                distinct,
            );
            let built = built.expect("the values fit the limit");
            let indexed = if rng.bool() { built.for_entropy_coding() } else { built };
            let row_of = |&index: &u32| indexed.first_rows[index as usize] as usize;
            assert!(
                indexed
                    .indices
                    .iter()
                    .map(|index| values[row_of(index)])
                    .eq(values.iter().copied())
            );
        });
    }

    #[test]
    fn gives_up_on_too_many_values_or_collisions() {
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        struct Colliding(usize);
        impl Key for Colliding {
            fn hash(self) -> u64 {
                0
            }
        }
        let rows = Segments::one((), 1000);
        assert!(DictionaryIndices::new(&rows, |(), row| row as u64, 1, 1000).is_some());
        assert!(DictionaryIndices::new(&rows, |(), row| row as u64, 1, 999).is_none());
        assert!(DictionaryIndices::new(&rows, |(), row| Colliding(row), 1, 1000).is_none());
    }
}
