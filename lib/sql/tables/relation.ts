import type { Batch } from '../../binding/index.js';
import { LanceError, show } from '../../errors.js';
import type { ReadPlan } from '../../operations/index.js';
import type { Field } from '../../schema/index.js';
import { type Phrase, type Vocabulary, phrase } from '../../wording.js';
import type { TableScan } from '../engine.js';
import type { CommandResult } from '../result.js';

/** A table of any kind, as one statement sees it. */
export interface Relation {
  /** The table's name in messages and plans. */
  readonly label: string;
  readonly fields: readonly Field[];
  /** The columns of the primary key. */
  readonly key?: readonly string[];
  /** The engine pushes filters down to a table, and scans it in several parts, only if it has a size. */
  readonly size?: { readonly rows: number; readonly bytes: number };
  /**
   * The vocabulary for the errors of `read` and `insert`. A table that runs the application's code has none, so that
   * what that code throws reaches the caller unchanged.
   */
  readonly vocabulary?: Vocabulary;
  /** Yields the table's rows. Each batch is closed when the next is asked for. */
  read(scan: TableScan, signal: AbortSignal): AsyncGenerator<Batch>;
  /** Stores `rows`, which may have only some of the table's columns. */
  insert(rows: ReadPlan, overwrite: boolean, signal: AbortSignal): Promise<CommandResult>;
  close?(): Promise<void>;
}

/** The error for an action that this kind of table does not support. */
export function unsupportedAction(action: string, table: string, why: Phrase, remedy?: Phrase): LanceError {
  return new LanceError('UNSUPPORTED', phrase`Cannot ${action} ${show(table)}: ${why}.`, { remedy });
}
