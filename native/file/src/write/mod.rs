//! Writes batches to data files: pages are encoded in parallel while earlier ones are written.

mod blob_files;
mod budget;
mod container;
mod data_file;
mod format;
mod index_file;
mod leaf_buffer;
mod page_scheduler;
mod pages;
mod sink;
mod upstream;

use std::{
    mem::take,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
};

use arrow_array::Array;
use arrow_buffer::Buffer;
use futures::future::{join, join_all};

pub use budget::Budget;
pub use data_file::WrittenFile;
pub use format::Format;
pub use index_file::IndexFile;
pub use sink::{Destination, Folder, Sink};

use self::{
    blob_files::BlobFiles, budget::BudgetUse, data_file::Status, page_scheduler::PageScheduler,
};
use crate::{
    Column, Error, Result, Schema,
    arrays::Batch,
    blobs::{self, Descriptor},
    runtime::{self, lock},
};

#[derive(Clone)]
pub struct Settings {
    /// Where files are created, round-robin.
    pub destinations: Vec<Arc<dyn Destination>>,
    /// The start of each file's name. The file's number and `.lance` follow.
    pub name_prefix: String,
    pub format: Format,
    pub max_rows: usize,
    pub max_bytes: usize,
    pub budget: Arc<Budget>,
}

impl Settings {
    fn destination_of(&self, file: usize) -> &Arc<dyn Destination> {
        &self.destinations[file % self.destinations.len()]
    }
}

/// Writes the data files of one write. After a failure, every call returns that failure. The files
/// are discarded unless [`Self::finish`] succeeds.
pub struct Writer {
    state: Mutex<State>,
    status: Arc<Status>,
    settings: Settings,
    /// Locked while file tasks are awaited, so that `abort` waits for a `finish` in progress.
    closing: tokio::sync::Mutex<()>,
}

struct State {
    page_scheduler: PageScheduler,
    blob_files: BlobFiles,
    /// The columns of the batches that are pushed, if any holds blobs.
    with_blobs: Option<Column>,
    /// Rows that were pushed when there was no room for them.
    backlog: Option<Batch>,
    /// Dropped when the writer ends, since JavaScript may keep it for long afterwards.
    budget_use: Option<BudgetUse>,
}

impl Writer {
    pub fn new(settings: Settings, schema: Arc<Schema>) -> Self {
        let status = Arc::new(Status::default());
        let (schema, with_blobs) = as_stored(schema);
        let page_scheduler = PageScheduler::new(settings.clone(), schema, status.clone());
        let blob_files = BlobFiles::new(settings.clone(), status.clone());
        let budget_use = Some(BudgetUse::new(settings.budget.clone()));
        let state =
            Mutex::new(State { page_scheduler, blob_files, with_blobs, backlog: None, budget_use });
        Self { state, status, settings, closing: Default::default() }
    }

    pub fn bytes_written(&self) -> u64 {
        self.status.bytes.load(Relaxed)
    }

    /// Changes the schema for later batches. `schema` must have every field of the current one.
    pub fn evolve_schema(&self, schema: Arc<Schema>) -> Result<()> {
        self.check()?;
        let (mut state, (schema, with_blobs)) = (lock(&self.state), as_stored(schema));
        state.with_blobs = with_blobs;
        state.page_scheduler.evolve_schema(schema)
    }

    /// Reserves room in one data file for the batch's first rows, and returns their number. Their blobs
    /// must lie beside that file, so the caller appends and ends one for each reference in those rows,
    /// and only then pushes the rows.
    pub fn reserve_rows(&self, batch: &Batch) -> Result<usize> {
        self.check()?;
        let mut state = lock(&self.state);
        let (file, rows) = state.page_scheduler.promise_room(batch);
        state.blob_files.set_data_file(file);
        Ok(rows)
    }

    /// Adds bytes to the blob for the next reference. Returns false as [`Self::push`] does.
    pub fn append_blob(&self, bytes: Buffer) -> Result<bool> {
        self.check()?;
        lock(&self.state).blob_files.append(bytes);
        Ok(!self.settings.budget.in_flight.is_full())
    }

    /// Ends the blob for the next reference, or takes an `external` one in its place.
    pub fn end_blob(&self, external: Option<Descriptor>) -> Result<()> {
        self.check()?;
        lock(&self.state).blob_files.end_referenced(external);
        Ok(())
    }

    /// Adds rows, which must conform to the schema. Returns false if the memory budget is full, and
    /// the caller must then await [`Self::drain`] before any other call.
    pub fn push(&self, mut batch: Batch) -> Result<bool> {
        self.check()?;
        let mut state = lock(&self.state);
        if let State { with_blobs: Some(root), blob_files, .. } = &mut *state {
            batch = blobs::with_descriptors(&batch, root, |blob| blob_files.store(blob))?;
        }
        assert!(state.backlog.is_none(), "the last push was drained");
        state.backlog = Some(batch);
        self.advance(&mut state)
    }

    /// Waits until the memory budget has had room for all pushed rows.
    pub async fn drain(&self) -> Result<()> {
        loop {
            let own = {
                let mut state = lock(&self.state);
                if self.advance(&mut state)? {
                    return Ok(());
                }
                state.page_scheduler.in_flight.clone()
            };
            own.wait_for_room().await;
            self.settings.budget.in_flight.wait_for_room().await;
        }
    }

    /// Waits until the memory budget has room for more bytes of a blob.
    pub async fn drain_blobs(&self) -> Result<()> {
        self.settings.budget.in_flight.wait_for_room().await;
        self.check()
    }

    /// Flushes the buffered rows, and waits until every file is complete.
    pub async fn finish(&self) -> Result<Vec<WrittenFile>> {
        self.drain().await?;
        let _closing = self.closing.lock().await;
        let (files, blob_files) = {
            let mut state = lock(&self.state);
            state.page_scheduler.end_file();
            state.blob_files.end_file();
            (take(&mut state.page_scheduler.files), take(&mut state.blob_files.files))
        };
        let (names, tasks): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        let (blobs, blob_tasks): (Vec<_>, Vec<_>) =
            blob_files.into_iter().map(|it| ((it.data_file, it.name, it.bytes), it.task)).unzip();
        let (written, stored) = join(join_all(tasks), join_all(blob_tasks)).await;
        lock(&self.state).budget_use = None;
        let stored = self.check().and(stored.into_iter().collect::<Result<()>>());
        let mut written = stored.and(written.into_iter().collect::<Result<Vec<_>>>());
        match &mut written {
            Ok(files) => blobs.iter().for_each(|&(file, _, bytes)| files[file].blobs.push(bytes)),
            Err(_) => {
                let blobs = blobs.into_iter().map(|(file, name, _)| (file, name));
                for (number, name) in names.into_iter().enumerate().chain(blobs) {
                    self.settings.destination_of(number).discard(&name);
                }
            }
        }
        written
    }

    /// Stops the work, and discards the files unless they were finished.
    pub async fn abort(&self) {
        let _ = self.status.failure.set(Error::closed());
        let _closing = self.closing.lock().await;
        self.abandon().await;
    }

    fn check(&self) -> Result<()> {
        self.status.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    fn advance(&self, state: &mut State) -> Result<bool> {
        loop {
            self.check()?;
            let Some(batch) = state.backlog.take().filter(|batch| !batch.is_empty()) else {
                return Ok(true);
            };
            if state.page_scheduler.is_full() {
                state.backlog = Some(batch);
                return Ok(false);
            }
            let taken = state.page_scheduler.take(&batch)?;
            state.backlog = (taken < batch.len()).then(|| batch.slice(taken, batch.len() - taken));
        }
    }

    /// Frees the buffered rows at once. The returned future waits for each file's task, and then
    /// removes the file.
    fn abandon(&self) -> impl Future<Output = ()> + use<> {
        let mut state = lock(&self.state);
        (state.backlog, state.budget_use) = (None, None);
        state.page_scheduler.abandon();
        state.blob_files.abandon();
        let (files, blob_files) =
            (take(&mut state.page_scheduler.files), take(&mut state.blob_files.files));
        let settings = self.settings.clone();
        async move {
            for (number, (name, task)) in files.into_iter().enumerate() {
                let _ = task.await;
                settings.destination_of(number).discard(&name);
            }
            for file in blob_files {
                let _ = file.task.await;
                settings.destination_of(file.data_file).discard(&file.name);
            }
        }
    }
}

/// The schema of the data files for `schema`, and its columns if they differ by having blobs.
fn as_stored(schema: Arc<Schema>) -> (Arc<Schema>, Option<Column>) {
    match schema.root.has_blob() {
        true => (Arc::new(schema.with_descriptors()), Some(schema.root.clone())),
        false => (schema, None),
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.status.failure.set(Error::closed());
        runtime::spawn_detached(self.abandon());
    }
}
