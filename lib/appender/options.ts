import { type LanceError, invalidArgument } from '../errors.js';
import {
  type MergeRules,
  type UpsertOptions,
  checkMergeOptions,
  mergeOptionsText,
  mergeRulesOf,
  upsertRules,
} from '../ingest/merge-options.js';
import { type IngestOptions, ingestRules } from '../ingest/options.js';
import { type Rules, aBoolean, aFunction, aLimit, aName, aWholeNumber, anObject, oneOf } from '../options.js';
import type { Schema } from '../schema/types.js';
import { type Checkpoint, commitRules } from '../transaction/options.js';
import { option, phrase } from '../wording.js';

/** The options of `openAppender`: when it commits, whether it has a log, and how it maintains the dataset. */
export interface AppenderOptions<Column extends string = string>
  extends Pick<IngestOptions, 'newColumns' | 'newBases' | 'targetBases'>, UpsertOptions<Column> {
  /** With `'upsert'`, a row updates the stored row of its key, so a repeated call adds no second row. Default `'append'`. */
  readonly mode?: 'append' | 'upsert' | undefined;
  /** The columns by which an upsert matches rows. Default: the dataset's primary key. */
  readonly key?: Column | readonly Column[] | undefined;
  /**
   * The longest that a row waits for its commit to start, unless the last commit is still running.
   * Longer gives fewer versions. Default 0, or 1,000 with a log.
   */
  readonly maxDelayMs?: number | undefined;
  /**
   * The most bytes of uncommitted rows. A call that would exceed it rejects with `LIMIT_EXCEEDED`. Default
   * 128 MiB.
   */
  readonly maxPendingBytes?: number | undefined;
  /**
   * A local folder for a write-ahead log. Calls then resolve once their rows are synced there. Default: no
   * log.
   */
  readonly log?: string | URL | undefined;
  /** Whether the appender merges small fragments in the background. Default true. */
  readonly compact?: boolean | undefined;
  /**
   * Cleans up the versions that were replaced more than this many milliseconds ago. By default no history is
   * removed.
   */
  readonly retainMs?: number | undefined;
  /** With `retainMs`, as for a cleanup: also frees files in bases on other file systems and services. Default false. */
  readonly cleanAllBases?: boolean | undefined;
  /** How long `close` waits for a store that is failing, or for a merge, in milliseconds. Default 30,000. */
  readonly closeTimeoutMs?: number | undefined;
  /** Called with each failure in background work. Default: a process warning. */
  readonly onError?: ((error: LanceError) => unknown) | undefined;
}

/** The options of one call of `append`. */
export interface AppendOptions {
  /** A value to save with the rows. If it is the stored value already, the rows are not written again. */
  readonly checkpoint?: Checkpoint | undefined;
}

/** {@link AppenderOptions} with their defaults. */
export type AppenderSettings = AppenderOptions &
  Required<Pick<AppenderOptions, 'maxDelayMs' | 'maxPendingBytes' | 'compact' | 'closeTimeoutMs'>> & {
    /** For an upsert, its rules. */
    readonly rules: MergeRules | undefined;
    /** For an upsert, its options as text, which the log keeps with each entry. */
    readonly upsert: string | undefined;
  };

/** The longest delay that `setTimeout` takes. */
const MAX_TIMER_MS = 2 ** 31 - 1;
/** The most pending bytes with a log, because a frame is read back as one buffer. */
const MAX_LOGGED_BYTES = 1 << 30;

export const appenderRules: Rules<AppenderOptions> = {
  ...upsertRules,
  mode: oneOf('append', 'upsert'),
  key: commitRules.key,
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
  cleanAllBases: aBoolean,
  closeTimeoutMs: aWholeNumber(0, MAX_TIMER_MS),
  onError: aFunction,
};

export const appendRules: Rules<AppendOptions> = { checkpoint: anObject };

export function appenderSettings(options: AppenderOptions, schema: Schema | undefined): AppenderSettings {
  checkMergeOptions(options);
  if (options.key !== undefined && options.mode !== 'upsert')
    throw invalidArgument(phrase`${option('key')} is given without ${option('mode', { value: 'upsert' })}.`);
  if (options.cleanAllBases && options.retainMs === undefined)
    throw invalidArgument(phrase`${option('cleanAllBases')} is given without ${option('retainMs')}.`);
  const isLogged = options.log !== undefined;
  const key = options.key === undefined ? undefined : [options.key].flat();
  const rules = mergeRulesOf(options, schema);
  return {
    ...options,
    key,
    rules,
    upsert: rules && `key ${JSON.stringify(key ?? 'primary')}, ${mergeOptionsText(options)}`,
    maxDelayMs: options.maxDelayMs ?? (isLogged ? 1000 : 0),
    maxPendingBytes: Math.min(options.maxPendingBytes ?? 128 << 20, isLogged ? MAX_LOGGED_BYTES : Infinity),
    compact: options.compact ?? true,
    closeTimeoutMs: options.closeTimeoutMs ?? 30_000,
  };
}
