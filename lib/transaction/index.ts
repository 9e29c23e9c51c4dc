// The commit protocol. The command, SQL, Ray and workers import this layer only through this file.
export { StaleRead } from './conflicts.js';
export { type WriterContext, contextOf } from './context.js';
export { NEW_ROW } from './manifest-update.js';
export type { AddressedRows } from './operation.js';
export type { CommitOptions } from './options.js';
export { checkPreconditions } from './preconditions.js';
export { hasStableRowIds } from './row-lineage.js';
