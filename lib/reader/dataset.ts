import { invalidArgument } from '../errors.js';
import { plainCopy } from '../json.js';
import { cloneVersion } from '../operations/clone.js';
import { type ScanOptions, planScan } from '../operations/scan/plan.js';
import { type Verification, verify } from '../operations/verify.js';
import { aDate, aSignal, aString, aWholeNumber, checkOptions } from '../options.js';
import type { Shard } from '../parts/shard.js';
import { type ShardOptions, shardsOf } from '../parts/sharding.js';
import type { Predicate } from '../schema/predicate.js';
import type { TypedArray } from '../schema/row-types.js';
import type { Schema } from '../schema/types.js';
import type { Location } from '../storage/location.js';
import { type StorageOptions, storageRules } from '../storage/options.js';
import { type Base, type BaseStats, basesOf, statsByBase } from '../table/bases.js';
import { checkWholeRead } from '../table/features.js';
import { type VersionInfo, historyOf, versionAsOf } from '../table/history.js';
import { type OpenTable, openTable } from '../table/open.js';
import { taggedVersion, tagsOf } from '../table/refs.js';
import type { DatasetStats, Snapshot } from '../table/snapshot.js';
import { Scan } from './scan.js';

/** One version of a dataset, for ever. There is nothing to close. */
export interface Dataset<Row = Record<string, unknown>> {
  readonly version: number;
  readonly schema: Schema;
  /** The other places that hold some of its files. */
  readonly bases: Base[];
  /** The value that each checkpoint had at this version. */
  readonly checkpoints: Record<string, string>;
  /** Without a predicate, this reads no data file. */
  countRows(where?: Predicate): Promise<number>;
  /**
   * Describes a read. Wrong options throw here, before any work.
   *
   * @example
   * const late = await flights.scan({ columns: ['origin'], where: gt('delay', 60) }).toArray();
   */
  scan<const Options extends ScanOptions<keyof Row & string> = {}>(
    options?: Options & ScanOptions,
  ): Scan<ScannedRow<Row, Options>>;
  /**
   * Cuts this version into parts that hold each of its rows exactly once. They are plain JSON, and
   * `scanPart` reads one anywhere.
   *
   * @example
   * await writer.writeParts(await source.shards({ count: 64 }), new URL('./embed.mjs', import.meta.url));
   */
  shards(options: ShardOptions): Promise<Shard[]>;
  /** Its rows, files and bytes. It reads nothing. */
  stats(): DatasetStats;
  /** The same for each base. The other files lie in the dataset's own folder. */
  baseStats(): BaseStats[];
  /** Every version of the dataset that has not been cleaned up, the oldest first. */
  versions(): Promise<VersionInfo[]>;
  /** The dataset's tags as they are now, each with its version. */
  tags(): Promise<Record<string, number>>;
  /** The newest version of the same dataset. */
  latest(): Promise<Dataset<Row>>;
  /** Reads every data and deletion file of this version, and lists those that are missing or damaged. */
  verify(): Promise<Verification>;
  /**
   * Makes a dataset that begins as this version, without copying its files. It tags this version, so
   * that a cleanup here spares them. Without storage options, the clone has this dataset's.
   */
  cloneTo(location: Location, options?: CloneOptions): Promise<Dataset<Row>>;
}

/** How to reach a clone. */
export interface CloneOptions extends StorageOptions {
  readonly signal?: AbortSignal;
}

/** Which version to open, and how to reach it. */
export interface OpenOptions extends StorageOptions {
  /** Default the latest. */
  readonly version?: number;
  readonly tag?: string;
  /** The version that was the latest at this time. */
  readonly asOf?: Date;
}

/** The rows that a scan with these options gives. */
export type ScannedRow<Row, Options> = Options extends { int64: 'number' } | { timestamps: 'date' }
  ? WithBigints<
      Projected<Row, Options>,
      | (Options extends { int64: 'number' } ? number : bigint)
      | (Options extends { timestamps: 'date' } ? Date : never)
    >
  : Projected<Row, Options>;

type Projected<Row, Options> = Options extends { columns: readonly (infer Name extends keyof Row)[] }
  ? Pick<Row, Name>
  : Row;

type WithBigints<Value, As> = Value extends bigint
  ? As
  : Value extends BigInt64Array | BigUint64Array
    ? number extends As
      ? Float64Array
      : Value
    : Value extends Date | TypedArray
      ? Value
      : Value extends Map<infer Key, infer Item>
        ? Map<WithBigints<Key, As>, WithBigints<Item, As>>
        : Value extends object
          ? { [Key in keyof Value]: WithBigints<Value[Key], As> }
          : Value;

/**
 * Opens one version of a dataset for reading. `Row` is taken on trust.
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
    throw invalidArgument('openDataset: give only one of version, tag and asOf.');
  const open = openTable(location, storage);
  const { table } = open;
  if (version !== undefined) return opened(open, await table.numbered(version), true);
  if (tag !== undefined) return opened(open, await taggedVersion(table, tag), true);
  return opened(open, await (asOf ? versionAsOf(table, asOf) : table.existing()), asOf !== undefined);
}

function opened<Row>(open: OpenTable, snapshot: Snapshot, isPinned = false): Dataset<Row> {
  checkWholeRead(snapshot, open.table.store.uri);
  return new OpenDataset(open, snapshot, isPinned);
}

class OpenDataset<Row> implements Dataset<Row> {
  readonly version: number;
  readonly schema: Schema;
  readonly bases: Base[];
  readonly checkpoints: Record<string, string>;
  readonly #open: OpenTable;
  readonly #snapshot: Snapshot;
  /** The caller chose the version, rather than take the latest. */
  readonly #isPinned: boolean;

  constructor(open: OpenTable, snapshot: Snapshot, isPinned: boolean) {
    this.#isPinned = isPinned;
    this.#open = open;
    this.#snapshot = snapshot;
    this.version = snapshot.version;
    this.schema = plainCopy(snapshot.schema);
    this.bases = basesOf(snapshot);
    this.checkpoints = snapshot.checkpoints;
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

  shards(options: ShardOptions): Promise<Shard[]> {
    return shardsOf(this.#snapshot, this.#open.resolver, options);
  }

  stats(): DatasetStats {
    return this.#snapshot.stats;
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
    return opened(this.#open, await this.#open.table.existing());
  }

  async cloneTo(location: Location, options?: CloneOptions): Promise<Dataset<Row>> {
    const { signal, ...storage } = checkOptions<CloneOptions>('cloneTo', options, {
      ...storageRules,
      signal: aSignal,
    });
    const clone = openTable(location, storage, this.#open.resolver);
    await cloneVersion(this.#open.table, this.#snapshot, clone, signal);
    return opened(clone, clone.table.lastSeen ?? (await clone.table.existing()));
  }
}
