import { randomUUID } from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { REAL_SLEEPER, type Sleeper } from '../async/retry.js';

/** A process's clocks and source of ids. A simulation gives each of its processes one, so that a seed replays a run. */
export interface Environment extends Sleeper {
  /** The wall clock, in epoch milliseconds. It can jump either way. */
  readonly now: () => number;
  /** Milliseconds on a clock that never jumps, but stands still while the machine is suspended. */
  readonly monotonic: () => number;
  readonly uuid: () => string;
}

/** The real clocks and random ids. */
export const PROCESS: Environment = {
  ...REAL_SLEEPER,
  now: () => Date.now(),
  monotonic: () => performance.now(),
  uuid: () => randomUUID(),
};

/** Gives a function that tells the milliseconds since this call, by whichever clock has moved further. */
export function stopwatch({ now, monotonic }: Environment): () => number {
  const [wall, steady] = [now(), monotonic()];
  return () => Math.max(Math.abs(now() - wall), monotonic() - steady);
}
