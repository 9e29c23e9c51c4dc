import { setTimeout } from 'node:timers/promises';

/** The time and the randomness that a pause takes, which a simulation replaces. */
export interface Sleeper {
  /** From 0 up to 1. */
  readonly random: () => number;
  /** Resolves after `ms`, or as soon as `signal` aborts. */
  readonly sleep: (ms: number, signal?: AbortSignal) => Promise<void>;
}

export const REAL_SLEEPER: Sleeper = {
  random: () => Math.random(),
  sleep: (ms, signal) => setTimeout(ms, undefined, { signal }).catch(() => {}),
};

export interface RetryPolicy {
  /** The most attempts to make. Default: no limit. */
  readonly attempts?: number;
  /** Whether to go on after this failure. `failures` counts it too. */
  readonly when: (error: unknown, failures: number) => boolean | Promise<boolean>;
  /** The mean pause after so many failures. Each pause is from half to one and a half times that. Default: none. */
  readonly pauseMs?: (failures: number) => number;
  /** Cuts a pause short. Heeding it further is up to the attempt. */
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

/** Pauses that double from `firstMs` up to `maxMs`. */
export function exponential(firstMs: number, maxMs = Infinity): (failures: number) => number {
  return (failures) => Math.min(maxMs, firstMs * 2 ** (failures - 1));
}
