// The native addons. The command, SQL, Ray and workers import this layer only through this file.
export type { Batch, FfiBatch, Query, RowSet } from './addon.js';
export { addon, fromNative, loadAddon, native, threadCount } from './load.js';
export { yieldAndClose } from './batches.js';
