// What a source is, and the sources that read files. The command, SQL, Ray and workers import this layer only through this file.
export { FORMATS, type FileFormat, parseFileName } from './files/formats.js';
export { findFile, listFiles, locationText, partitionsOf } from './files/listing.js';
export type { AnyFileOptions, Detection } from './files/options.js';
export { from } from './from.js';
export { type Source, type SourceKind, classifySource } from './source.js';
