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

/** The most items between two readings of the clock, and the time below which that interval may double. */
const MAX_STRIDE = 64;
const QUICK_MS = 0.05;

/** {@link isYieldDue} for a loop over single items, which may each take less time than reading the clock. */
export class ItemClock {
  #stride = 1;
  #left = 1;
  #last = 0;

  isYieldDue(): boolean {
    if (--this.#left > 0) return false;
    const now = performance.now();
    this.#left = this.#stride = now - this.#last < QUICK_MS ? Math.min(this.#stride * 2, MAX_STRIDE) : 1;
    this.#last = now;
    return now >= deadline;
  }
}
