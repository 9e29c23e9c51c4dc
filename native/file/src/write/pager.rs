//! Buffers rows by leaf column, and decides where pages and files end, independently of batch
//! boundaries. It only slices arrays and starts tasks, so it is cheap enough for the JavaScript
//! thread.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{Array, ArrayRef, NullArray};
use lance_file::version::ConcreteFileVersion;

use super::{
    Settings,
    budget::Gauge,
    data_file::{DataFile, Ending, Pages, Status, WrittenFile},
    pages,
    strand::{self, Shape, Strand},
};
use crate::{
    Result, Schema,
    arrays::{Batch, rows_within},
    runtime::{self, Task},
};

/// The least memory that is reserved for a file while it is being closed.
const OPEN_FILE_BYTES: usize = 1 << 20;

/// A file's size is known only once its pages are encoded. So rows are accepted, buffered and
/// encoded in steps of `max_bytes / FILE_SHARES`, which ends a file close below its size limit.
const FILE_SHARES: usize = 16;

pub struct Pager {
    settings: Settings,
    status: Arc<Status>,
    /// The memory of this writer's pages that are being encoded or written.
    pub in_flight: Arc<Gauge>,
    schema: Arc<Schema>,
    schema_number: usize,
    strands: Vec<Strand>,
    next_key: usize,
    open: Option<DataFile>,
    rows_in_file: usize,
    /// Every file started so far.
    pub files: Vec<(String, Task<WrittenFile>)>,
}

impl Pager {
    pub fn new(settings: Settings, schema: Arc<Schema>, status: Arc<Status>) -> Self {
        let mut pager = Self {
            in_flight: Gauge::new(settings.max_bytes / FILE_SHARES),
            settings,
            status,
            schema,
            schema_number: 0,
            strands: Vec::new(),
            next_key: 0,
            open: None,
            rows_in_file: 0,
            files: Vec::new(),
        };
        pager.strands = pager.fresh_strands(&pager.schema.clone());
        pager
    }

    pub fn is_full(&self) -> bool {
        self.in_flight.is_full() || self.settings.budget.in_flight.is_full()
    }

    /// Buffers as many leading rows of `batch` as fit, and returns their number. `batch` must have
    /// the current schema.
    pub fn take(&mut self, batch: &Batch) -> Result<usize> {
        let Settings { max_rows, max_bytes, ref budget, format, .. } = self.settings;
        let gathered = self.gathered();
        // The unwritten bytes are read before the written ones, so a page that is written in
        // between is counted twice rather than missed.
        let unwritten = gathered + self.in_flight.bytes();
        let written = self.open.as_ref().map_or(0, DataFile::written) as usize;
        let room = max_bytes.saturating_sub(written + unwritten);
        if self.rows_in_file > 0 && rows_within(&batch.slice(0, 1), room) == 0 {
            self.end_file();
            return Ok(0);
        }

        let step = room.min(self.in_flight.limit).min(budget.in_flight.limit / 2);
        let rows = rows_within(batch, step).clamp(1, max_rows - self.rows_in_file);
        let taken = batch.slice(0, rows);
        let arrays = strand::split(&self.schema.stored.fields, taken.columns(), format.version)?;
        for (strand, (_, array)) in self.strands.iter_mut().zip(arrays) {
            strand.gather(array);
        }
        self.rows_in_file += rows;

        if self.rows_in_file == max_rows {
            self.end_file();
        } else {
            self.page_full_strands();
        }
        Ok(rows)
    }

    /// Changes to a schema that has more fields, or types for fields that were all null. The open
    /// file takes the new schema if it can, so that columns which appear late do not cause small
    /// files.
    pub fn grow(&mut self, schema: Arc<Schema>) {
        let mut strands = self.fresh_strands(&schema);
        if self.rows_in_file > 0 && !self.carry_over(&mut strands) {
            self.end_file();
            strands = self.fresh_strands(&schema);
        }
        self.strands = strands;
        self.schema = schema;
        self.schema_number += 1;
    }

    pub fn end_file(&mut self) {
        if self.rows_in_file == 0 {
            return;
        }
        // An object store's upload may hold the end of a file in memory until the file is closed.
        let in_flight = self.settings.budget.in_flight.clone();
        let size = self.open.as_ref().map_or(0, DataFile::written) as usize + self.gathered();
        let closing_bytes = size.min(in_flight.limit / 2).max(OPEN_FILE_BYTES);
        self.page_largest(0, 0);
        let ending = Ending {
            schema: self.schema.clone(),
            schema_number: self.schema_number,
            strands: self.strands.iter().map(|strand| (strand.key, strand.shape.clone())).collect(),
            rows: std::mem::take(&mut self.rows_in_file) as u64,
            _held: in_flight.hold(closing_bytes),
        };
        self.open.take().expect("paging the rows opened a file").end(ending);
        self.strands.iter_mut().for_each(|strand| strand.paged_rows = 0);
    }

    /// Drops the buffered rows, and abandons the open file.
    pub fn abandon(&mut self) {
        self.strands.clear();
        self.open = None;
        self.rows_in_file = 0;
    }

    fn gathered(&self) -> usize {
        self.strands.iter().map(|strand| strand.held.bytes()).sum()
    }

    fn page_full_strands(&mut self) {
        let budget = self.settings.budget.clone();
        self.page_largest(budget.page_bytes, 0);
        let gathered = self.gathered();
        if budget.gathered.is_full() || gathered > self.in_flight.limit * 2 {
            self.page_largest(0, gathered - (gathered / 4).min(budget.in_flight.limit));
        }
    }

    /// Encodes a page from each leaf buffer of at least `least` bytes, largest first, until only
    /// `keep` bytes stay buffered.
    fn page_largest(&mut self, least: usize, keep: usize) {
        let size = |index: &usize| self.strands[*index].held.bytes();
        let mut full: Vec<_> =
            (0..self.strands.len()).filter(|i| size(i) >= least.max(1)).collect();
        full.sort_by_key(|index| std::cmp::Reverse(size(index)));
        let mut gathered = self.gathered();
        for index in full {
            if gathered <= keep {
                break;
            }
            gathered -= self.strands[index].held.bytes();
            self.page(index);
        }
    }

    fn page(&mut self, index: usize) {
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

        let strand = &mut self.strands[index];
        let (arrays, bytes) = (std::mem::take(&mut strand.gathered), strand.held.bytes());
        let first_row = strand.paged_rows;
        strand.paged_rows += arrays.iter().map(|array| array.len() as u64).sum::<u64>();
        strand.held.release();
        file.send(Pages {
            strand: strand.key,
            held: [self.in_flight.hold(bytes), budget.in_flight.hold(bytes)],
            task: runtime::spawn(pages::encode(strand.shape.clone(), arrays, first_row, format)),
        });
    }

    fn fresh_strands(&mut self, schema: &Schema) -> Vec<Strand> {
        let shapes = Shape::all_in(&schema.stored, self.settings.format.version);
        let keys = self.next_key..;
        self.next_key += shapes.len();
        let gauge = &self.settings.budget.gathered;
        shapes
            .into_iter()
            .zip(keys)
            .map(|(shape, key)| Strand::new(Arc::new(shape), key, gauge))
            .collect()
    }

    /// Fills the new schema's `leaves` with the open file's rows so far. Returns false if a leaf
    /// whose type has changed needs rows that are already in pages, or if the nulls for new leaves
    /// would not fit the memory budget.
    fn carry_over(&self, strands: &mut [Strand]) -> bool {
        // A new struct would be null in the earlier rows, which 2.0 cannot store.
        if self.settings.format.version == ConcreteFileVersion::V2_0 {
            return false;
        }
        // A new field needs the validity of its enclosing struct, and any existing leaf inside that
        // struct has it.
        let mut by_prefix: HashMap<&[String], &Strand> = HashMap::new();
        for old in &self.strands {
            for depth in 1..=old.shape.path.len() {
                let known = by_prefix.entry(&old.shape.path[..depth]).or_insert(old);
                if known.paged_rows > 0 {
                    *known = old;
                }
            }
        }

        let nulls: [ArrayRef; 1] = [Arc::new(NullArray::new(self.rows_in_file))];
        let mut added = 0;
        for strand in strands {
            let path = &strand.shape.path;
            let arrays = match (1..=path.len())
                .rev()
                .find_map(|depth| by_prefix.get(&path[..depth]))
            {
                None => &nulls[..],
                Some(old) if old.shape.column.data_type() == strand.shape.column.data_type() => {
                    (strand.key, strand.paged_rows) = (old.key, old.paged_rows);
                    old.gathered.iter().for_each(|array| strand.gather(array.clone()));
                    continue;
                }
                Some(old) if old.paged_rows == 0 => &old.gathered[..],
                Some(_) => return false,
            };
            arrays.iter().for_each(|array| strand.gather(array.clone()));
            added += strand.held.bytes();
        }
        added <= self.settings.budget.gathered.limit / 2
    }
}
