// Index files and their definitions. The command, SQL, Ray and workers import this layer only through this file.
export { type IndexInfo, describeIndices } from './info.js';
export { type IndexKind, type IndexOptions, LANGUAGES, METRICS } from './options.js';
