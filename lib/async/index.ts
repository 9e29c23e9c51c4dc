// Aborting, limiting and retrying asynchronous work. The command, SQL, Ray and workers import this layer only through this file.
export { onAbort } from './abort.js';
export { exponential, retry } from './retry.js';
export { inParallel } from './semaphore.js';
export { isYieldDue, yieldToEventLoop } from './yielding.js';
