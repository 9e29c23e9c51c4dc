import { setTimeout } from 'node:timers/promises';
import { onAbort } from './abort.js';

/** The timer and the randomness for pauses between attempts. A simulation replaces them with its own. */
export interface Sleeper {
  /** Gives a random number of at least 0 and less than 1. */
  readonly random: () => number;
  /** Resolves after `ms`, or as soon as `signal` aborts. */
  readonly sleep: (ms: number, signal?: AbortSignal) => Promise<void>;
}

export const REAL_SLEEPER: Sleeper = {
  random: () => Math.random(),
  async sleep(ms, signal) {
    if (signal?.aborted) return;
    // Many requests may pause on one signal, and each timer would add a listener to it.
    const stop = new AbortController();
    const unsubscribe = onAbort(signal, () => stop.abort());
    await setTimeout(ms, undefined, { signal: stop.signal }).catch(() => {});
    unsubscribe();
  },
};

/** When and how often {@link retry} tries again. */
export interface RetryPolicy {
  /** The most attempts to make. Default: no limit. */
  readonly attempts?: number;
  /** Whether to try again after `error`. `failures` is the number of failed attempts, including this one. */
  readonly when: (error: unknown, failures: number) => boolean | Promise<boolean>;
  /** The mean pause after this many failures. Jitter makes each pause 0.5 to 1.5 times that. Default: no pause. */
  readonly pauseMs?: (failures: number) => number;
  /** Ends a pause early. It does not stop the retries: the attempt or `when` must check it. */
  readonly signal?: AbortSignal;
  readonly sleeper?: Sleeper;
}

/** Calls `attempt` until it resolves, and rejects with its last error once the policy gives up. */
export async function retry<T>(policy: RetryPolicy, attempt: (failures: number) => Promise<T>): Promise<T> {
  const { attempts = Infinity, when, pauseMs, signal, sleeper = REAL_SLEEPER } = policy;
  for (let failures = 0; ;) {
    try {
      return await attempt(failures);
    } catch (error) {
      if (++failures >= attempts || !(await when(error, failures))) throw error;
    }
    const mean = pauseMs?.(failures) ?? 0;
    if (mean > 0) await sleeper.sleep(mean * (0.5 + sleeper.random()), signal);
  }
}

/** A `pauseMs` for exponential backoff: it starts at `firstMs`, and doubles up to `maxMs`. */
export function exponential(firstMs: number, maxMs = Infinity): (failures: number) => number {
  return (failures) => Math.min(maxMs, firstMs * 2 ** (failures - 1));
}
