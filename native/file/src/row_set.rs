//! A set of row offsets within one fragment, such as its deleted rows.

use std::{collections::BTreeMap, ops::Range};

use arrow_array::{cast::AsArray, types::UInt64Type};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use roaring::RoaringBitmap;

use crate::arrays::Batch;

/// The fewest consecutive rows that are faster to insert as a range.
const MIN_RANGE_ROWS: u32 = 32;

#[derive(Clone, Default)]
pub struct RowSet(pub(crate) RoaringBitmap);

impl FromIterator<u32> for RowSet {
    fn from_iter<T: IntoIterator<Item = u32>>(rows: T) -> Self {
        let (mut set, mut rows) = (RoaringBitmap::new(), rows.into_iter().peekable());
        while let Some(first) = rows.next() {
            let mut last = first;
            while let Some(next) = rows.next_if(|&next| last.checked_add(1) == Some(next)) {
                last = next;
            }
            if last - first >= MIN_RANGE_ROWS {
                set.insert_range(first..=last);
            } else {
                // Appending to the end takes no search.
                (first..=last).for_each(|row| _ = set.try_push(row).is_ok() || set.insert(row));
            }
        }
        Self(set)
    }
}

impl RowSet {
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter()
    }

    pub fn range(rows: Range<u32>) -> Self {
        let mut set = RoaringBitmap::new();
        set.insert_range(rows);
        Self(set)
    }

    /// Groups the row addresses in the last column of `batch` by fragment id.
    pub fn from_row_addresses(batch: &Batch) -> BTreeMap<u32, Self> {
        let mut sets = BTreeMap::new();
        let addresses = batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>();
        Self::add_addresses(&mut sets, addresses.values());
        sets
    }

    /// Adds each row address to the set of its fragment. It is fastest if they ascend.
    pub(crate) fn add_addresses(sets: &mut BTreeMap<u32, Self>, addresses: &[u64]) {
        for run in addresses.chunk_by(|a, b| a >> 32 == b >> 32) {
            let rows: Self = run.iter().map(|&address| address as u32).collect();
            sets.entry((run[0] >> 32) as u32).or_default().0 |= rows.0;
        }
    }

    pub fn count(&self) -> usize {
        self.0.len() as usize
    }

    pub fn contains(&self, row: u32) -> bool {
        self.0.contains(row)
    }

    pub fn union(&self, other: &Self) -> Self {
        Self(&self.0 | &other.0)
    }

    pub fn minus(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    /// Maps these offsets into a compacted fragment, in which the rows in `dropped` are gone and
    /// the others have moved by `shift`. Offsets that fall outside `0..rows` are left out.
    pub fn remap(&self, dropped: &Self, shift: i64, rows: u32) -> Self {
        let (mut dropped, mut passed) = (dropped.0.iter().peekable(), 0);
        let offsets = self.0.iter().map(|row| {
            while dropped.next_if(|&gone| gone < row).is_some() {
                passed += 1;
            }
            i64::from(row) - passed + shift
        });
        let inside =
            offsets.skip_while(|&offset| offset < 0).take_while(|&offset| offset < rows.into());
        Self(inside.map(|offset| offset as u32).collect())
    }

    /// Taking this set as the deleted rows: the least physical offset that has `count` live rows
    /// before it, or `rows` if there are fewer.
    pub(crate) fn offset_after_live(&self, count: usize, rows: usize) -> usize {
        let live_before = |end: usize| {
            end - end.checked_sub(1).map_or(0, |last| self.0.rank(last as u32) as usize)
        };
        let (mut low, mut high) = (count.min(rows), rows);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) =
                if live_before(middle) < count { (middle + 1, high) } else { (low, middle) };
        }
        low
    }

    /// Taking this set as the deleted ones among `rows`: the physical offset of each of the ascending
    /// offsets among the `live` rows.
    pub(crate) fn physical_offsets(&self, mut live: Vec<u32>, rows: usize) -> Vec<u32> {
        // A search for each is quicker than a walk over thousands of times as many deleted rows.
        if live.len() * 4096 < self.count() {
            let search = |offset: u32| self.offset_after_live(offset as usize + 1, rows) as u32 - 1;
            return live.into_iter().map(search).collect();
        }
        let (mut deleted, mut passed) = (self.0.iter().peekable(), 0);
        for offset in &mut live {
            while deleted.next_if(|&gone| gone <= *offset + passed).is_some() {
                passed += 1;
            }
            *offset += passed;
        }
        live
    }

    /// Serialises the set as a portable Roaring bitmap, the format of a deletion file.
    pub fn encode(&self) -> Vec<u8> {
        let mut set = self.0.clone();
        set.optimize();
        let mut bytes = Vec::with_capacity(set.serialized_size());
        set.serialize_into(&mut bytes).expect("a vector takes any bytes");
        bytes
    }

    /// Taking this set as the deleted rows: a mask of the live rows in `range`, or `None` if all
    /// are live.
    pub(crate) fn live_mask(&self, range: Range<usize>) -> Option<BooleanBuffer> {
        let members = range.start as u32..=(range.end - 1) as u32;
        let count = self.0.range_cardinality(members.clone()) as usize;
        if count == 0 {
            return None;
        }
        // Only the fewer of the deleted and the live rows are visited.
        let is_mostly_live = count <= range.len() / 2;
        let mut mask = BooleanBufferBuilder::new(range.len());
        mask.append_n(range.len(), is_mostly_live);
        let flip = |row: u32| mask.set_bit(row as usize - range.start, !is_mostly_live);
        if is_mostly_live {
            self.0.range(members).for_each(flip);
        } else {
            (Self::range(range.start as u32..range.end as u32).0 - &self.0).iter().for_each(flip);
        }
        Some(mask.finish())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use lancewright_testing::{check, pick};

    use super::*;

    #[test]
    fn a_set_of_runs_in_any_order_masks_exactly_its_rows() {
        check(300, |rng| {
            let longest = pick(rng, &[1, 40, 3000]);
            let starts: Vec<_> = (0..rng.usize(..60)).map(|_| rng.u32(60_000..70_000)).collect();
            let rows: Vec<_> =
                starts.into_iter().flat_map(|start| start..start + rng.u32(1..=longest)).collect();
            let set: RowSet = rows.iter().copied().collect();
            let expected: BTreeSet<_> = rows.into_iter().collect();
            assert!(set.iter().eq(expected.iter().copied()));

            let start = rng.usize(59_000..70_000);
            let range = start..start + rng.usize(1..9000);
            let mask = set.live_mask(range.clone()).unwrap_or(BooleanBuffer::new_set(range.len()));
            assert!(mask.iter().eq(range.map(|row| !expected.contains(&(row as u32)))));

            let live: Vec<_> = (0..80_000).filter(|&row| !set.contains(row)).collect();
            let picks = (0..pick(rng, &[1, 50])).map(|_| rng.u32(58_000..live.len() as u32));
            let picks = Vec::from_iter(picks.collect::<BTreeSet<_>>());
            let offsets: Vec<_> = picks.iter().map(|&pick| live[pick as usize]).collect();
            assert_eq!(set.physical_offsets(picks, 80_000), offsets);
        });
    }
}
