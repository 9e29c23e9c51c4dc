// Cuts a version into shards.
import { addon, fromNative } from '../binding/load.js';
import { decodeRows } from '../columns/decode.js';
import { LanceError, invalidArgument } from '../errors.js';
import { blobBytesOf } from '../fragments/blobs/sizes.js';
import { scanFragments } from '../fragments/scan.js';
import { type Rules, aName, aSignal, aWholeNumber, checkOptions } from '../options.js';
import { checkKey } from '../schema/key.js';
import { MAX_PARTS } from '../schema/limits.js';
import { widthOf } from '../schema/logical-type.js';
import type { DataType } from '../schema/types.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import { toNumber } from '../table/messages.js';
import { type Snapshot, bytesOfFiles, liveRowsOf } from '../table/snapshot.js';
import { caller, option, phrase } from '../wording.js';
import { type Bound, SHARD_FORMAT, type Shard } from './shard.js';

/**
 * How to cut a version: into `count` shards, into shards of about `bytes` as stored, or into up to `count`
 * ranges of `key`.
 */
export type ShardOptions<Column extends string = string> = (
  | { readonly count: number; readonly key?: Column | undefined; readonly bytes?: undefined }
  | { readonly bytes: number; readonly key?: undefined; readonly count?: undefined }
) & { readonly signal?: AbortSignal | undefined };

/** With this many sampled values in each range, its size is within about a tenth of its share. */
const SAMPLES_PER_RANGE = 400;
const SAMPLES = { min: 100_000, max: 4_000_000 };

const rules: Rules<ShardOptions> = {
  count: aWholeNumber(1, MAX_PARTS),
  bytes: aWholeNumber(1),
  key: aName,
  signal: aSignal,
};

type Selection = Pick<Shard, 'offset' | 'limit' | 'key'>;

export async function shardsOf(
  snapshot: Snapshot,
  resolver: BasePathResolver,
  options: ShardOptions,
): Promise<Shard[]> {
  const { count, bytes, key, signal } = checkOptions<ShardOptions>('shards', options, rules);
  if ((count === undefined) === (bytes === undefined) || (key !== undefined && count === undefined))
    throw invalidArgument(
      phrase`${caller('shards')}give { ${option('count')} }, { ${option('bytes')} }, or { ${option('key')}, ${option('count')} }.`,
    );
  const { rows } = snapshot.stats;
  const selections =
    key !== undefined
      ? await byKey(snapshot, resolver, key, count!, signal)
      : between(
          count === undefined
            ? await cutsByBytes(snapshot, resolver, bytes!, signal)
            : Array.from({ length: count }, (_, index) => Math.ceil((rows * index) / count)),
          rows,
        );
  const version = { location: resolver.root.uri, version: snapshot.version, commit: snapshot.commitId };
  return selections.map((selection) => ({ kind: 'shard', format: SHARD_FORMAT, ...version, ...selection }));
}

function between(starts: readonly number[], rows: number): Selection[] {
  return starts.map((offset, index) => ({ offset, limit: (starts[index + 1] ?? rows) - offset }));
}

/** The first row of each shard of about `bytes`. All rows of a fragment are taken to have the same size. */
async function cutsByBytes(
  snapshot: Snapshot,
  resolver: BasePathResolver,
  bytes: number,
  signal: AbortSignal | undefined,
): Promise<number[]> {
  const { fragments, fields } = snapshot;
  const blobBytes = await blobBytesOf({ resolver, basePaths: snapshot, fragments, fields, signal });
  const parts = fragments.map((fragment, index) => ({
    rows: liveRowsOf(fragment),
    width:
      Math.max(1, bytesOfFiles(fragment) + blobBytes[index]!) / Math.max(1, toNumber(fragment.physicalRows)),
  }));
  const total = parts.reduce((sum, { rows, width }) => sum + rows * width, 0);
  const count = Math.max(1, Math.min(Math.ceil(total / bytes), snapshot.stats.rows));
  if (count > MAX_PARTS)
    throw new LanceError(
      'LIMIT_EXCEEDED',
      phrase`${caller('shards')}that would make more than ${MAX_PARTS} shards.`,
      { remedy: phrase`raise ${option('bytes')}` },
    );
  const starts = new Set([0]);
  let [firstRow, firstByte, next] = [0, 0, 1];
  for (const { rows, width } of parts) {
    for (; next < count && (total * next) / count < firstByte + rows * width; next++)
      starts.add(firstRow + Math.floor(((total * next) / count - firstByte) / width));
    [firstRow, firstByte] = [firstRow + rows, firstByte + rows * width];
  }
  return [...starts];
}

/**
 * Cuts a version into ranges of a column. It scans the column once, so it needs no statistics, and that also
 * shows which span of rows holds each range.
 */
async function byKey(
  snapshot: Snapshot,
  resolver: BasePathResolver,
  column: string,
  count: number,
  signal: AbortSignal | undefined,
): Promise<Selection[]> {
  const { fields: columns } = snapshot.schema;
  checkKey([column], columns);
  const index = columns.findIndex(({ name }) => name === column);
  const { rows } = snapshot.stats;
  if (rows === 0 || columns[index]!.type.kind === 'null')
    return [{ offset: 0, limit: rows, key: { column } }];

  const samples = Math.min(Math.max(count * SAMPLES_PER_RANGE, SAMPLES.min), SAMPLES.max);
  const sampler = new (addon().KeySampler)(Math.min(1, samples / rows));
  const plan = {
    resolver,
    basePaths: snapshot,
    fragments: snapshot.fragments,
    fields: [snapshot.fields[index]!],
    outputs: 1,
    signal,
  };
  const failed = (error: unknown): Promise<never> => Promise.reject(fromNative(error));
  for await (const batch of scanFragments(plan)) await sampler.add(batch).catch(failed);
  const batch = await sampler.finish(count).catch(failed);

  const types = {
    least: boundTypeOf(columns[index]!.type),
    offset: { kind: 'float64' },
    limit: { kind: 'float64' },
  } as const;
  const fields = Object.entries(types).map(([name, type]) => ({ name, type }));
  const ranges = decodeRows(batch.exportAndClose(), fields, {}) as {
    least: unknown;
    offset: number;
    limit: number;
  }[];
  const bounds = ranges.map(({ least }) => (least === null ? undefined : boundOf(least)));
  return ranges.map(({ offset, limit }, number) => {
    const [gte, lt] = [bounds[number], bounds[number + 1]];
    return {
      // A shard's span is counted by the manifest, which for old writers' deletions differs from a scan.
      ...(snapshot.countsDeletions ? { offset, limit } : { offset: 0, limit: rows }),
      key: { column, ...(gte !== undefined && { gte }), ...(lt !== undefined && { lt }) },
    };
  });
}

/** The type in which the addon gives a column's bounds without loss. */
function boundTypeOf(type: DataType): DataType {
  if (type.kind.startsWith('float')) return { kind: 'float64' };
  return type.kind === 'timestamp' || type.kind === 'date'
    ? { kind: widthOf(type) === 8 ? 'int64' : 'int32' }
    : type;
}

function boundOf(value: unknown): Bound {
  if (ArrayBuffer.isView(value)) return Buffer.from(value as Uint8Array).toString('hex');
  return typeof value === 'boolean' || Number.isFinite(value) ? Number(value) : String(value);
}
