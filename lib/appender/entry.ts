import type { Batch } from '../binding/addon.js';
import type { NewColumns } from '../schema/evolve.js';
import type { Field } from '../schema/types.js';
import type { Checkpoint } from '../transaction/options.js';

/** Rows that land together or not at all: those of one call, or of many that each gave one row. */
export interface Entry {
  readonly batches: EntryBatch[];
  /** The `newColumns` policy under which the rows were accepted. */
  readonly newColumns: NewColumns;
  /** If the rows were accepted as an upsert, its options as text. */
  readonly upsert?: string;
  readonly checkpoint?: Checkpoint;
  /** Where the entry is in the log, once it has been synced there. */
  logged?: LoggedAt;
}

/** An entry whose callers are waiting for `ack` to settle. */
export interface PendingEntry extends Entry {
  readonly ack: Deferred;
  readonly rows: number;
  readonly bytes: number;
}

export interface LoggedAt {
  /** The entry's sequence number in the log, from 1. */
  readonly sequence: number;
  /**
   * The latest version of the dataset that the appender knew of when it logged the entry. A log of format 1
   * gives 0.
   */
  readonly version: number;
}

export interface EntryBatch {
  /** For an upsert it may have one more column than `columns`, of key lists. */
  readonly batch: Batch;
  readonly columns: readonly Field[];
}

export function closeEntry({ batches }: Pick<Entry, 'batches'>): void {
  for (const { batch } of batches) batch.close();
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
