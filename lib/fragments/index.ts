// Data files and deletion files. The command, SQL, Ray and workers import this layer only through this file.
export type { Fault } from './fragment-writer.js';
export { fetchBlobs, withBlobBytes } from './blobs/as-binary.js';
export { queryOfColumns, scanFragments, fragmentsInRange } from './scan.js';
export { compileFilter } from './filter.js';
