// The package is compiled once, to CommonJS, so that a process has one pool and one error class.
export type * from './index.js';
export {
  LanceError,
  and,
  eq,
  from,
  gt,
  gte,
  inList,
  isNull,
  localStore,
  lt,
  lte,
  memoryStore,
  ne,
  not,
  openDataset,
  openWriter,
  or,
  s3Store,
  t,
  write,
} from './index.js';
