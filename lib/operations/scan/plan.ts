import type { Batch } from '../../binding/addon.js';
import type { DecodeOptions } from '../../columns/decode.js';
import { invalidArgument, show } from '../../errors.js';
import { type Filter, compileFilter } from '../../fragments/filter.js';
import { checkReadable, scanFragments, windowOf } from '../../fragments/scan.js';
import { type Rules, aLimit, aSignal, checkOptions, oneOf, suggest } from '../../options.js';
import { type Shard, checkBelongs, checkShard, rangeOf } from '../../parts/shard.js';
import { type Predicate, and } from '../../schema/predicate.js';
import type { Schema } from '../../schema/types.js';
import type { FileBatchReader } from '../../sources/files/reading.js';
import type { ObjectStore } from '../../storage/object-store.js';
import type { BasePathResolver } from '../../table/base-path-resolver.js';
import { type DatasetRead, recordRead } from '../../table/read-set.js';
import type { Snapshot } from '../../table/snapshot.js';
import { caller, option, phrase } from '../../wording.js';

/** The options of a scan: which rows and columns to read, and in which form. */
export interface ScanOptions<Column extends string = string> extends DecodeOptions {
  /** The top-level columns to read, in the order wanted. Default: all. */
  readonly columns?: readonly Column[];
  /**
   * Reads only the rows that meet this predicate, which `eq`, `gt`, `and` and the like make. Default: all
   * rows.
   */
  readonly where?: Predicate;
  /** Reads only the rows of this shard, which must have been cut from the same version. */
  readonly shard?: Shard;
  /** The most rows to give. Default: no limit. */
  readonly limit?: number;
  /** Stops the scan, which then rejects with the signal's reason. */
  readonly signal?: AbortSignal;
}

/** A scan that has been checked against what it reads. */
export interface ReadPlan extends DecodeOptions {
  /** The schema of the rows that the scan gives. */
  readonly schema: Schema;
  /** The number of rows that the scan gives, if that is known without reading. */
  readonly knownRows: number | undefined;
  readonly signal: AbortSignal | undefined;
  /** Reads the rows. Each batch is closed when the next is asked for. */
  readonly batches: (signal: AbortSignal | undefined) => AsyncGenerator<Batch>;
  /** The dataset versions that the rows come from. */
  readonly reads?: readonly DatasetRead[];
  /** Makes a store at another location with this scan's storage options, for an export. */
  readonly openStore: (uri: string) => ObjectStore;
  /** Set if the scan gives all rows of some source files, which a write then imports directly. */
  readonly files?: FileBatchReader;
}

/** A scan whose columns are not known until it begins, such as a SQL query. */
export interface LatePlan {
  /** The schema of the last read. The getter throws before the first. */
  readonly schema: Schema;
  readonly signal: AbortSignal | undefined;
  /** Begins a read. The plan that it gives can be read once, and must be closed. */
  readonly begin: (stopped: AbortSignal | undefined) => Promise<ReadPlan & { close(): Promise<void> }>;
}

/** What a scan reads of a schema's columns. */
export interface Projection {
  /** The indexes of the columns to output, followed by those that only the filter reads. */
  readonly read: readonly number[];
  readonly outputs: number;
  readonly filter: Filter | undefined;
  readonly schema: Schema;
}

export const scanRules: Rules<ScanOptions> = {
  columns: {
    expected: 'an array of names',
    accepts: (names) => Array.isArray(names) && names.every((name) => typeof name === 'string'),
  },
  where: { expected: 'a predicate', accepts: () => true },
  shard: { expected: 'a shard', accepts: () => true },
  limit: aLimit(0),
  signal: aSignal,
  int64: oneOf('bigint', 'number'),
  timestamps: oneOf('exact', 'date'),
};

/**
 * Checks a scan's options against a version. `isPinned` says that the caller chose the version by its number,
 * tag or time.
 */
export function planScan(
  snapshot: Snapshot,
  resolver: BasePathResolver,
  options: ScanOptions | undefined,
  isPinned = false,
): ReadPlan {
  const { columns, where, shard, limit, signal, ...decoding } = checkOptions('scan', options, scanRules);
  if (shard !== undefined) {
    checkShard(shard);
    checkBelongs(shard, snapshot, resolver.root.uri);
  }
  const range = shard && rangeOf(shard, snapshot);
  const { read, outputs, filter, schema } = project(
    snapshot.schema,
    columns,
    range && where !== undefined ? and(range, where) : (range ?? where),
  );
  const window = shard
    ? windowOf(snapshot.fragments, shard.offset, shard.limit)
    : { fragments: snapshot.fragments };
  const plan = {
    resolver,
    basePaths: snapshot,
    ...window,
    fields: read.map((index) => snapshot.fields[index]!),
    outputs,
    filter,
    limit,
  };
  // A shard names its version, but that was the latest when it was cut, so the read does not count as pinned.
  const datasetRead = { uri: resolver.root.uri, snapshot, isPinned: isPinned && !shard };
  return {
    ...decoding,
    schema,
    signal,
    knownRows: filter ? undefined : Math.min(limit ?? Infinity, shard?.limit ?? snapshot.stats.rows),
    reads: [datasetRead],
    batches(stop) {
      recordRead(datasetRead);
      return scanFragments({ ...plan, signal: stop });
    },
    openStore: resolver.open,
  };
}

export function project(
  schema: Schema,
  columns: readonly string[] | undefined,
  where: Predicate | undefined,
): Projection {
  const all = schema.fields;
  const indexes = new Map(all.map(({ name }, index) => [name, index]));
  const outputs = columns ?? [...indexes.keys()];
  const unknown = outputs.find((name) => !indexes.has(name));
  if (unknown !== undefined) {
    throw invalidArgument(
      phrase`${caller('scan')}there is no column ${show(unknown)}. ${suggest(unknown, [...indexes.keys()])}`,
      { path: [unknown] },
    );
  }
  if (new Set(outputs).size < outputs.length)
    throw invalidArgument(
      phrase`${caller('scan')}${option('columns')} names a column twice: ${show(outputs)}.`,
    );

  const filter = where === undefined ? undefined : compileFilter(where, all);
  const read = [...new Set([...outputs, ...(filter?.columns ?? [])])].map((name) => indexes.get(name)!);
  checkReadable(read.map((index) => all[index]!));
  return {
    read,
    outputs: outputs.length,
    filter,
    schema: { ...schema, fields: read.slice(0, outputs.length).map((index) => all[index]!) },
  };
}
