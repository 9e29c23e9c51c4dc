//! Writes batches to data files: pages are encoded in parallel while earlier ones are written.

mod budget;
mod container;
mod data_file;
mod format;
mod leaf_buffer;
mod page_scheduler;
mod pages;
mod sink;
mod upstream;

use std::sync::{Arc, Mutex, atomic::Ordering::Relaxed};

use arrow_array::Array;

pub use budget::Budget;
pub use data_file::WrittenFile;
pub use format::Format;
pub use sink::{Destination, Folder, Sink};

use self::{budget::BudgetUse, data_file::Status, page_scheduler::PageScheduler};
use crate::{
    Error, Result, Schema,
    arrays::Batch,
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
    /// Rows that were pushed when there was no room for them.
    backlog: Option<Batch>,
    /// Dropped when the writer ends, since JavaScript may keep it for long afterwards.
    budget_use: Option<BudgetUse>,
}

impl Writer {
    pub fn new(settings: Settings, schema: Arc<Schema>) -> Self {
        let status = Arc::new(Status::default());
        let page_scheduler = PageScheduler::new(settings.clone(), schema, status.clone());
        let budget_use = Some(BudgetUse::new(settings.budget.clone()));
        let state = Mutex::new(State { page_scheduler, backlog: None, budget_use });
        Self { state, status, settings, closing: Default::default() }
    }

    pub fn bytes_written(&self) -> u64 {
        self.status.bytes.load(Relaxed)
    }

    /// Changes the schema for later batches. `schema` must have every field of the current one.
    pub fn evolve_schema(&self, schema: Arc<Schema>) -> Result<()> {
        self.check()?;
        lock(&self.state).page_scheduler.evolve_schema(schema)
    }

    /// Adds rows, which must conform to the schema. Returns false if the memory budget is full, and
    /// the caller must then await [`Self::drain`] before any other call.
    pub fn push(&self, batch: Batch) -> Result<bool> {
        let mut state = lock(&self.state);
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

    /// Flushes the buffered rows, and waits until every file is complete.
    pub async fn finish(&self) -> Result<Vec<WrittenFile>> {
        self.drain().await?;
        let _closing = self.closing.lock().await;
        let files = {
            let mut state = lock(&self.state);
            state.page_scheduler.end_file();
            std::mem::take(&mut state.page_scheduler.files)
        };
        let (names, tasks): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        let written: Result<Vec<_>> = futures::future::join_all(tasks).await.into_iter().collect();
        lock(&self.state).budget_use = None;
        let written = self.check().and(written);
        if written.is_err() {
            for (number, name) in names.iter().enumerate() {
                self.settings.destination_of(number).discard(name);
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
        let files = std::mem::take(&mut state.page_scheduler.files);
        let settings = self.settings.clone();
        async move {
            for (number, (name, task)) in files.into_iter().enumerate() {
                let _ = task.await;
                settings.destination_of(number).discard(&name);
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.status.failure.set(Error::closed());
        runtime::spawn_detached(self.abandon());
    }
}
