// Shares the JavaScript thread between our loops and the application.
import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';

/** How long all our loops together may run before the event loop gets a turn. */
const SLICE_MS = 2;

let deadline = 0;
let nextTurn: Promise<void> | undefined;

/** Whether the caller should await {@link yieldToEventLoop} before it does more work. */
export function isYieldDue(): boolean {
  return performance.now() >= deadline;
}

/** Resolves after timers and I/O have had a turn, which awaiting a settled promise does not give them. */
export function yieldToEventLoop(): Promise<void> {
  return (nextTurn ??= new Promise((resolve) => {
    setImmediate(() => {
      nextTurn = undefined;
      deadline = performance.now() + SLICE_MS;
      resolve();
    });
  }));
}
