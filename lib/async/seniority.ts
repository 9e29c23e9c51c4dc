// Lets the oldest of many busy writes run first. Hundreds that took turns would all hold buffers at once, and
// with so little memory each, they would write tiny pages.
import { performance } from 'node:perf_hooks';
import { yieldToEventLoop } from './yielding.js';

/** The number of writes that get a share of each turn of the event loop. */
const MIN_RUNNING = 8;

/** A write that has been next in line for this long, for each running one, joins them. So none starves. */
const PATIENCE_MS = 100;

interface Waiter {
  readonly rank: number;
  readonly resume: () => void;
}

let nextRank = 0;
/** Sorted by rank. */
const waiting: Waiter[] = [];
let running = MIN_RUNNING;
let nextInLine = { rank: -1, since: 0 };

/** A rank behind all earlier ones. */
export function newRank(): number {
  return nextRank++;
}

/**
 * Like `yieldToEventLoop`, but waits for further turns while too many of a lower rank are waiting too. Only those
 * that are ready to run count, so one that waits for its source holds up no other.
 */
export function yieldByRank(rank: number): Promise<void> {
  if (waiting.length === 0) void yieldToEventLoop().then(resumeOldest);
  return new Promise((resume) => {
    const later = waiting.findIndex((waiter) => waiter.rank > rank);
    waiting.splice(later < 0 ? waiting.length : later, 0, { rank, resume });
  });
}

function resumeOldest(): void {
  const [next, now] = [waiting[running], performance.now()];
  if (waiting.length <= MIN_RUNNING) running = MIN_RUNNING;
  else if (next?.rank !== nextInLine.rank) nextInLine = { rank: next?.rank ?? -1, since: now };
  else if (now - nextInLine.since > running * PATIENCE_MS) running++;
  for (const { resume } of waiting.splice(0, running)) resume();
  if (waiting.length > 0) void yieldToEventLoop().then(resumeOldest);
}
