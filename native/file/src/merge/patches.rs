//! Holds a merge's patches in the order of their stored rows, and applies them as those are scanned.

use arrow_array::{Array, ArrayRef, UInt32Array, cast::AsArray, types::UInt64Type};
use arrow_buffer::bit_util::get_bit;
use arrow_select::{interleave::interleave, take::take};

use super::{partitions::Partitions, records::addresses_of};
use crate::{
    Result,
    arrays::{Batch, struct_of},
};

/// The number of a patch's own columns, which its values follow.
const OWN_COLUMNS: usize = 2;

/// Patches in windows of consecutive addresses, of which only the current ones are in memory.
pub struct Patches {
    /// The least address of each window but the first.
    starts: Vec<u64>,
    windows: Partitions,
    next_window: usize,
    /// The loaded patches that have not been applied yet, by ascending address.
    loaded: Vec<Batch>,
}

impl Patches {
    pub fn new(starts: Vec<u64>, limit: usize) -> Self {
        let windows = Partitions::new(starts.len() + 1, limit);
        Self { starts, windows, next_window: 0, loaded: Vec::new() }
    }

    pub fn push(&mut self, patches: Batch) -> Result<()> {
        let (targets, starts) = (targets_of(&patches).to_vec(), &self.starts);
        self.windows.push(patches, |row| window_of(starts, targets[row]))
    }

    /// Gives stored rows, without their last column of addresses, with the patches applied to those
    /// of their columns that are in `names`. Addresses must ascend from call to call.
    pub fn apply(&mut self, stored: &Batch, names: &[String]) -> Result<Batch> {
        let addresses = addresses_of(stored).values();
        let last = addresses[addresses.len() - 1];
        while self.next_window <= window_of(&self.starts, last) {
            self.load_next()?;
        }
        // For each patch that applies: its stored row, its batch among `loaded`, and its row there.
        let (mut found, mut row) = (Vec::new(), 0);
        for (number, patches) in self.loaded.iter().enumerate() {
            for (at, &target) in
                targets_of(patches).iter().enumerate().take_while(|it| *it.1 <= last)
            {
                row += addresses[row..].iter().take_while(|&&address| address < target).count();
                found.extend((addresses[row] == target).then_some((row, number, at)));
            }
        }

        let patch = |name: &str, column: &ArrayRef| -> Result<ArrayRef> {
            let Some(index) = names.iter().position(|own| own == name) else {
                return Ok(column.clone());
            };
            let mut picks: Vec<_> = (0..stored.len()).map(|row| (0, row)).collect();
            for &(row, number, at) in &found {
                if get_bit(self.loaded[number].column(1).as_binary::<i32>().value(at), index) {
                    picks[row] = (number + 1, at);
                }
            }
            let values =
                self.loaded.iter().map(|patches| patches.column(OWN_COLUMNS + index).as_ref());
            Ok(interleave(
                &[column.as_ref()].into_iter().chain(values).collect::<Vec<_>>(),
                &picks,
            )?)
        };
        let columns =
            stored.column_names().into_iter().zip(stored.columns()).take(stored.num_columns() - 1);
        let columns = columns.map(|(name, column)| Ok((name.to_owned(), patch(name, column)?)));
        let patched = struct_of(columns.collect::<Result<_>>()?, None, stored.len())?;

        self.loaded.retain_mut(|patches| {
            let used = targets_of(patches).partition_point(|&target| target <= last);
            *patches = patches.slice(used, patches.len() - used);
            !patches.is_empty()
        });
        Ok(patched)
    }

    fn load_next(&mut self) -> Result<()> {
        if let Some(patches) = self.windows.take(self.next_window)? {
            let mut order: Vec<_> = targets_of(&patches).iter().copied().zip(0..).collect();
            order.sort_unstable_by_key(|&(target, _)| target);
            let order = UInt32Array::from_iter_values(order.into_iter().map(|(_, row)| row));
            self.loaded.push(take(&patches, &order, None)?.as_struct().clone());
        }
        self.next_window += 1;
        Ok(())
    }
}

fn window_of(starts: &[u64], address: u64) -> usize {
    starts.partition_point(|&start| start <= address)
}

fn targets_of(patches: &Batch) -> &[u64] {
    patches.column(0).as_primitive::<UInt64Type>().values()
}
