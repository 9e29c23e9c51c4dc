//! Buffers rows by leaf column, and decides where pages and files end, independently of batch
//! boundaries. It only slices arrays and starts tasks, so it is cheap enough for the JavaScript
//! thread.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{Array, ArrayRef, NullArray};
use lance_file::version::ConcreteFileVersion;

use super::{
    Settings,
    budget::MemoryPool,
    data_file::{DataFile, FileEnd, Pages, Status, WrittenFile},
    leaf_buffer::{self, LeafBuffer, LeafSchema},
    pages,
};
use crate::{
    Result, Schema,
    arrays::{Batch, rows_within},
    runtime::{self, Task},
    schema::has_blob,
};

/// The least memory that is reserved for a file while it is being closed.
const OPEN_FILE_BYTES: usize = 1 << 20;

/// A file's size is known only once its pages are encoded. So rows are accepted, buffered and
/// encoded in steps of `max_bytes / FILE_SHARES`, which ends a file close below its size limit.
const FILE_SHARES: usize = 16;

pub struct PageScheduler {
    settings: Settings,
    status: Arc<Status>,
    /// The memory of this writer's pages that are being encoded or written.
    pub in_flight: Arc<MemoryPool>,
    schema: Arc<Schema>,
    schema_number: usize,
    leaves: Vec<LeafBuffer>,
    next_id: usize,
    open: Option<DataFile>,
    rows_in_file: usize,
    /// The number of the next rows that must go into the open file, whatever its size.
    promised_rows: usize,
    /// Every file started so far.
    pub files: Vec<(String, Task<WrittenFile>)>,
}

impl PageScheduler {
    pub fn new(settings: Settings, schema: Arc<Schema>, status: Arc<Status>) -> Self {
        let mut page_scheduler = Self {
            in_flight: MemoryPool::new(settings.max_bytes / FILE_SHARES),
            settings,
            status,
            schema,
            schema_number: 0,
            leaves: Vec::new(),
            next_id: 0,
            open: None,
            rows_in_file: 0,
            promised_rows: 0,
            files: Vec::new(),
        };
        page_scheduler.leaves = page_scheduler.new_leaves(&page_scheduler.schema.clone());
        page_scheduler
    }

    pub fn is_full(&self) -> bool {
        self.in_flight.is_full() || self.settings.budget.in_flight.is_full()
    }

    /// Buffers as many leading rows of `batch` as fit, and returns their number. `batch` must have
    /// the current schema.
    pub fn take(&mut self, batch: &Batch) -> Result<usize> {
        if self.promised_rows == 0 && self.end_file_if_full(batch) {
            return Ok(0);
        }
        let room = if self.promised_rows == 0 { self.room() } else { usize::MAX };
        let Settings { max_rows, ref budget, format, .. } = self.settings;
        let step = room.min(self.in_flight.limit()).min(budget.in_flight.limit() / 2);
        let null_bytes: usize = self.leaves.iter().map(|leaf| leaf.leaf_schema.null_bytes()).sum();
        let rows = rows_within(batch, step).min(step / null_bytes.max(1));
        let rows = rows.clamp(1, max_rows - self.rows_in_file);
        let taken = batch.slice(0, rows);
        let arrays =
            leaf_buffer::split(&self.schema.stored.fields, taken.columns(), format.version)?;
        for (leaf, (_, array)) in self.leaves.iter_mut().zip(arrays) {
            leaf.push(array)?;
        }
        self.rows_in_file += rows;
        self.promised_rows = self.promised_rows.saturating_sub(rows);

        if self.rows_in_file == max_rows {
            self.end_file();
        } else {
            self.flush_full_leaves();
        }
        Ok(rows)
    }

    /// Promises leading rows of `batch` a place in one file, because their blobs must be written
    /// beside it first. Returns the file's number and the number of rows.
    pub fn promise_room(&mut self, batch: &Batch) -> (usize, usize) {
        self.end_file_if_full(batch);
        let most = self.settings.max_rows - self.rows_in_file;
        self.promised_rows = rows_within(batch, self.room()).clamp(1, most);
        (self.files.len() - usize::from(self.open.is_some()), self.promised_rows)
    }

    /// Changes to a schema that has more fields, or types for fields that were all null. The open
    /// file takes the new schema if it can, so that columns which appear late do not cause small
    /// files.
    pub fn evolve_schema(&mut self, schema: Arc<Schema>) -> Result<()> {
        let mut leaves = self.new_leaves(&schema);
        if self.rows_in_file > 0 && !self.carry_over(&mut leaves)? {
            self.end_file();
            leaves = self.new_leaves(&schema);
        }
        self.leaves = leaves;
        self.schema = schema;
        self.schema_number += 1;
        Ok(())
    }

    pub fn end_file(&mut self) {
        if self.rows_in_file == 0 {
            return;
        }
        // An object store's upload may hold the end of a file in memory until the file is closed.
        let in_flight = self.settings.budget.in_flight.clone();
        let size = self.open.as_ref().map_or(0, DataFile::written) as usize + self.buffered();
        let closing_bytes = size.min(in_flight.limit() / 2).max(OPEN_FILE_BYTES);
        self.flush_largest(|_| true, 0);
        let file_end = FileEnd {
            schema: self.schema.clone(),
            schema_number: self.schema_number,
            leaves: self.leaves.iter().map(|leaf| (leaf.id, leaf.leaf_schema.clone())).collect(),
            rows: std::mem::take(&mut self.rows_in_file) as u64,
            _reservation: in_flight.reserve(closing_bytes),
        };
        self.open.take().expect("paging the rows opened a file").end(file_end);
        self.leaves.iter_mut().for_each(|leaf| leaf.flushed_rows = 0);
    }

    /// Drops the buffered rows, and abandons the open file.
    pub fn abandon(&mut self) {
        self.leaves.clear();
        self.open = None;
        self.rows_in_file = 0;
    }

    /// The bytes that the open file may still take.
    fn room(&self) -> usize {
        // The unwritten bytes are read before the written ones, so a page that is written in
        // between is counted twice rather than missed.
        let unwritten = self.buffered() + self.in_flight.bytes();
        let written = self.open.as_ref().map_or(0, DataFile::written) as usize;
        self.settings.max_bytes.saturating_sub(written + unwritten)
    }

    /// Ends the open file if it has no room for the first row of `batch`, and returns whether it did.
    fn end_file_if_full(&mut self, batch: &Batch) -> bool {
        let is_full = self.rows_in_file > 0 && rows_within(&batch.slice(0, 1), self.room()) == 0;
        if is_full {
            self.end_file();
        }
        is_full
    }

    fn buffered(&self) -> usize {
        self.leaves.iter().map(|leaf| leaf.reservation.bytes()).sum()
    }

    fn flush_full_leaves(&mut self) {
        let budget = self.settings.budget.clone();
        self.flush_largest(|leaf| leaf.is_full(budget.page_bytes), 0);
        let buffered = self.buffered();
        if budget.buffered.is_full() || buffered > self.in_flight.limit() * 2 {
            self.flush_largest(|_| true, buffered - (buffered / 4).min(budget.in_flight.limit()));
        }
    }

    /// Encodes a page from each leaf buffer that `is_wanted`, largest first, until only
    /// `keep` bytes stay buffered.
    fn flush_largest(&mut self, is_wanted: impl Fn(&LeafBuffer) -> bool, keep: usize) {
        let size = |index: &usize| self.leaves[*index].reservation.bytes();
        let is_ready = |index: &usize| size(index) > 0 && is_wanted(&self.leaves[*index]);
        let mut full: Vec<_> = (0..self.leaves.len()).filter(is_ready).collect();
        full.sort_by_key(|index| std::cmp::Reverse(size(index)));
        let mut buffered = self.buffered();
        for index in full {
            if buffered <= keep {
                break;
            }
            buffered -= self.leaves[index].reservation.bytes();
            self.flush(index);
        }
    }

    fn flush(&mut self, index: usize) {
        let Settings { ref name_prefix, ref budget, format, .. } = self.settings;
        let file = self.open.get_or_insert_with(|| {
            let name = format!("{name_prefix}{}.lance", self.files.len());
            let (file, task) = DataFile::start(
                name.clone(),
                self.settings.destination_of(self.files.len()).clone(),
                format.version,
                self.status.clone(),
            );
            self.files.push((name, task));
            file
        });

        let leaf = &mut self.leaves[index];
        let (arrays, bytes) = (std::mem::take(&mut leaf.buffered), leaf.reservation.bytes());
        let first_row = leaf.flushed_rows;
        leaf.flushed_rows += arrays.iter().map(|array| array.len() as u64).sum::<u64>();
        leaf.reservation.release();
        file.send(Pages {
            leaf: leaf.id,
            reservation: [self.in_flight.reserve(bytes), budget.in_flight.reserve(bytes)],
            task: runtime::spawn(pages::encode(
                leaf.leaf_schema.clone(),
                arrays,
                first_row,
                format,
            )),
        });
    }

    fn new_leaves(&mut self, schema: &Schema) -> Vec<LeafBuffer> {
        let leaf_schemas = LeafSchema::all_in(&schema.stored, self.settings.format);
        let ids = self.next_id..;
        self.next_id += leaf_schemas.len();
        let pool = &self.settings.budget.buffered;
        leaf_schemas
            .into_iter()
            .zip(ids)
            .map(|(leaf_schema, id)| LeafBuffer::new(Arc::new(leaf_schema), id, pool))
            .collect()
    }

    /// Fills the new schema's `leaves` with the open file's rows so far. Returns false if a leaf
    /// whose type has changed needs rows that are already in pages, or if the nulls for new leaves
    /// would not fit the memory budget.
    fn carry_over(&self, leaves: &mut [LeafBuffer]) -> Result<bool> {
        // A new struct would be null in the earlier rows, which 2.0 cannot store.
        if self.settings.format.version == ConcreteFileVersion::V2_0 {
            return Ok(false);
        }
        // The encoder of blob descriptors takes no nulls in their fields, which new leaves would have.
        let is_old = |leaf: &LeafBuffer| {
            self.leaves.iter().any(|old| old.leaf_schema.column == leaf.leaf_schema.column)
        };
        if leaves.iter().any(|leaf| has_blob(&leaf.leaf_schema.stored) && !is_old(leaf)) {
            return Ok(false);
        }
        // A new field needs the validity of its enclosing struct, and any existing leaf inside that
        // struct has it.
        let mut by_prefix: HashMap<&[String], &LeafBuffer> = HashMap::new();
        for old in &self.leaves {
            for depth in 1..=old.leaf_schema.path.len() {
                let known = by_prefix.entry(&old.leaf_schema.path[..depth]).or_insert(old);
                if known.flushed_rows > 0 {
                    *known = old;
                }
            }
        }

        let nulls: [ArrayRef; 1] = [Arc::new(NullArray::new(self.rows_in_file))];
        let mut added = 0;
        for leaf in leaves {
            let path = &leaf.leaf_schema.path;
            let arrays =
                match (1..=path.len()).rev().find_map(|depth| by_prefix.get(&path[..depth])) {
                    None => &nulls[..],
                    Some(old)
                        if old.leaf_schema.column.data_type()
                            == leaf.leaf_schema.column.data_type() =>
                    {
                        (leaf.id, leaf.flushed_rows) = (old.id, old.flushed_rows);
                        old.buffered.iter().try_for_each(|array| leaf.push(array.clone()))?;
                        continue;
                    }
                    Some(old) if old.flushed_rows == 0 => &old.buffered[..],
                    Some(_) => return Ok(false),
                };
            arrays.iter().try_for_each(|array| leaf.push(array.clone()))?;
            added += leaf.reservation.bytes();
        }
        Ok(added <= self.settings.budget.buffered.limit() / 2)
    }
}
