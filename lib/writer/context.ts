import { type MemoryBudget, memoryBudget } from '../fragments/budget.js';
import type { FileSettings } from '../fragments/file-set.js';
import { diskOf } from '../storage/local.js';
import type { FileVersion } from '../table/features.js';
import type { OpenTable } from '../table/open.js';
import type { Placement } from '../table/placement.js';
import type { WriterSettings } from './options.js';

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

export function fileSettingsOf(
  { table, places, settings, budget }: WriterContext,
  fileVersion: string,
  placement: Placement = { sites: [places.siteOf()] },
): FileSettings {
  const { compression, maxRows, maxBytes } = settings;
  const format = { fileVersion: fileVersion as FileVersion, compression, maxRows, maxBytes };
  return { ...placement, ...format, places, budget, uuid: table.environment.uuid };
}
