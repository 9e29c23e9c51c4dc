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
import { caller, option, phrase } from '../wording.js';
import type { MergeOptions, MergeRules, WriteMode } from './merge-options.js';

/** The options that apply to every write of a writer. */
export interface WriterOptions extends StorageOptions {
  /**
   * The dataset's schema. It must agree with that of an existing dataset, unless the write overwrites.
   * Default: the dataset's own schema, or else one inferred from the source.
   */
  readonly schema?: Schema | ArrowSchema | undefined;
  /**
   * The types of some top-level columns, which become nullable. The other columns are inferred. Not with
   * `schema`.
   */
  readonly types?: Readonly<Record<string, DataType>> | undefined;
  /** Whether local files and folders reach the disk before a write resolves. Default true. */
  readonly fsync?: boolean | undefined;
  /** How data files are compressed. `'small'` takes more time for smaller files. Default `'fast'`. */
  readonly compression?: 'fast' | 'small' | 'none' | undefined;
  /** The bytes of buffered and encoded data that all of this writer's writes share. Default 256 MiB. */
  readonly memoryLimit?: number | undefined;
  /** The most rows in one data file, and so in one fragment. Default 8,388,608. */
  readonly maxRowsPerFile?: number | undefined;
  /** The stored size, in bytes, at which a data file is ended and the next begun. Default 1 GiB. */
  readonly maxBytesPerFile?: number | undefined;
  /** A new dataset's file format, by default `'2.2'`. An existing one keeps its own. */
  readonly fileVersion?: FileVersion | undefined;
  /** Whether writes, fills, appenders and compaction keep the dataset's indices current. Default true. */
  readonly updateIndices?: boolean | undefined;
}

/** The options that say how a source's rows become data files. */
export interface IngestOptions {
  /**
   * What to do with a column that the schema lacks: fail, add it or ignore it. Default `'error'`, but `'add'`
   * while the schema is inferred.
   */
  readonly newColumns?: NewColumns | undefined;
  /**
   * Called with each row that cannot be stored, which is then skipped. Throw to fail the write instead. By
   * default, the first bad row fails the write.
   */
  readonly onBadRow?: ((error: LanceError, row: unknown) => unknown) | undefined;
  /**
   * Fails the write with `LIMIT_EXCEEDED` once more rows than this are bad. Up to this many are skipped.
   * Default 0, or no limit with `onBadRow`.
   */
  readonly maxBadRows?: number | undefined;
  /** Called with the rows and bytes so far, a few times a second and once before the commit. */
  readonly onProgress?: ((progress: Progress) => unknown) | undefined;
  /** Aborts the write, which then rejects with the signal's reason and leaves no version and no files. */
  readonly signal?: AbortSignal | undefined;
  /** Bases to add to the dataset in the same commit as the rows. A base that it has already is ignored. */
  readonly newBases?: readonly Base[] | undefined;
  /** The names of the bases over which new files rotate. Default: the dataset's own folder. */
  readonly targetBases?: readonly string[] | undefined;
}

/** The options of a write that decide which columns its rows get. */
export interface SchemaOptions extends Pick<IngestOptions, 'newColumns'>, MergeOptions {
  /** The rules of an upsert, if they are not to be made from these options and the writer's schema. */
  readonly rules?: MergeRules;
  readonly mode?: WriteMode;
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
  readonly updateIndices: boolean;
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
  updateIndices: aBoolean,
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

/** Applies the defaults and checks the schema or types. `options` must have passed {@link writerRules}. */
export function writerSettings(options: WriterOptions): WriterSettings {
  if (options.schema && options.types)
    throw invalidArgument(
      phrase`Give either ${option('schema')}, for all columns, or ${option('types')}, for some; not both.`,
    );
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
    updateIndices: options.updateIndices ?? true,
  };
}

/** Validates the bases that a caller gave, and gives them with their paths normalised. */
export function checkBases(callerName: string, bases: readonly Base[]): Base[] {
  checkValue(callerName, bases, ingestRules.newBases);
  return bases.map((given) => {
    checkValue(phrase`${caller(callerName)}a base`, given, {
      ...anObject,
      expected: 'an object of name and path',
      isSecret: true,
    });
    const {
      name,
      path,
      isDatasetRoot = false,
    } = checkRequired(callerName, given, baseRules, ['name', 'path']);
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
