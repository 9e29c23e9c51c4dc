//! Decides what the source rows of an upsert do to the rows that are stored under their keys.
//!
//! It is a grace hash join: both sides are partitioned by key, on disk if they outgrow the memory
//! limit, and each partition is resolved alone. So time stays linear at any size.

mod partitions;
mod patches;
mod records;
mod resolve;

use std::{collections::BTreeMap, hash::BuildHasher};

use arrow_array::Array;
use foldhash::fast::RandomState;
use serde::Deserialize;

pub use self::records::SourceFacts;
use self::{
    partitions::Partitions,
    patches::Patches,
    records::{Records, records_of},
    resolve::{Patched, resolve},
};
use crate::{
    Result, RowSet,
    arrays::{Batch, memory_size},
};

/// The memory that resolving takes for each source row, besides its record.
const BYTES_PER_ROW: usize = 64;

/// The memory limit is divided among the source, the stored rows, the patches, and the partition
/// that is being resolved.
const SHARES: usize = 4;

/// More partitions would each get only crumbs of a batch.
const MAX_PARTITIONS: usize = 4096;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum OnMatch {
    Replace,
    Patch,
    Keep,
}

/// How to merge. Names are those of the columns in the batches.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rules {
    pub on_match: OnMatch,
    pub key: Vec<String>,
    pub order_by: Option<String>,
    /// For a patch, the columns that it may set. Otherwise the columns in which a stored value must
    /// not be erased by a row that does not speak of them.
    pub columns: Vec<String>,
    /// For each of `columns`, whether it must not be null.
    pub required: Vec<bool>,
    /// The source's column of key lists, which say what each row speaks of. It may be missing.
    pub key_lists: String,
    /// Whether to note which stored row each source row replaces.
    pub tracks_origins: bool,
    pub source_rows: usize,
    pub memory_limit: usize,
}

#[derive(Default)]
pub struct Outcome {
    /// The stored rows that are deleted or replaced.
    pub deleted: Addresses,
    /// The stored rows that a patch changes.
    pub patched: Addresses,
    /// Unless the merge is a patch: the source rows that are not to be stored.
    pub dropped: Addresses,
    /// The address of a source row, and that of the stored row which it replaces.
    pub origins: Vec<[u64; 2]>,
    pub rows_inserted: usize,
    pub rows_updated: usize,
    pub rows_skipped: usize,
    pub refusal: Option<Refusal>,
}

/// A source row that would erase a value without speaking of it, or leave a required column null.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct Refusal {
    pub address: u64,
    /// The index among the rules' columns.
    pub column: usize,
}

/// Row offsets, by fragment id.
#[derive(Default)]
pub struct Addresses {
    pub sets: BTreeMap<u32, RowSet>,
    /// The addresses from the partition that is being resolved. They come in no order, in which a
    /// bitmap takes them slowly.
    unsorted: Vec<u64>,
}

impl Addresses {
    fn insert(&mut self, address: u64) {
        self.unsorted.push(address);
    }

    fn end_partition(&mut self) {
        self.unsorted.sort_unstable();
        RowSet::add_addresses(&mut self.sets, &std::mem::take(&mut self.unsorted));
    }
}

/// One merge. It takes all source rows, then all stored rows by ascending address, then resolves
/// its partitions, and then applies its patches. Every batch has a last column of row addresses.
pub struct Merge {
    pub outcome: Outcome,
    rules: Rules,
    hasher: RandomState,
    /// The records of the source and of the stored rows. `None` until there is a row to size them by.
    sides: Option<[Partitions; 2]>,
    rows_per_partition: usize,
    stored_rows: usize,
    window_starts: Vec<u64>,
    next_partition: usize,
    patches: Option<Patches>,
}

impl Merge {
    pub fn new(rules: Rules) -> Self {
        Self {
            outcome: Outcome::default(),
            rules,
            hasher: RandomState::default(),
            sides: None,
            rows_per_partition: 1,
            stored_rows: 0,
            window_starts: Vec::new(),
            next_partition: 0,
            patches: None,
        }
    }

    pub fn add_source(&mut self, batch: &Batch, facts: SourceFacts) -> Result<()> {
        let records = records_of(batch, &self.rules, Some(facts))?;
        if self.sides.is_none() {
            let (share, rows) = (self.rules.memory_limit / SHARES, self.rules.source_rows);
            let row_bytes = memory_size(&records) / records.len() + BYTES_PER_ROW;
            self.rows_per_partition = (share / row_bytes).max(rows.div_ceil(MAX_PARTITIONS));
            let count = rows.div_ceil(self.rows_per_partition);
            self.sides = Some([(); 2].map(|()| Partitions::new(count, share)));
        }
        self.push(0, records)
    }

    pub fn add_stored(&mut self, batch: &Batch) -> Result<()> {
        let records = records_of(batch, &self.rules, None)?;
        let addresses = Records::of(&records).addresses.iter().zip(self.stored_rows..);
        let starts =
            addresses.filter(|&(_, number)| number > 0 && number % self.rows_per_partition == 0);
        self.window_starts.extend(starts.map(|(&address, _)| address));
        self.stored_rows += records.len();
        self.push(1, records)
    }

    /// Resolves the next partition, and gives the rows that a patch inserts from it. Gives `None`
    /// once all are resolved.
    pub fn resolve_next(&mut self) -> Result<Option<Batch>> {
        while let Some([source, stored]) = &mut self.sides
            && self.next_partition < source.count()
        {
            let (source, stored) =
                (source.take(self.next_partition)?, stored.take(self.next_partition)?);
            self.next_partition += 1;
            let Some(source) = source else { continue };
            let (source, stored) = (Records::of(&source), stored.as_ref().map(Records::of));
            let Patched { inserts, patches } =
                resolve(&source, stored.as_ref(), &self.rules, &mut self.outcome)?;
            let Outcome { deleted, patched, dropped, .. } = &mut self.outcome;
            [deleted, patched, dropped].into_iter().for_each(Addresses::end_partition);
            if !patches.is_empty() {
                let limit = self.rules.memory_limit / SHARES;
                let new = || Patches::new(std::mem::take(&mut self.window_starts), limit);
                self.patches.get_or_insert_with(new).push(patches)?;
            }
            return Ok(Some(inserts));
        }
        self.sides = None;
        Ok(None)
    }

    /// Gives stored rows with their patches applied, and without their addresses.
    pub fn apply_patches(&mut self, stored: &Batch) -> Result<Batch> {
        self.patches.as_mut().expect("a row is patched").apply(stored, &self.rules.columns)
    }

    fn push(&mut self, side: usize, records: Batch) -> Result<()> {
        let Some(sides) = &mut self.sides else { return Ok(()) };
        let (keys, count) = (Records::of(&records).keys.clone(), sides[side].count() as u64);
        sides[side].push(records, |row| (self.hasher.hash_one(keys.value(row)) % count) as usize)
    }
}
