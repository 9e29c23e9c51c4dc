import { type MemoryBudget, memoryBudget } from '../fragments/budget.js';
import type { WriterSettings } from '../ingest/options.js';
import { diskOf } from '../storage/traits.js';
import type { OpenTable } from '../table/open.js';

/** What all the operations of one writer share. */
export interface WriterContext extends OpenTable {
  readonly settings: WriterSettings;
  readonly budget: MemoryBudget;
  /** What the caller gave for reaching the dataset. */
  readonly access?: { readonly s3: object | undefined; readonly hasOwnStores: boolean };
}

export function contextOf({ table, places }: OpenTable, settings: WriterSettings): WriterContext {
  const isLocal = diskOf(table.store) !== undefined;
  return {
    table,
    places,
    settings,
    budget: memoryBudget(settings.memoryLimit, settings.compression, isLocal),
  };
}
