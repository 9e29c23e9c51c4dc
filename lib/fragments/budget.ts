import { Semaphore } from '../async/semaphore.js';
import type { Budget } from '../binding/addon.js';
import { addon } from '../binding/load.js';
import { PART_BYTES } from '../storage/object-store.js';

/** The memory that all writes of one writer share. */
export interface MemoryBudget {
  readonly native: Budget;
  /** One for each part of an upload that may be in flight. */
  readonly uploads: Semaphore;
}

const UPLOAD_SHARE = 1 / 4;
const MAX_PARTS_IN_FLIGHT = 16;

export function memoryBudget(limit: number, compression: string, isLocal: boolean): MemoryBudget {
  const uploadBytes = Math.min(limit * UPLOAD_SHARE, MAX_PARTS_IN_FLIGHT * PART_BYTES);
  return {
    native: new (addon().Budget)(Math.floor(isLocal ? limit : limit - uploadBytes), compression),
    uploads: new Semaphore(Math.max(1, Math.floor(uploadBytes / PART_BYTES))),
  };
}
