//! Memory accounting for writers that share one limit.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tokio::sync::Notify;

use crate::{Compression, runtime};

/// The target size of a page before encoding. It is large enough for dictionaries and symbol tables
/// to be worthwhile, and small enough for the CPU's cache.
const PAGE_BYTES: usize = 4 << 20;

/// The target size of a page with `Compression::Small`, so that one dictionary serves more rows.
const SMALL_FILE_PAGE_BYTES: usize = 16 << 20;

/// The pages in flight for each thread that keep the thread pool busy. More would only cost memory.
const PAGES_PER_THREAD: usize = 4;

/// The memory that the writes of one process share, unless one of them has a higher limit.
const PROCESS_BYTES: usize = 256 << 20;

/// The number of budgets that have an unfinished writer.
static BUDGETS_IN_USE: AtomicUsize = AtomicUsize::new(0);

/// Divides a memory limit among the stages of all writes that share it.
///
/// Three eighths are for buffered values that wait for their page to fill. A quarter is for pages in
/// flight, which are being encoded or written. The rest is left for the batch that is being filled,
/// the encoders' scratch space and the allocator's slack.
/// While other budgets are in use, each gets an equal share of the process's memory instead, if
/// that is less.
pub struct Budget {
    pub(super) page_bytes: usize,
    pub(super) buffered: Arc<MemoryPool>,
    pub(super) in_flight: Arc<MemoryPool>,
    writers: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize, compression: Compression) -> Self {
        let page_bytes = match compression {
            Compression::Small => (limit / 16).min(SMALL_FILE_PAGE_BYTES),
            _ => (limit / 32).min(PAGE_BYTES),
        };
        let in_flight = (limit / 4).min(page_bytes * PAGES_PER_THREAD * runtime::threads());
        let process = limit.max(PROCESS_BYTES);
        Self {
            page_bytes,
            buffered: MemoryPool::sharing(limit / 8 * 3, process / 8 * 3),
            in_flight: MemoryPool::sharing(in_flight, process / 4),
            writers: AtomicUsize::new(0),
        }
    }
}

/// Counts a budget as in use until this value is dropped.
pub(super) struct BudgetUse(Arc<Budget>);

impl BudgetUse {
    pub fn new(budget: Arc<Budget>) -> Self {
        if budget.writers.fetch_add(1, SeqCst) == 0 {
            BUDGETS_IN_USE.fetch_add(1, SeqCst);
        }
        Self(budget)
    }
}

impl Drop for BudgetUse {
    fn drop(&mut self) {
        if self.0.writers.fetch_sub(1, SeqCst) == 1 {
            BUDGETS_IN_USE.fetch_sub(1, SeqCst);
        }
    }
}

/// Counts reserved bytes against a limit. Reserving never fails, so callers wait for room first.
pub(super) struct MemoryPool {
    own_limit: usize,
    /// The limit of all pools of this kind in the process together.
    process_limit: usize,
    bytes: AtomicUsize,
    released: Notify,
}

impl MemoryPool {
    pub fn new(limit: usize) -> Arc<Self> {
        Self::sharing(limit, usize::MAX)
    }

    fn sharing(own_limit: usize, process_limit: usize) -> Arc<Self> {
        let (bytes, released) = Default::default();
        Arc::new(Self { own_limit, process_limit, bytes, released })
    }

    pub fn limit(&self) -> usize {
        self.own_limit.min(self.process_limit / BUDGETS_IN_USE.load(SeqCst).max(1)).max(1)
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(SeqCst)
    }

    pub fn is_full(&self) -> bool {
        self.bytes() >= self.limit()
    }

    pub fn reserve(self: &Arc<Self>, bytes: usize) -> MemoryReservation {
        let mut reservation = MemoryReservation { pool: self.clone(), bytes: 0 };
        reservation.add(bytes);
        reservation
    }

    pub async fn wait_for_room(&self) {
        loop {
            let released = self.released.notified();
            if !self.is_full() {
                return;
            }
            released.await;
        }
    }
}

/// Bytes that are reserved in a [`MemoryPool`] until this value is dropped.
pub(super) struct MemoryReservation {
    pool: Arc<MemoryPool>,
    bytes: usize,
}

impl MemoryReservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, bytes: usize) {
        self.pool.bytes.fetch_add(bytes, SeqCst);
        self.bytes += bytes;
    }

    pub fn release(&mut self) {
        self.pool.bytes.fetch_sub(std::mem::take(&mut self.bytes), SeqCst);
        self.pool.released.notify_waiters();
    }
}

impl Drop for MemoryReservation {
    fn drop(&mut self) {
        self.release();
    }
}
