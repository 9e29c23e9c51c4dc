// Turns a source into typed batches. The command, SQL, Ray and workers import this layer only through this file.
export { type BatchSink, BatchWriter, batcherFor } from './batch-writer.js';
export { withKeyRequired } from './key.js';
export { type IngestOptions, type WriterOptions, writerRules, writerSettings } from './options.js';
export { SourceReader, closeUnread } from './source-reader.js';
export { WriteProgress } from './write-progress.js';
export { WriteSchema } from './write-schema.js';
