import { invalidArgument } from '../errors.js';
import { type IndexInfo, describeIndices } from '../indices/info.js';
import { plainCopy } from '../json.js';
import { cloneVersion } from '../operations/clone.js';
import { type ScanOptions, type TakeOptions, planScan, planTake } from '../operations/scan/plan.js';
import type { Offsets } from '../operations/scan/random-access.js';
import { type Verification, verify } from '../operations/verify.js';
import { aDate, aSignal, aString, aWholeNumber, checkOptions } from '../options.js';
import type { Shard } from '../parts/shard.js';
import { type ShardOptions, shardsOf } from '../parts/sharding.js';
import type { BlobHandle } from '../schema/blob-handle.js';
import type { ColumnOf, KnownColumn } from '../schema/column-names.js';
import type { Predicate, Where } from '../schema/predicate.js';
import type { TypedArray } from '../schema/row-types.js';
import type { Schema } from '../schema/types.js';
import type { Location } from '../storage/location.js';
import { type StorageOptions, storageRules } from '../storage/options.js';
import { type Base, type BaseStats, basesOf, statsByBase } from '../table/bases.js';
import { checkReadableVersion } from '../table/features.js';
import { type VersionInfo, historyOf, versionAsOf } from '../table/history.js';
import { type OpenTable, openTable } from '../table/open.js';
import { taggedVersion, tagsOf } from '../table/refs.js';
import type { DatasetStats, Snapshot } from '../table/snapshot.js';
import { caller, option, phrase } from '../wording.js';
import { Scan } from './scan.js';

/**
 * A read-only view of one version of a dataset. Later commits do not change it, and there is nothing to
 * close.
 */
export interface Dataset<Row = Record<string, unknown>> {
  /** The number of this version. */
  readonly version: number;
  /** The columns of this version, with the schema's metadata. */
  readonly schema: Schema;
  /** The dataset's bases: the other folders or buckets that can hold its files. */
  readonly bases: Base[];
  /** The value that each checkpoint had at this version. */
  readonly checkpoints: Record<string, string>;
  /** The table's metadata at this version, as `setMetadata` or another client has set it. */
  readonly metadata: Record<string, string>;
  /**
   * Counts the rows, or those that meet `where`. Without a predicate it reads no data file. Fails with
   * `INVALID_ARGUMENT` if the predicate does not fit the schema.
   */
  countRows(where?: Where<ColumnOf<Row>>): Promise<number>;
  /**
   * Describes a read, by default of all rows and columns. Nothing is read until a method of the scan is
   * called.
   *
   * Throws `INVALID_ARGUMENT` at once for a wrong option or an unknown column.
   *
   * @example
   * const late = await flights.scan({ columns: ['origin'], where: gt('delay', 60) }).toArray();
   */
  scan<const Options extends ScanOptions<ColumnOf<Row>> = {}>(
    options?: Options & ScanOptions,
  ): Scan<ScannedRow<Row, Options>>;
  /**
   * Describes a read of the rows at these offsets, in the order given, repeats included. An offset counts the rows that
   * a scan of this version gives, from 0. Only the bytes that those rows need are read.
   *
   * Throws `INVALID_ARGUMENT` at once for an offset past the end, a wrong option or an unknown column.
   *
   * @example
   * const samples = await dataset.take([812, 3, 99_000], { columns: ['image', 'label'] }).toArray();
   */
  take<const Options extends TakeOptions<keyof Row & string> = {}>(
    offsets: Offsets,
    options?: Options & TakeOptions,
  ): Scan<ScannedRow<Row, Options>>;
  /**
   * Cuts this version into shards that hold each of its rows exactly once. They are plain JSON, and
   * `scanPart` reads one in any process.
   *
   * Fails with `INVALID_ARGUMENT` for wrong options, and `LIMIT_EXCEEDED` if `bytes` would give too many
   * shards.
   *
   * @example
   * await writer.writeParts(await source.shards({ count: 64 }), new URL('./embed.mjs', import.meta.url));
   */
  shards<Name extends string = string>(options: ShardOptions<KnownColumn<Row, Name>>): Promise<Shard[]>;
  /** The numbers of rows, fragments, files and bytes in this version. It makes no request. */
  stats(): DatasetStats;
  /**
   * The number of this version's data files, and their bytes, in each base. Other files lie in the dataset's
   * own folder.
   */
  baseStats(): BaseStats[];
  /** This version's indices, whoever made them, with the rows that are in and outside each. */
  indices(): Promise<IndexInfo[]>;
  /** Every version of the dataset that has not been cleaned up, the oldest first. */
  versions(): Promise<VersionInfo[]>;
  /** The dataset's tags as they are now, each with its version. */
  tags(): Promise<Record<string, number>>;
  /** Opens the newest version of the same dataset. Fails with `NOT_FOUND` if the dataset has been removed. */
  latest(): Promise<Dataset<Row>>;
  /**
   * Reads every data, blob, deletion and index file of this version, and lists those that are missing or damaged. Fails
   * with `STORAGE` if the store does.
   */
  verify(): Promise<Verification>;
  /**
   * Makes a shallow clone: a dataset that begins as this version, without copying its files. It tags this
   * version, so that a cleanup here spares them. Without storage options, the clone has this dataset's.
   *
   * Fails with `ALREADY_EXISTS` if there is a dataset at `location`, and `NOT_FOUND` if this version has been
   * cleaned up.
   */
  cloneTo(location: Location, options?: CloneOptions): Promise<Dataset<Row>>;
}

/** The options of `cloneTo`: the storage options for the clone's location, and a signal. */
export interface CloneOptions extends StorageOptions {
  /**
   * Aborts the clone, which then rejects with the signal's reason. It is ignored once the commit is under
   * way.
   */
  readonly signal?: AbortSignal | undefined;
}

/** The options of {@link openDataset}: the storage options, and at most one of `version`, `tag` and `asOf`. */
export interface OpenOptions extends StorageOptions {
  /** Opens the version of this number. Default: the latest. */
  readonly version?: number | undefined;
  /** Opens the version that has this tag. */
  readonly tag?: string | undefined;
  /** Opens the version that was the latest at this time. */
  readonly asOf?: Date | undefined;
}

/** The rows that a scan with these options gives. */
export type ScannedRow<Row, Options> = Options extends { int64: 'number' } | { timestamps: 'date' }
  ? WithBigints<
      Projected<Row, Options>,
      | (Options extends { int64: 'number' } ? number : bigint)
      | (Options extends { timestamps: 'date' } ? Date : never)
    >
  : Projected<Row, Options>;

/** `Row` with only the columns that the option `columns` names. */
type Projected<Row, Options> = Options extends { columns: readonly (infer Name extends keyof Row)[] }
  ? Pick<Row, Name>
  : Row;

/** `Value` with each `bigint` in it, at any depth, replaced by `As`. */
type WithBigints<Value, As> = Value extends bigint
  ? As
  : Value extends BigInt64Array | BigUint64Array
    ? number extends As
      ? Float64Array
      : Value
    : Value extends Date | TypedArray | BlobHandle
      ? Value
      : Value extends Map<infer Key, infer Item>
        ? Map<WithBigints<Key, As>, WithBigints<Item, As>>
        : Value extends object
          ? { [Key in keyof Value]: WithBigints<Value[Key], As> }
          : Value;

/**
 * Opens one version of a dataset for reading, by default the latest. The type `Row` is not checked against
 * the schema.
 *
 * Fails with `NOT_FOUND` if the dataset, version or tag does not exist, `CORRUPT` if its manifest is damaged,
 * and `UNSUPPORTED` if it uses a feature that lancewright cannot read.
 *
 * @example
 * const events = await openDataset<RowOf<typeof Event>>('events.lance');
 */
export async function openDataset<Row = Record<string, unknown>>(
  location: Location,
  options?: OpenOptions,
): Promise<Dataset<Row>> {
  const rules = { ...storageRules, version: aWholeNumber(1), tag: aString, asOf: aDate };
  const { version, tag, asOf, ...storage } = checkOptions<OpenOptions>('openDataset', options, rules);
  if ([version, tag, asOf].filter((choice) => choice !== undefined).length > 1)
    throw invalidArgument(
      phrase`${caller('openDataset')}give only one of ${option('version')}, ${option('tag')} and ${option('asOf')}.`,
    );
  const open = openTable(location, storage);
  const { table } = open;
  if (version !== undefined) return datasetAt(open, await table.numbered(version), true);
  if (tag !== undefined) return datasetAt(open, await taggedVersion(table, tag), true);
  return datasetAt(open, await (asOf ? versionAsOf(table, asOf) : table.existing()), asOf !== undefined);
}

function datasetAt<Row>(open: OpenTable, snapshot: Snapshot, isPinned = false): Dataset<Row> {
  checkReadableVersion(snapshot, open.table.store.uri);
  return new OpenDataset(open, snapshot, isPinned);
}

class OpenDataset<Row> implements Dataset<Row> {
  readonly version: number;
  readonly schema: Schema;
  readonly bases: Base[];
  readonly checkpoints: Record<string, string>;
  readonly metadata: Record<string, string>;
  readonly #open: OpenTable;
  readonly #snapshot: Snapshot;
  /** Whether the caller chose this version by number, tag or time, instead of taking the latest. */
  readonly #isPinned: boolean;

  constructor(open: OpenTable, snapshot: Snapshot, isPinned: boolean) {
    this.#isPinned = isPinned;
    this.#open = open;
    this.#snapshot = snapshot;
    this.version = snapshot.version;
    this.schema = plainCopy(snapshot.schema);
    this.bases = basesOf(snapshot);
    this.checkpoints = snapshot.checkpoints;
    this.metadata = snapshot.metadata;
  }

  async countRows(where?: Predicate): Promise<number> {
    const plan = planScan(this.#snapshot, this.#open.resolver, { columns: [], where }, this.#isPinned);
    if (where === undefined && this.#snapshot.countsDeletions) return this.stats().rows;
    let rows = 0;
    for await (const batch of plan.batches(undefined)) rows += batch.rows;
    return rows;
  }

  scan<Options>(options?: Options & ScanOptions): Scan<ScannedRow<Row, Options>> {
    return new Scan(planScan(this.#snapshot, this.#open.resolver, options, this.#isPinned));
  }

  take<Options>(offsets: Offsets, options?: Options & TakeOptions): Scan<ScannedRow<Row, Options>> {
    return new Scan(planTake(this.#snapshot, this.#open.resolver, offsets, options, this.#isPinned));
  }

  shards(options: ShardOptions): Promise<Shard[]> {
    return shardsOf(this.#snapshot, this.#open.resolver, options);
  }

  stats(): DatasetStats {
    return this.#snapshot.stats;
  }

  indices(): Promise<IndexInfo[]> {
    return describeIndices(this.#open, this.#snapshot);
  }

  versions(): Promise<VersionInfo[]> {
    return historyOf(this.#open.table);
  }

  verify(): Promise<Verification> {
    return verify(this.#snapshot, this.#open.resolver);
  }

  baseStats(): BaseStats[] {
    return statsByBase(this.#snapshot);
  }

  tags(): Promise<Record<string, number>> {
    return tagsOf(this.#open.table);
  }

  async latest(): Promise<Dataset<Row>> {
    return datasetAt(this.#open, await this.#open.table.existing());
  }

  async cloneTo(location: Location, options?: CloneOptions): Promise<Dataset<Row>> {
    const { signal, ...storage } = checkOptions<CloneOptions>('cloneTo', options, {
      ...storageRules,
      signal: aSignal,
    });
    const clone = openTable(location, storage, this.#open.resolver);
    await cloneVersion(this.#open, this.#snapshot, clone, signal);
    return datasetAt(clone, clone.table.lastSeen ?? (await clone.table.existing()));
  }
}
