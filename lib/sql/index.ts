export { type Database, connect } from './database.js';
export type { SqlFunction } from './functions.js';
export type { ConnectOptions, QueryOptions } from './options.js';
export type { ExecuteResult } from './result.js';
export type { Sink, SinkWriter } from './tables/sink.js';
export { type Identifier, type Sql, identifier, sql } from './text.js';
