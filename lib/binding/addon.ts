// The types of the core addon, which the build generates from native/node.
import type * as core from './generated/lancewright.js';

export type { FfiBatch } from './ffi-batch.js';
export type * from './generated/lancewright.js';

/** The exports of the core addon. */
export type Addon = typeof core;

/** A tree of row builders, as native/node/src/import_rows.rs reads it. */
export type RowsNode = Parameters<typeof core.Batch.fromRows>[0];

/** Where the addon reads a data file: from a local path, or by asking for byte ranges. */
export type FileLocation = Pick<core.StoredFile, 'path' | 'read'>;
