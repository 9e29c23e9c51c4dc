// The commit protocol. The command, SQL, Ray and workers import this layer only through this file.
export { StaleRead } from './conflicts.js';
export { type WriterContext, contextOf } from './context.js';
export type { RowSelection } from './operation.js';
export type { CommitOptions } from './options.js';
export { checkPreconditions } from './preconditions.js';
