// Exports rows to files. The command, SQL, Ray and workers import this layer only through this file.
export { EXPORT_FORMATS, type ExportOptions } from './options.js';
export { toFile } from './to-file.js';
