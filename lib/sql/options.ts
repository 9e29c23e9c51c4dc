import { tmpdir, totalmem } from 'node:os';
import type { DecodeOptions } from '../columns/index.js';
import { scanRules } from '../operations/index.js';
import { type Rules, aBoolean, aLimit, aName, aSignal, aString, isRecord } from '../options.js';
import { type StorageOptions, absolutePath, storageRules } from '../storage/index.js';

/** Options of {@link connect}. `int64` and `timestamps` apply to results and to functions' arguments. */
export interface ConnectOptions extends StorageOptions, DecodeOptions {
  /**
   * Refuses every statement that would write, `COPY` and a sink's `INSERT` included. Statements then read only the
   * catalog, what you register, and the files under `fileRoots`. Default false.
   */
  readonly readOnly?: boolean | undefined;
  /**
   * The folders or prefixes in buckets in which statements may read and write files outside the catalog's tables.
   * Default: none with `readOnly`, and otherwise anywhere.
   */
  readonly fileRoots?: readonly (string | URL)[] | undefined;
  /**
   * The bytes that one statement may hold for sorting, joining and grouping, at least 16 MiB. Default: a
   * quarter of the machine's memory.
   */
  readonly memoryLimit?: number | undefined;
  /** The folder for what a statement spills beyond `memoryLimit`. Default: the system's temporary folder. */
  readonly spillDirectory?: string | undefined;
  /**
   * HTTP headers for each request to a REST namespace, such as `{ authorization: 'Bearer …' }`. Default:
   * none.
   */
  readonly headers?: Readonly<Record<string, string>> | undefined;
}

/** Options of one statement. `int64` and `timestamps` default to those of the connection. */
export interface QueryOptions extends DecodeOptions {
  /** Stops the statement, which rejects with the signal's reason. A write that is stopped commits nothing. */
  readonly signal?: AbortSignal | undefined;
}

const MIN_MEMORY_LIMIT = 16 << 20;

export const queryRules: Rules<QueryOptions> = {
  signal: aSignal,
  int64: scanRules.int64,
  timestamps: scanRules.timestamps,
};

export const connectRules: Rules<ConnectOptions> = {
  ...storageRules,
  int64: scanRules.int64,
  timestamps: scanRules.timestamps,
  readOnly: aBoolean,
  fileRoots: {
    expected: 'an array of folders or URLs',
    accepts: (roots) =>
      Array.isArray(roots) &&
      roots.every((root) => aName.accepts(root) || (isRecord(root) && 'href' in root)),
  },
  memoryLimit: aLimit(MIN_MEMORY_LIMIT),
  spillDirectory: aName,
  headers: {
    expected: 'an object of header names and one-line values',
    accepts: (headers) =>
      isRecord(headers) &&
      !(Symbol.iterator in headers) &&
      Object.entries(headers).every(
        ([name, value]) =>
          /^[\w-]+$/.test(name) && aString.accepts(value) && /^[\t -~]*$/.test(value as string),
      ),
    isSecret: true,
  },
};

/** The memory limit and the spill folder of each statement, in the shape of `Limits` in native/sql. */
export function limitsOf({ memoryLimit, spillDirectory = tmpdir() }: ConnectOptions): object {
  const machine = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const memory = Math.min(memoryLimit ?? Math.floor(machine / 4), Number.MAX_SAFE_INTEGER);
  return { memory, spillDirectory: absolutePath(spillDirectory) };
}
