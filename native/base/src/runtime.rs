//! The Tokio runtime on which an addon does all its background work.

use std::{
    pin::Pin,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
    task::{Context, Poll},
};

use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
};

use crate::{Error, Result, panics};

#[derive(Clone, Copy)]
pub struct PoolConfig {
    pub threads: usize,
    /// The most threads for blocking calls, in addition to `threads`.
    pub blocking_threads: usize,
    pub stack_bytes: usize,
}

static POOL: OnceLock<PoolConfig> = OnceLock::new();
static RUNTIME: OnceLock<Runtime> = OnceLock::new();

impl PoolConfig {
    pub fn of(threads: usize) -> Self {
        // Decoders recurse once per level of nesting, in large frames.
        Self { threads, blocking_threads: threads, stack_bytes: 8 << 20 }
    }
}

/// Sets the size of the thread pool, and installs the panic hook. Only the first call has an
/// effect.
pub fn configure(pool: PoolConfig) {
    POOL.get_or_init(|| {
        panics::install_hook();
        pool
    });
}

pub fn threads() -> usize {
    pool().threads
}

/// Starts `work` on the thread pool. Dropping the returned task cancels it.
pub fn spawn<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
    Task(runtime().spawn(work))
}

/// Starts `work` on the thread pool. It runs to completion and cannot be cancelled.
pub fn spawn_detached(work: impl Future<Output = ()> + Send + 'static) {
    runtime().spawn(work);
}

/// Runs a blocking system call, such as `fsync`, without occupying a worker thread.
pub fn spawn_blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Task<T> {
    Task(runtime().spawn_blocking(call))
}

/// Locks `mutex` even if a holder panicked: that panic has been reported to its own caller.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A handle to work on the thread pool. A panic in the work becomes an error, and dropping the
/// handle cancels the work.
pub struct Task<T>(JoinHandle<Result<T>>);

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map(|joined| {
            joined.map_err(|error| match error.try_into_panic() {
                Ok(payload) => Error::from_panic(payload.as_ref()),
                Err(_) => Error::closed(),
            })?
        })
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn pool() -> &'static PoolConfig {
    POOL.get_or_init(|| PoolConfig::of(std::thread::available_parallelism().map_or(1, usize::from)))
}

fn runtime() -> &'static Runtime {
    RUNTIME.get_or_init(|| {
        Builder::new_multi_thread()
            .thread_name("lancewright")
            .thread_stack_size(pool().stack_bytes)
            .worker_threads(threads())
            .max_blocking_threads(pool().blocking_threads)
            .enable_time()
            .build()
            .expect("the system lets the process start threads")
    })
}
