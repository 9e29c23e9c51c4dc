import { type MemoryBudget, memoryBudget } from '../fragments/memory-budget.js';
import type { WriterSettings } from '../ingest/options.js';
import type { StorageOptions } from '../storage/options.js';
import { DEFAULT_READS } from '../table/base-path-resolver.js';
import { FileCache } from '../table/file-cache.js';
import type { OpenTable } from '../table/open.js';

/** The share of the memory limit that a read of remote files may fetch ahead. */
const READ_AHEAD_SHARE = 1 / 8;

/** What all the operations of one writer share. */
export interface WriterContext extends OpenTable {
  /** Whether its writes refuse rows that repeat a value of the primary key, as those of SQL do. */
  readonly enforcesKey?: boolean;
  readonly settings: WriterSettings;
  readonly budget: MemoryBudget;
  /** The storage options that the caller gave, and whether the location was a store of the caller's. */
  readonly access?: { readonly options: StorageOptions; readonly isOwnStore: boolean };
}

export function contextOf({ table, resolver }: OpenTable, settings: WriterSettings): WriterContext {
  const isLocal = table.store.capabilities?.files !== undefined;
  const aheadBytes = Math.min(DEFAULT_READS.aheadBytes, settings.memoryLimit * READ_AHEAD_SHARE);
  return {
    table,
    resolver: resolver.withReads({ aheadBytes, cache: resolver.reads.cache ?? new FileCache() }),
    settings,
    budget: memoryBudget(settings.memoryLimit, settings.compression, isLocal),
  };
}
