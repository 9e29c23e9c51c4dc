// Converts rows and Arrow to buffers, and back. The command, SQL, Ray and workers import this layer only through this file.
export { type DecodeOptions, decodeColumn } from './decode.js';
export { toArrowSchema, toRecordBatch } from './to-arrow.js';
export { ValueRejection } from './value-rejection.js';
export { scaleDecimal } from './values/decimal.js';
export { jsonText, jsonValue } from './values/json.js';
export { scaleTimestamp } from './values/time.js';
