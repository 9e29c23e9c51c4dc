import type { Batch } from '../../binding/addon.js';
import { LanceError, show } from '../../errors.js';
import type { ReadPlan } from '../../operations/scan/plan.js';
import type { Field } from '../../schema/types.js';
import type { TableScan } from '../engine.js';
import type { Done } from '../result.js';

/** A table of any kind, as one statement sees it. */
export interface Relation {
  readonly label: string;
  readonly fields: readonly Field[];
  /** Only a table that knows its size is asked to filter, or to give a part of its rows. */
  readonly size?: { readonly rows: number; readonly bytes: number };
  /** Each batch is closed when the next is asked for. */
  read(scan: TableScan, signal: AbortSignal): AsyncGenerator<Batch>;
  /** `rows` have some of its columns. */
  insert(rows: ReadPlan, overwrite: boolean, signal: AbortSignal): Promise<Done>;
  close?(): Promise<void>;
}

export function cannot(action: string, table: string, why: string): LanceError {
  return new LanceError('UNSUPPORTED', `Cannot ${action} ${show(table)}: ${why}.`);
}

/** As `onBadRow`: ends the write, without the advice that a statement cannot follow. */
export function refuseRow(error: LanceError): never {
  const { code, row, path, value, file, line } = error;
  const message = error.message.replace(
    /(?: or declare [^.]*?(?:t\.nullable)?)?, or skip such rows with onBadRow\.$/,
    '.',
  );
  throw new LanceError(code, message, { row, path, value, ...(file !== undefined && { file, line }) });
}
