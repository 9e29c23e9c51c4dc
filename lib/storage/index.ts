// The object stores. The command, SQL, Ray and workers import this layer only through this file.
export type { VendedSettings } from './backend.js';
export { isEmptyFolder } from './local/input-files.js';
export { absolutePath } from './local/store.js';
export { liesWithin, normalised, resolveLinks, storeAt } from './location.js';
export { type ObjectStore, ifFound, labelOf, listAll, storageError } from './object-store.js';
export {
  type StorageOptions,
  storageOptionsFromEnvironment,
  storageOptionsOf,
  storageRules,
} from './options.js';
export { backendFor, schemeOf } from './registry.js';
