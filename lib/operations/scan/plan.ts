import type { Batch } from '../../binding/addon.js';
import type { DecodeOptions } from '../../columns/decode.js';
import { invalidArgument, show } from '../../errors.js';
import { type Filter, compileFilter } from '../../fragments/filter.js';
import { checkReadable, scanFragments, windowOf } from '../../fragments/scan.js';
import { type Rules, aLimit, aSignal, checkOptions, oneOf, suggest } from '../../options.js';
import { type Shard, checkBelongs, checkShard, rangeOf } from '../../parts/shard.js';
import { type Predicate, and } from '../../schema/predicate.js';
import type { Schema } from '../../schema/types.js';
import type { FileParts } from '../../sources/files/reading.js';
import type { ObjectStore } from '../../storage/object-store.js';
import type { BasePathResolver } from '../../table/base-path-resolver.js';
import { noteRead } from '../../table/read-set.js';
import type { Snapshot } from '../../table/snapshot.js';

/** What to read, and in which form. */
export interface ScanOptions<Column extends string = string> extends DecodeOptions {
  /** Top-level columns, in the order wanted. Default all. */
  readonly columns?: readonly Column[];
  readonly where?: Predicate;
  /** Only the rows of this shard, which must be of the same version. */
  readonly shard?: Shard;
  /** The most rows to give. */
  readonly limit?: number;
  readonly signal?: AbortSignal;
}

/** A scan that has been checked against what it reads. */
export interface ReadPlan extends DecodeOptions {
  /** Of the rows that it gives. */
  readonly schema: Schema;
  readonly knownRows: number | undefined;
  readonly signal: AbortSignal | undefined;
  /** Each batch is closed when the next is asked for. */
  readonly batches: (signal: AbortSignal | undefined) => AsyncGenerator<Batch>;
  /** Makes a store with the same storage options. */
  readonly open: (uri: string) => ObjectStore;
  /** There if it gives all rows of some files, which a write then reads as it would any. */
  readonly files?: FileParts;
}

/** A scan whose columns are not known until it begins. */
export interface LatePlan {
  /** Those of the last read. It throws before the first. */
  readonly schema: Schema;
  readonly signal: AbortSignal | undefined;
  /** The plan can be read once, and must be closed. */
  readonly begin: (stopped: AbortSignal | undefined) => Promise<ReadPlan & { close(): Promise<void> }>;
}

/** What a scan reads of a schema's columns. */
export interface Projection {
  /** The indexes of the columns to give, then of those that only the filter reads. */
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

/** `isPinned` says that the caller chose this version by its number, tag or time. */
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
    scope: snapshot,
    ...window,
    fields: read.map((index) => snapshot.fields[index]!),
    outputs,
    filter,
    limit,
  };
  return {
    ...decoding,
    schema,
    signal,
    knownRows: filter ? undefined : Math.min(limit ?? Infinity, shard?.limit ?? snapshot.stats.rows),
    batches(stop) {
      // A shard names its version, but was cut from the latest.
      noteRead({ uri: resolver.root.uri, snapshot, isPinned: isPinned && !shard });
      return scanFragments({ ...plan, signal: stop });
    },
    open: resolver.open,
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
      `scan: there is no column ${show(unknown)}. ${suggest(unknown, [...indexes.keys()])}`,
      { path: [unknown] },
    );
  }
  if (new Set(outputs).size < outputs.length)
    throw invalidArgument(`scan: columns names a column twice: ${show(outputs)}.`);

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
