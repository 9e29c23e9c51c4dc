export type * from './index.js';
export { rayExecutor } from './index.js';
