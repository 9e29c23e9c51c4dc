// Parallel jobs. The command, SQL, Ray and workers import this layer only through this file.
export { Executor, type Job, type JobRun, STOP_GRACE_MS, aModule, moduleUrl } from './executor.js';
export { asJson } from './map-parts.js';
export type { ThreadMessage } from './thread-executor.js';
export { type Assignment, type PartEvent, type PartOutcome, type Task, fromWire, toWire } from './wire.js';
