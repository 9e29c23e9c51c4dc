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

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct Pool {
    pub threads: usize,
    /// The most threads for blocking calls, in addition to `threads`.
    pub waiting_threads: usize,
    pub stack_bytes: usize,
}

static POOL: OnceLock<Pool> = OnceLock::new();
static RUNTIME: OnceLock<Runtime> = OnceLock::new();

impl Pool {
    pub fn of(threads: usize) -> Self {
        // Decoders recurse once per level of nesting, in large frames.
        Self { threads, waiting_threads: threads, stack_bytes: 8 << 20 }
    }
}

/// Sets the size of the thread pool, and installs the panic hook. Only the first call has an
/// effect.
pub fn configure(pool: Pool) {
    POOL.get_or_init(|| {
        // Panics are reported as errors, so they need not also reach the application's stderr.
        std::panic::set_hook(Box::new(|_| {}));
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
pub fn detach(work: impl Future<Output = ()> + Send + 'static) {
    runtime().spawn(work);
}

/// Runs a blocking system call, such as `fsync`, without occupying a worker thread.
pub fn wait_on<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Task<T> {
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

fn pool() -> &'static Pool {
    POOL.get_or_init(|| Pool::of(std::thread::available_parallelism().map_or(1, usize::from)))
}

fn runtime() -> &'static Runtime {
    RUNTIME.get_or_init(|| {
        Builder::new_multi_thread()
            .thread_name("lancewright")
            .thread_stack_size(pool().stack_bytes)
            .worker_threads(threads())
            .max_blocking_threads(pool().waiting_threads)
            .enable_time()
            .build()
            .expect("the system lets the process start threads")
    })
}
