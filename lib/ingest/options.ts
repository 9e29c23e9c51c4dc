// The options that say how a source becomes data files.
import { type LanceError, invalidArgument } from '../errors.js';
import {
  type Rules,
  aBoolean,
  aFunction,
  aLimit,
  aName,
  aSignal,
  anObject,
  areDistinctStrings,
  checkRequired,
  checkValue,
  isRecord,
  oneOf,
} from '../options.js';
import { checkName, checkSchema, checkType } from '../schema/check.js';
import type { NewColumns } from '../schema/evolve.js';
import { type ArrowSchema, isArrowSchema, schemaFromArrow } from '../schema/from-arrow.js';
import { type DataType, type Field, type Schema, withNullable } from '../schema/types.js';
import type { Progress } from '../sources/source.js';
import { normalised } from '../storage/location.js';
import { type StorageOptions, storageRules } from '../storage/options.js';
import type { Base } from '../table/bases.js';
import { FILE_VERSIONS, type FileVersion } from '../table/features.js';

/** What holds for every write of a writer. */
export interface WriterOptions extends StorageOptions {
  /** Must agree with an existing dataset, unless overwriting. Without one, the schema is inferred. */
  readonly schema?: Schema | ArrowSchema;
  /** Fixes some top-level columns, as nullable. The rest is inferred. */
  readonly types?: Readonly<Record<string, DataType>>;
  /** Whether local files and folders reach the disk before a write resolves. Default true. */
  readonly fsync?: boolean;
  /** Default `'fast'`. */
  readonly compression?: 'fast' | 'small' | 'none';
  /** Bytes in flight for this writer. Default 256 MiB. */
  readonly memoryLimit?: number;
  /** Default 8,388,608. */
  readonly maxRowsPerFile?: number;
  /** Bytes on disk. Default 1 GiB. */
  readonly maxBytesPerFile?: number;
  /** A new dataset's file format, by default `'2.2'`. An existing one keeps its own. */
  readonly fileVersion?: FileVersion;
}

/** How rows become files. */
export interface IngestOptions {
  /** What to do with a key that the schema lacks. Default `'error'`, but `'add'` while a schema is inferred. */
  readonly newColumns?: NewColumns;
  /** Hears of each row that is refused, which is then skipped. Throw to fail the write after all. */
  readonly onBadRow?: (error: LanceError, row: unknown) => unknown;
  /** Fails the write once more rows than this are refused. Without `onBadRow`, up to this many are skipped. */
  readonly maxBadRows?: number;
  /** Called a few times a second, and once before the commit. */
  readonly onProgress?: (progress: Progress) => unknown;
  /** Rejects the write with the signal's reason, leaving no version and no files. */
  readonly signal?: AbortSignal;
  /** Bases to add to the dataset with the rows. One that it has already is passed over. */
  readonly newBases?: readonly Base[];
  /** The names of the bases over which new files rotate. Default: the dataset's own folder. */
  readonly targetBases?: readonly string[];
}

/** The options of a write that decide which columns its rows get. */
export interface SchemaOptions extends Pick<IngestOptions, 'newColumns'> {
  readonly mode?: 'append' | 'create' | 'overwrite' | 'upsert';
  readonly key?: string | readonly string[];
}

/** {@link WriterOptions}, checked and with defaults. */
export interface WriterSettings {
  readonly schema: Schema | undefined;
  readonly types: readonly Field[];
  readonly fsync: boolean | undefined;
  readonly compression: string;
  readonly memoryLimit: number;
  readonly maxRows: number;
  readonly maxBytes: number;
  readonly fileVersion: FileVersion;
}

/** A row's address has 32 bits for its place in a file. */
const MAX_ROWS_PER_FILE = 2 ** 32 - 1;
const MIN_MEMORY_LIMIT = 64 << 10;

export const writerRules: Rules<WriterOptions> = {
  ...storageRules,
  schema: anObject,
  types: anObject,
  fsync: aBoolean,
  compression: oneOf('fast', 'small', 'none'),
  memoryLimit: aLimit(MIN_MEMORY_LIMIT),
  maxRowsPerFile: aLimit(1),
  maxBytesPerFile: aLimit(1),
  fileVersion: oneOf(...FILE_VERSIONS),
};

export const ingestRules: Rules<IngestOptions> = {
  newColumns: oneOf('error', 'add', 'ignore'),
  onBadRow: aFunction,
  maxBadRows: aLimit(0),
  onProgress: aFunction,
  signal: aSignal,
  newBases: { expected: 'an array of { name, path }', accepts: Array.isArray, isSecret: true },
  targetBases: { expected: 'an array of distinct base names', accepts: areDistinctStrings },
};

const baseRules: Rules<Base> = {
  name: aName,
  path: {
    expected: 'a path or a URL',
    accepts: (path) => aName.accepts(path) || (isRecord(path) && 'href' in path),
    isSecret: true,
  },
  isDatasetRoot: aBoolean,
};

/** `options` have passed {@link writerRules}. */
export function writerSettings(options: WriterOptions): WriterSettings {
  if (options.schema && options.types)
    throw invalidArgument('Give either schema, for all columns, or types, for some; not both.');
  const types = checkTypes(options.types ?? {});
  const schema = isArrowSchema(options.schema) ? schemaFromArrow(options.schema) : options.schema;
  if (schema) checkSchema(schema);
  return {
    schema,
    types,
    fsync: options.fsync,
    compression: options.compression ?? 'fast',
    memoryLimit: Math.min(options.memoryLimit ?? 256 << 20, Number.MAX_SAFE_INTEGER),
    maxRows: Math.min(options.maxRowsPerFile ?? 1 << 23, MAX_ROWS_PER_FILE),
    maxBytes: Math.min(options.maxBytesPerFile ?? 1 << 30, Number.MAX_SAFE_INTEGER),
    fileVersion: options.fileVersion ?? '2.2',
  };
}

/** Gives the bases with their paths normalised. */
export function checkBases(caller: string, bases: readonly Base[]): Base[] {
  checkValue(caller, bases, ingestRules.newBases);
  return bases.map((given) => {
    checkValue(`${caller}: a base`, given, {
      ...anObject,
      expected: 'an object of name and path',
      isSecret: true,
    });
    const { name, path, isDatasetRoot = false } = checkRequired(caller, given, baseRules, ['name', 'path']);
    return { name, path: normalised(path), isDatasetRoot };
  });
}

export function checkTypes(types: Readonly<Record<string, DataType>>): Field[] {
  return Object.entries(types).map(([name, type]) => {
    checkName(name, [], true);
    checkType(type, [name]);
    return { name, type: withNullable(type, true) };
  });
}
