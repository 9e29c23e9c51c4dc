import type { LanceError } from '../errors.js';
import { type IngestOptions, ingestRules } from '../ingest/options.js';
import { type Rules, aBoolean, aFunction, aLimit, aName, aWholeNumber, anObject } from '../options.js';
import type { Checkpoint } from '../transaction/options.js';

/** How an appender gathers, commits and tidies up. */
export interface AppenderOptions extends Pick<IngestOptions, 'newColumns' | 'newBases' | 'targetBases'> {
  /**
   * The longest that a row waits for its commit to start, unless the last commit is still running.
   * Longer gives fewer versions. Default 0, or 1,000 with a log.
   */
  readonly maxDelayMs?: number;
  /** A call that would take the uncommitted rows past this rejects with `LIMIT_EXCEEDED`. Default 128 MiB. */
  readonly maxPendingBytes?: number;
  /** A local folder for a write-ahead log. Calls then resolve once their rows are synced there. */
  readonly log?: string | URL;
  /** Whether it merges small fragments as it goes. Default true. */
  readonly compact?: boolean;
  /** Cleans up the versions that were replaced longer ago than this. By default it removes no history. */
  readonly retainMs?: number;
  /** How long `close` waits for a store that is failing, or for a merge. Default 30,000. */
  readonly closeTimeoutMs?: number;
  /** Hears of failures in background work. Default: a process warning. */
  readonly onError?: (error: LanceError) => unknown;
}

/** The options of one call. */
export interface AppendOptions {
  /** Saved with the rows. If it is the stored value already, they are not written again. */
  readonly checkpoint?: Checkpoint;
}

/** {@link AppenderOptions} with their defaults. */
export type AppenderSettings = AppenderOptions &
  Required<Pick<AppenderOptions, 'maxDelayMs' | 'maxPendingBytes' | 'compact' | 'closeTimeoutMs'>>;

/** What a timer can wait. */
const MAX_TIMER_MS = 2 ** 31 - 1;
/** A frame of the log is read back as one buffer. */
const MAX_LOGGED_BYTES = 1 << 30;

export const appenderRules: Rules<AppenderOptions> = {
  newColumns: ingestRules.newColumns,
  newBases: ingestRules.newBases,
  targetBases: ingestRules.targetBases,
  maxDelayMs: aWholeNumber(0, MAX_TIMER_MS),
  maxPendingBytes: aLimit(1),
  log: {
    expected: "a local folder's path",
    accepts: (log) =>
      (aName.accepts(log) || anObject.accepts(log)) && /^(?!\w\w+:\/\/|\[object)|^file:/i.test(String(log)),
  },
  compact: aBoolean,
  retainMs: aLimit(0),
  closeTimeoutMs: aWholeNumber(0, MAX_TIMER_MS),
  onError: aFunction,
};

export const appendRules: Rules<AppendOptions> = { checkpoint: anObject };

export function appenderSettings(options: AppenderOptions): AppenderSettings {
  const isLogged = options.log !== undefined;
  return {
    ...options,
    maxDelayMs: options.maxDelayMs ?? (isLogged ? 1000 : 0),
    maxPendingBytes: Math.min(options.maxPendingBytes ?? 128 << 20, isLogged ? MAX_LOGGED_BYTES : Infinity),
    compact: options.compact ?? true,
    closeTimeoutMs: options.closeTimeoutMs ?? 30_000,
  };
}
