// Types and predicates. The command, SQL, Ray and workers import this layer only through this file.
export { InvalidColumnName, checkSchema, checkType } from './check.js';
export type { ArrowSchema } from './from-arrow.js';
export { MAX_FIELDS } from './limits.js';
export type { Value } from './row-types.js';
export {
  type DataType,
  type Field,
  type Schema,
  childrenOf,
  contains,
  describeType,
  isFloat,
  isInteger,
  typeText,
  withBlobsAsBinary,
  withChildren,
  withNullable,
} from './types.js';
export { type Predicate, eq, isNull, not } from './predicate.js';
export { WrongColumnType } from './evolve.js';
