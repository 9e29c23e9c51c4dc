import type { Batch } from '../binding/addon.js';
import type { NewColumns } from '../schema/evolve.js';
import type { Field } from '../schema/types.js';
import type { Checkpoint } from '../transaction/options.js';

/** Rows that land together or not at all: those of one call, or of many that each gave one row. */
export interface Entry {
  readonly batches: EntryBatch[];
  /** What its rows were accepted under. */
  readonly newColumns: NewColumns;
  readonly checkpoint?: Checkpoint;
  /** Set once it is in the log. */
  logged?: LoggedAt;
}

/** An entry whose callers are waiting for `answer`. */
export interface PendingEntry extends Entry {
  readonly answer: Deferred;
  readonly rows: number;
  readonly bytes: number;
}

export interface LoggedAt {
  /** The entry's number. */
  readonly sequence: number;
  /** The latest version of the dataset that the appender knew of by then. A log of format 1 gives 0. */
  readonly version: number;
}

export interface EntryBatch {
  readonly batch: Batch;
  readonly columns: readonly Field[];
}

export function closeEntry({ batches: parts }: Pick<Entry, 'batches'>): void {
  for (const { batch } of parts) batch.close();
}

export interface Deferred<T = void> {
  readonly promise: Promise<T>;
  readonly resolve: (value: T) => void;
  readonly reject: (error: unknown) => void;
}

export function deferred<T = void>(): Deferred<T> {
  let settlers!: Omit<Deferred<T>, 'promise'>;
  const promise = new Promise<T>((resolve, reject) => (settlers = { resolve, reject }));
  return { promise, ...settlers };
}
