import type { Batch } from '../../binding/addon.js';
import { yieldAndClose } from '../../binding/batches.js';
import type { DecodeOptions } from '../../columns/decode.js';
import { invalidArgument, show } from '../../errors.js';
import { type Filter, compileFilter } from '../../fragments/filter.js';
import { withBlobBytes } from '../../fragments/blobs/as-binary.js';
import { scanFragments, fragmentsInRange } from '../../fragments/scan.js';
import { takeRows } from '../../fragments/take.js';
import { type Rules, aLimit, aSignal, aWholeNumber, checkOptions, oneOf, suggest } from '../../options.js';
import { type Shard, checkBelongs, checkShard, rangeOf } from '../../parts/shard.js';
import { type Predicate, type Where, and } from '../../schema/predicate.js';
import { type Schema, withBlobsAsBinary } from '../../schema/types.js';
import type { FileBatchReader } from '../../sources/files/reading.js';
import type { ObjectStore } from '../../storage/object-store.js';
import type { BasePathResolver } from '../../table/base-path-resolver.js';
import { type DatasetRead, recordRead } from '../../table/read-set.js';
import type { Snapshot } from '../../table/snapshot.js';
import { caller, option, phrase } from '../../wording.js';
import { checkOffsets, shuffledRows } from './random-access.js';

/** The options of a scan: which rows and columns to read, and in which form. */
export interface ScanOptions<Column extends string = string> extends DecodeOptions {
  /** The top-level columns to read, in the order wanted. Default: all. */
  readonly columns?: readonly Column[] | undefined;
  /**
   * Reads only the rows that meet this predicate, which `eq`, `gt`, `and` and the like make. Default: all
   * rows.
   */
  readonly where?: Where<Column> | undefined;
  /** Reads only the rows of this shard, which must have been cut from the same version. */
  readonly shard?: Shard | undefined;
  /**
   * A seed, a whole number from 0. Gives each row once, in an order that only the seed, the version and the shard
   * decide. Default: the order in which the rows are stored.
   */
  readonly shuffle?: number | undefined;
  /** Skips this many of the rows that the scan would give, as SQL's `OFFSET` does. Default 0. */
  readonly offset?: number | undefined;
  /** The most rows to give. Default: no limit. */
  readonly limit?: number | undefined;
  /** Stops the scan, which then rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined;
}

/** The options of `take`: which columns to read, and in which form. */
export type TakeOptions<Column extends string = string> = Pick<
  ScanOptions<Column>,
  'columns' | 'int64' | 'timestamps' | 'signal'
>;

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

const takeRules: Rules<TakeOptions> = {
  columns: {
    expected: 'an array of names',
    accepts: (names) => Array.isArray(names) && names.every((name) => typeof name === 'string'),
  },
  signal: aSignal,
  int64: oneOf('bigint', 'number'),
  timestamps: oneOf('exact', 'date'),
};

export const scanRules: Rules<ScanOptions> = {
  ...takeRules,
  where: { expected: 'a predicate', accepts: () => true },
  shard: { expected: 'a shard', accepts: () => true },
  shuffle: aWholeNumber(0),
  offset: aWholeNumber(0),
  limit: aLimit(0),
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
  const checked = checkOptions('scan', options, scanRules);
  const { columns, where, shard, shuffle, offset = 0, limit = Infinity, signal, ...decoding } = checked;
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
  const plan = {
    resolver,
    snapshot,
    fields: read.map((index) => snapshot.fields[index]!),
    outputs,
    filter,
  };
  const rows = (): number => shard?.limit ?? snapshot.stats.rows;

  function batches(stop: AbortSignal | undefined): AsyncGenerator<Batch> {
    if (shuffle !== undefined) {
      const positions = filter ? ([0, Infinity] as const) : ([offset, offset + limit] as const);
      const all = shuffledRows({ ...plan, signal: stop }, shuffle, shard, positions);
      return filter ? rowsBetween(all, offset, offset + limit) : all;
    }
    // The rows before `offset` need not be read if the manifest says where they end.
    const [skipped, discarded] =
      offset > 0 && !filter && snapshot.countsDeletions ? [offset, 0] : [0, offset];
    const all = scanFragments({
      ...plan,
      basePaths: snapshot,
      ...(shard || skipped > 0
        ? fragmentsInRange(snapshot.fragments, (shard?.offset ?? 0) + skipped, rows() - skipped)
        : { fragments: snapshot.fragments }),
      limit: limit === Infinity ? undefined : discarded + limit,
      signal: stop,
    });
    return discarded > 0 ? rowsBetween(all, discarded, Infinity) : all;
  }

  // A shard names its version, but that was the latest when it was cut, so the read does not count as pinned.
  return {
    ...decoding,
    ...readOf({ uri: resolver.root.uri, snapshot, isPinned: isPinned && !shard }, batches),
    schema,
    signal,
    knownRows: filter ? undefined : Math.min(limit, Math.max(rows() - offset, 0)),
    openStore: resolver.open,
  };
}

/** Checks the arguments of `take` against a version. */
export function planTake(
  snapshot: Snapshot,
  resolver: BasePathResolver,
  given: unknown,
  options: TakeOptions | undefined,
  isPinned: boolean,
): ReadPlan {
  const { columns, signal, ...decoding } = checkOptions('take', options, takeRules);
  const offsets = checkOffsets(given, snapshot);
  const { read, outputs, schema } = project(snapshot.schema, columns, undefined, 'take');
  const plan = {
    resolver,
    snapshot,
    fields: read.map((index) => snapshot.fields[index]!),
    outputs,
  };
  return {
    ...decoding,
    ...readOf({ uri: resolver.root.uri, snapshot, isPinned }, (stop) =>
      takeRows({ ...plan, signal: stop }, [offsets]),
    ),
    schema,
    signal,
    knownRows: offsets.length,
    openStore: resolver.open,
  };
}

function readOf(read: DatasetRead, batches: ReadPlan['batches']): Pick<ReadPlan, 'reads' | 'batches'> {
  return {
    reads: [read],
    batches(stop) {
      recordRead(read);
      return batches(stop);
    },
  };
}

/** The same plan with binary values in place of blobs, for outputs that have no handles. */
export function withBlobsFetched(plan: ReadPlan): ReadPlan {
  const { schema, batches } = plan;
  return {
    ...plan,
    schema: { ...schema, fields: schema.fields.map(withBlobsAsBinary) },
    batches: (stop) => withBlobBytes(batches(stop), schema.fields, stop),
  };
}

/** The rows of `batches` from number `start` up to `end`. Each batch is closed when the next is asked for. */
export async function* rowsBetween(
  batches: AsyncIterable<Batch>,
  start: number,
  end: number,
): AsyncGenerator<Batch> {
  let seen = 0;
  for await (const batch of start < end ? batches : []) {
    const [from, to] = [Math.max(start - seen, 0), Math.min(end - seen, batch.rows)];
    seen += batch.rows;
    if (from >= to) continue;
    yield* yieldAndClose(batch.slice(from, to - from));
    if (seen >= end) return;
  }
}

export function project(
  schema: Schema,
  columns: readonly string[] | undefined,
  where: Predicate | undefined,
  callerName = 'scan',
): Projection {
  const all = schema.fields;
  const indexes = new Map(all.map(({ name }, index) => [name, index]));
  const outputs = columns ?? [...indexes.keys()];
  const unknown = outputs.find((name) => !indexes.has(name));
  if (unknown !== undefined) {
    throw invalidArgument(
      phrase`${caller(callerName)}there is no column ${show(unknown)}. ${suggest(unknown, [...indexes.keys()])}`,
      { path: [unknown] },
    );
  }
  if (new Set(outputs).size < outputs.length)
    throw invalidArgument(
      phrase`${caller(callerName)}${option('columns')} names a column twice: ${show(outputs)}.`,
    );

  const filter = where === undefined ? undefined : compileFilter(where, all);
  const read = [...new Set([...outputs, ...(filter?.columns ?? [])])].map((name) => indexes.get(name)!);
  return {
    read,
    outputs: outputs.length,
    filter,
    schema: { ...schema, fields: read.slice(0, outputs.length).map((index) => all[index]!) },
  };
}
