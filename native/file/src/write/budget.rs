//! Counts the bytes that writers hold, so that they can keep to a limit together.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tokio::sync::Notify;

use crate::{Compression, runtime};

/// Large enough for dictionaries and symbol tables to pay, small enough to stay in the CPU's cache.
const PAGE_BYTES: usize = 4 << 20;

/// Where size counts for more than speed, one dictionary serves more rows.
const SMALL_FILE_PAGE_BYTES: usize = 16 << 20;

/// Pages per thread that keep the pool busy. More would cost memory and gain nothing.
const PAGES_PER_THREAD: usize = 4;

/// The memory of every write that shares one limit.
///
/// Half is for values that wait for their page to fill. A quarter is for pages on their way to the
/// file, and the last quarter for what encoding them needs.
pub struct Budget {
    pub(super) page_bytes: usize,
    pub(super) gathered: Arc<Gauge>,
    pub(super) in_flight: Arc<Gauge>,
}

impl Budget {
    pub fn new(limit: usize, compression: Compression) -> Self {
        let page_bytes = match compression {
            Compression::Small => (limit / 16).min(SMALL_FILE_PAGE_BYTES),
            _ => (limit / 32).min(PAGE_BYTES),
        };
        let in_flight = (limit / 4).min(page_bytes * PAGES_PER_THREAD * runtime::threads());
        Self { page_bytes, gathered: Gauge::new(limit / 2), in_flight: Gauge::new(in_flight) }
    }
}

/// A number of bytes with a limit. Adding never fails: the caller waits for room first.
pub(super) struct Gauge {
    pub limit: usize,
    bytes: AtomicUsize,
    released: Notify,
}

impl Gauge {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit.max(1), bytes: AtomicUsize::new(0), released: Notify::new() })
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(SeqCst)
    }

    pub fn is_full(&self) -> bool {
        self.bytes() >= self.limit
    }

    pub fn hold(self: &Arc<Self>, bytes: usize) -> Held {
        let mut held = Held { gauge: self.clone(), bytes: 0 };
        held.add(bytes);
        held
    }

    pub async fn room(&self) {
        loop {
            let released = self.released.notified();
            if !self.is_full() {
                return;
            }
            released.await;
        }
    }
}

/// Bytes that count toward a gauge until this is dropped.
pub(super) struct Held {
    gauge: Arc<Gauge>,
    bytes: usize,
}

impl Held {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, bytes: usize) {
        self.gauge.bytes.fetch_add(bytes, SeqCst);
        self.bytes += bytes;
    }

    pub fn release(&mut self) {
        self.gauge.bytes.fetch_sub(std::mem::take(&mut self.bytes), SeqCst);
        self.gauge.released.notify_waiters();
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.release();
    }
}
