// The table format. The command, SQL, Ray and workers import this layer only through this file.
export { checkFeatures, checkReadableVersion } from './features.js';
export { primaryKeyOf, toStoredFields } from './fields.js';
export { versionAsOf } from './history.js';
export { VERSIONS } from './layout.js';
export { type OpenTable, openTable } from './open.js';
export { ReadSet, recordRead } from './read-set.js';
export { taggedVersion } from './refs.js';
export type { Snapshot } from './snapshot.js';
export { PARALLEL_READS } from './table.js';
export { resolveTargetBases, rotated } from './target-bases.js';
