// The operations on a dataset. The command, SQL, Ray and workers import this layer only through this file.
export { removeDataset } from './drop.js';
export { deleteRows } from './delete.js';
export type { WriteResult } from './result.js';
export { type ReadPlan, planScan, scanRules } from './scan/plan.js';
export { type JobStart, stage } from './staging/stage.js';
export type { WriteTask } from './staging/write-parts.js';
export { writeRules, writeSettings } from './write/options.js';
export { PendingWrite } from './write/pending-write.js';
export { writeContinuously } from './write/write-continuously.js';
export { writeInOneCommit } from './write/one-commit.js';
export type { FillFunction } from './fill/options.js';
export { type FillTask, computePart } from './fill/parts.js';
export type { WorkerAccess } from './workers.js';
export { addColumns, alterColumn, dropColumns } from './columns.js';
export { createIndex, defaultIndexName, dropIndex } from './indices/create.js';
export { type CreateIndexOptions, createIndexRules } from './indices/options.js';
export { updateRows } from './update.js';
