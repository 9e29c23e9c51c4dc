//! Finds out whether a page repeats few values, and if so numbers them.

use std::hash::BuildHasher;

use crate::{Compression, Options, Page, levels::Levels, mini_block::Dictionary, words::Plan};

/// Values looked at to estimate how many are distinct.
const SAMPLE: usize = 2048;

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

impl Key for &[u8] {
    #[inline]
    fn hash(self) -> u64 {
        foldhash::fast::FixedState::default().hash_one(self)
    }
}

/// A page's values as numbers.
pub struct Numbered {
    pub indices: Vec<u32>,
    /// For each number, the first row that holds its value.
    pub first_rows: Vec<u32>,
}

impl Numbered {
    /// Numbers the values if a sample predicts that this beats `rival_bytes`.
    /// `item_bytes` is the mean size of one value in a dictionary.
    pub fn if_promising<K: Key>(
        rows: usize,
        key_at: impl Fn(usize) -> K,
        item_bytes: usize,
        rival_bytes: usize,
        options: Options,
    ) -> Option<Self> {
        if options.compression == Compression::None || rows < MIN_ROWS {
            return None;
        }
        let distinct = estimate_distinct(rows, &key_at);
        let index_bits = distinct.next_power_of_two().ilog2() as usize;
        let predicted = rows * index_bits / 8 + distinct * item_bytes;
        let percent = if options.compression == Compression::Small { 120 } else { 85 };
        if distinct > rows / 2 || predicted * 100 > rival_bytes * percent {
            return None;
        }
        let most = (rival_bytes / item_bytes.max(1)).min(rows / 2);
        Self::new((0..rows).map(key_at), distinct, most)
    }

    /// The page, unless it would take `rival_bytes` or more.
    pub fn encode(
        self,
        dictionary: Dictionary,
        rival_bytes: usize,
        levels: &Levels,
        options: Options,
    ) -> Option<Page> {
        let plan = Plan::light(&self.indices, options).or_compressed(&self.indices, options);
        (plan.bytes + dictionary.bytes.len() < rival_bytes)
            .then(|| plan.encode(&self.indices, Some(dictionary), levels, options))
    }

    /// Gives up past `most` distinct values, and on keys that collide as only crafted ones do.
    fn new<K: Key>(
        keys: impl ExactSizeIterator<Item = K>,
        expected: usize,
        most: usize,
    ) -> Option<Self> {
        let mut table = Table::new(expected);
        let mut probes_left = keys.len() * 8;
        let mut indices = vec![0; keys.len()];
        let mut first_rows = Vec::new();
        for (row, (key, index)) in keys.zip(&mut indices).enumerate() {
            let slot = table.find(key, &mut probes_left)?;
            *index = table.slots[slot].1;
            if *index == EMPTY {
                if first_rows.len() >= most {
                    return None;
                }
                *index = first_rows.len() as u32;
                first_rows.push(row as u32);
                table.slots[slot] = (key, *index);
                if first_rows.len() * 3 > table.slots.len() {
                    table = table.grown(&mut probes_left)?;
                }
            }
        }
        Some(Self { indices, first_rows })
    }
}

/// The Chao1 estimate: values that a sample holds once stand for those that it missed.
fn estimate_distinct<K: Key>(rows: usize, key_at: impl Fn(usize) -> K) -> usize {
    let size = SAMPLE.min(rows);
    let stride = rows / size;
    // A varying place within each stride keeps periodic data from looking constant.
    let sample =
        (0..size).map(|i| key_at(i * stride + ((i as u64).hash() >> 40) as usize % stride));
    let Some(numbered) = Numbered::new(sample, size / 4, size) else { return rows };
    let mut counts = vec![0u32; numbered.first_rows.len()];
    numbered.indices.iter().for_each(|&index| counts[index as usize] += 1);
    let seen = |times| counts.iter().filter(|&&count| count == times).count();
    let missed = seen(1) * seen(1).saturating_sub(1) / (2 * (seen(2) + 1));
    (counts.len() + if size == rows { 0 } else { missed }).min(rows)
}

const EMPTY: u32 = u32::MAX;

/// Open addressing, kept sparse so that nearly every look-up ends at its first slot. On the few
/// short keys typical here that is several times as fast as a general-purpose map.
struct Table<K> {
    slots: Vec<(K, u32)>,
    shift: u32,
}

impl<K: Key> Table<K> {
    fn new(expected: usize) -> Self {
        let size = (expected * if expected < 2048 { 16 } else { 3 }).next_power_of_two().max(1024);
        Self { slots: vec![(K::default(), EMPTY); size], shift: u64::BITS - size.ilog2() }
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
    fn grown(self, probes_left: &mut usize) -> Option<Self> {
        let slots = vec![(K::default(), EMPTY); self.slots.len() * 4];
        let mut larger = Self { slots, shift: self.shift - 2 };
        for entry in self.slots.into_iter().filter(|entry| entry.1 != EMPTY) {
            let slot = larger.find(entry.0, probes_left)?;
            larger.slots[slot] = entry;
        }
        Some(larger)
    }
}
