//! Divides the memory limit of a build among its steps.

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use lancewright_file::{Result, runtime};

const MIN_TASK_BYTES: usize = 64 << 10;

/// Larger inputs would leave the CPU's cache, and keep a thread from other writes for too long.
const MAX_TASK_BYTES: usize = 4 << 20;

/// The memory that a task takes while it runs, as a multiple of its input.
const TASK_EXPANSION: usize = 6;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The input of one task on the thread pool, and the size of a page.
    pub(crate) task_bytes: usize,
    /// The most tasks that one step runs at once.
    pub(crate) tasks: usize,
    /// The finished runs or sampled vectors that stay in memory. The rest spill to a temporary file.
    pub(crate) held_bytes: usize,
}

impl Limits {
    pub fn new(memory_limit: usize) -> Self {
        let task_bytes = (memory_limit / 64).clamp(MIN_TASK_BYTES, MAX_TASK_BYTES);
        let tasks = memory_limit / 3 / (task_bytes * TASK_EXPANSION);
        Self {
            task_bytes,
            tasks: tasks.clamp(1, runtime::threads() + 1),
            held_bytes: memory_limit / 4,
        }
    }

    /// Runs `work` on the thread pool for each input, and gives the outputs in the same order.
    pub(crate) fn in_parallel<'a, In: Send + 'static, Out: Send + 'static>(
        self,
        inputs: BoxStream<'a, Result<In>>,
        work: impl Fn(In) -> Result<Out> + Clone + Send + 'static,
    ) -> BoxStream<'a, Result<Out>> {
        let start = move |input| {
            let work = work.clone();
            runtime::spawn(async move { work(input) })
        };
        inputs.map_ok(start).try_buffered(self.tasks).boxed()
    }
}
