export type * from './index.js';
export { connect, identifier, sql } from './index.js';
