//! Finds out whether a page repeats few values, and if so numbers them.

use std::{cmp::Reverse, hash::BuildHasher, hint::select_unpredictable};

use crate::{
    Compression, Options, Page, bitpack::Word, levels::Levels, mini_block::Dictionary,
    parts::Parts, words::Plan,
};

/// Values looked at to estimate how many are distinct.
const SAMPLE: usize = 2048;

/// With more items the hash table leaves the CPU's cache, and a look-up takes ten times as long.
const MAX_CACHED_ITEMS: usize = 16 << 10;

/// Past this many values to a group, a dictionary's own order is worth more than its numbering.
const MAX_GROUP: usize = 32;

/// Shorter pages gain nothing that is worth a third buffer.
const MIN_ROWS: usize = 32;

/// A value as the hash table holds it.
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

/// A page's values as numbers.
pub struct Numbered {
    pub indices: Vec<u32>,
    /// For each number, a row that holds its value.
    pub first_rows: Vec<u32>,
}

impl Numbered {
    /// Numbers the values if a sample predicts that this beats `rival_bytes`.
    /// `item_bytes` is the mean size of one value in a dictionary.
    pub fn if_promising<P: Copy, K: Key>(
        parts: &Parts<P>,
        key_at: impl Fn(P, usize) -> K,
        item_bytes: usize,
        rival_bytes: usize,
        options: Options,
    ) -> Option<Self> {
        let rows = parts.rows();
        if options.compression == Compression::None || rows < MIN_ROWS {
            return None;
        }
        let distinct = estimate_distinct(rows, |row| {
            let (part, row) = parts.locate(row);
            key_at(part, row)
        });
        let index_bits = distinct.next_power_of_two().ilog2() as usize;
        let predicted = rows * index_bits / 8 + distinct * item_bytes;
        let percent = match options.compression {
            Compression::Small => 120,
            _ if distinct > MAX_CACHED_ITEMS => 55,
            _ => 85,
        };
        if distinct > rows / 2 || predicted * 100 > rival_bytes * percent {
            return None;
        }
        let most = (rival_bytes / item_bytes.max(1)).min(rows / 2);
        let numbered = Self::new(parts, key_at, distinct, most)?;
        Some(if options.compression == Compression::Small {
            numbered.for_entropy_coding()
        } else {
            numbered
        })
    }

    /// The page, unless it would take `rival_bytes` or more.
    pub fn encode(
        self,
        dictionary: Dictionary,
        rival_bytes: usize,
        levels: &Levels,
        options: Options,
    ) -> Option<Page> {
        // Packed, an index takes the same room at any width. A codec does better without the zeros.
        let page = if dictionary.items <= 256 && options.compression == Compression::Small {
            let bytes: Vec<u8> = self.indices.iter().map(|&index| index as u8).collect();
            encode_indices(&bytes, dictionary, rival_bytes, levels, options)
        } else {
            encode_indices(&self.indices, dictionary, rival_bytes, levels, options)
        };
        Some(Page { distinct_rows: Some(self.first_rows), ..page? })
    }

    /// Gives up past `most` distinct values, and on keys that collide as only crafted ones do.
    fn new<P: Copy, K: Key>(
        parts: &Parts<P>,
        key_at: impl Fn(P, usize) -> K,
        expected: usize,
        most: usize,
    ) -> Option<Self> {
        let mut table = Table::new(expected);
        let mut probes_left = parts.rows() * 8;
        let mut indices = Vec::with_capacity(parts.rows());
        let mut first_rows = Vec::new();
        let mut keys = [K::default(); BLOCK];
        for (part, rows) in parts.iter() {
            for first in (0..rows).step_by(BLOCK) {
                let (keys, start) = (&mut keys[..BLOCK.min(rows - first)], indices.len());
                keys.iter_mut().zip(first..).for_each(|(key, row)| *key = key_at(part, row));
                indices.extend(keys.iter().map(|&key| table.at_first_slot(key)));

                let block = &mut indices[start..];
                if block.iter().fold(false, |any, &index| any | (index == EMPTY)) {
                    for (place, index) in
                        block.iter_mut().enumerate().filter(|(_, index)| **index == EMPTY)
                    {
                        *index = table.number(keys[place], first_rows.len(), &mut probes_left)?;
                        if *index as usize == first_rows.len() {
                            first_rows.push((start + place) as u32);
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

    /// Renumbers the values so that the bytes of a number are nearly independent, because each byte
    /// is entropy coded on its own. Values of similar frequency form a group: the low byte picks the
    /// group, and the next one a member. The few numbers that this skips repeat the first value.
    fn for_entropy_coding(mut self) -> Self {
        let counts = self.counts();
        // Half of the low byte's values are enough, and keep its Huffman table and codes short.
        let group =
            if counts.len() <= 256 { 1 } else { counts.len().div_ceil(128).next_power_of_two() };
        if group > MAX_GROUP {
            return self;
        }
        let mut order: Vec<usize> = (0..counts.len()).collect();
        order.sort_by_key(|&item| Reverse(counts[item]));
        let mut numbers = vec![0; order.len()];
        let mut first_rows = vec![0; (group - 1) * 256 + counts.len().div_ceil(group)];
        for (rank, item) in order.into_iter().enumerate() {
            let number = rank % group * 256 + rank / group;
            (numbers[item], first_rows[number]) = (number as u32, self.first_rows[item]);
        }
        self.indices.iter_mut().for_each(|index| *index = numbers[*index as usize]);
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
    rival_bytes: usize,
    levels: &Levels,
    options: Options,
) -> Option<Page> {
    let indices = &Parts::of([indices]);
    let plan = Plan::light(indices, options).or_compressed(indices, options);
    (plan.bytes + dictionary.bytes.len() < rival_bytes)
        .then(|| plan.encode(indices, Some(dictionary), levels, options))
}

/// The Chao1 estimate: values that a sample holds once stand for those that it missed.
fn estimate_distinct<K: Key>(rows: usize, key_at: impl Fn(usize) -> K) -> usize {
    let size = SAMPLE.min(rows);
    let stride = rows / size;
    // A varying place within each stride keeps periodic data from looking constant.
    let sample = |(), i: usize| key_at(i * stride + ((i as u64).hash() >> 40) as usize % stride);
    let Some(numbered) = Numbered::new(&Parts::one((), size), sample, size / 4, size) else {
        return rows;
    };
    let counts = numbered.counts();
    let seen = |times| counts.iter().filter(|&&count| count == times).count();
    let missed = seen(1) * seen(1).saturating_sub(1) / (2 * (seen(2) + 1));
    (counts.len() + if size == rows { 0 } else { missed }).min(rows)
}

/// Keys looked up together.
const BLOCK: usize = 64;

const EMPTY: u32 = u32::MAX;

/// Open addressing, kept sparse so that nearly every look-up ends at its first slot. On the few
/// short keys typical here that is several times as fast as a general-purpose map.
struct Table<K> {
    slots: Vec<(K, u32)>,
    shift: u32,
}

impl<K: Key> Table<K> {
    fn new(expected: usize) -> Self {
        let size = (expected * if expected < 4096 { 16 } else { 3 }).next_power_of_two().max(2048);
        Self { slots: vec![(K::default(), EMPTY); size], shift: u64::BITS - size.ilog2() }
    }

    /// The number of `key` if it lies in its first slot, else `EMPTY`. Without a branch.
    #[inline(always)]
    fn at_first_slot(&self, key: K) -> u32 {
        let (held, number) = self.slots[(key.hash() >> self.shift) as usize];
        select_unpredictable(held == key, number, EMPTY)
    }

    /// The number of `key`, which is `count` if the table has not seen it yet.
    fn number(&mut self, key: K, count: usize, probes_left: &mut usize) -> Option<u32> {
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
        // Being sparse pays only within the CPU's cache. Beyond it, it costs megabytes.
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
