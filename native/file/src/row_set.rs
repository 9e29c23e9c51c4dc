//! A set of row offsets within one fragment, such as its deleted rows.

use std::{collections::BTreeMap, ops::Range};

use arrow_array::{cast::AsArray, types::UInt64Type};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use roaring::RoaringBitmap;

use crate::arrays::Batch;

#[derive(Clone, Default)]
pub struct RowSet(pub(crate) RoaringBitmap);

impl FromIterator<u32> for RowSet {
    fn from_iter<T: IntoIterator<Item = u32>>(rows: T) -> Self {
        Self(rows.into_iter().collect())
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
        let mut sets = BTreeMap::<u32, Self>::new();
        let addresses = batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>();
        for run in addresses.values().chunk_by(|a, b| a >> 32 == b >> 32) {
            let set = sets.entry((run[0] >> 32) as u32).or_default();
            set.0.extend(run.iter().map(|&address| address as u32));
        }
        sets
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
        let mut members = self.0.range(range.start as u32..=(range.end - 1) as u32).peekable();
        members.peek()?;
        let mut live = BooleanBufferBuilder::new(range.len());
        live.append_n(range.len(), true);
        members.for_each(|row| live.set_bit(row as usize - range.start, false));
        Some(live.finish())
    }
}
