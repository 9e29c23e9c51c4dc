import type { Batch } from '../binding/addon.js';
import { fromNative } from '../binding/load.js';
import { ValueRejection } from '../columns/value-rejection.js';
import { LanceError, amended, invalidArgument } from '../errors.js';
import { queryOfColumns } from '../fragments/scan.js';
import { type ReadPlan, type ScanOptions, project, rowsBetween, scanRules } from '../operations/scan/plan.js';
import { checkFormat, checkOptions, isRecord } from '../options.js';
import { type Shard, checkShard } from '../parts/shard.js';
import type { ColumnOf } from '../schema/column-names.js';
import type { Json } from '../schema/row-types.js';
import { SPLIT_FORMAT, type Split, readSplit } from '../sources/files/split.js';
import { storeAt } from '../storage/location.js';
import {
  type StorageOptions,
  storageOptionsOf,
  storageRules,
  withoutStorageOptions,
} from '../storage/options.js';
import { caller, method, option, phrase } from '../wording.js';
import { type ScannedRow, openDataset } from './dataset.js';
import { Scan } from './scan.js';

/** The options of {@link scanPart}: the storage options, and which of the part's rows and columns to read. */
export type ScanPartOptions<Column extends string = string> = StorageOptions &
  Omit<ScanOptions, 'shard' | 'where'> &
  Pick<ScanOptions<Column>, 'where'>;

/**
 * Opens a scan of a shard or a split of files, in any thread or process. The type `Row` is not checked
 * against the schema.
 *
 * Fails with `INVALID_ARGUMENT` if `part` is neither, `NOT_FOUND` if a shard's version has been cleaned up,
 * and `UNSUPPORTED` if a later lancewright made the part.
 *
 * @example
 * export default async function* (part, { storage }) {
 *   for await (const row of (await scanPart(part, storage)).rows()) yield enrich(row);
 * }
 */
export async function scanPart<Row = Record<string, unknown>>(
  part: Shard | Split | Json,
  options?: ScanPartOptions<ColumnOf<NoInfer<Row>>>,
): Promise<Scan<ScannedRow<Row, {}>>> {
  const { shard: _, ...rules } = scanRules;
  const checked = checkOptions<ScanPartOptions>('scanPart', options, {
    ...storageRules,
    ...rules,
  });
  const [storage, reading] = [storageOptionsOf(checked), withoutStorageOptions(checked)];
  if (isRecord(part) && part.kind === 'files') {
    checkFormat(part, 'files', 'a split of files', SPLIT_FORMAT);
    return new Scan(planSplit(part as unknown as Split, storage, reading));
  }
  if (!isRecord(part) || part.kind !== 'shard')
    checkFormat(part, 'shard', 'a shard or a split of files', Infinity);
  checkShard(part);
  const dataset = await openDataset<Row>(part.location, {
    ...storage,
    version: part.version,
  }).catch((cause: unknown) => {
    if (!(cause instanceof LanceError) || cause.code !== 'NOT_FOUND') throw cause;
    const { problem, remedy } = cause.wording;
    throw amended(cause, {
      problem: phrase`The shard cannot be read. ${problem}`,
      remedy: [...remedy, phrase`to keep a version for its shards, ${method('tag')} it`],
      cause,
    });
  });
  return dataset.scan({ ...reading, shard: part } as {});
}

function planSplit(split: Split, storage: StorageOptions, options: Omit<ScanOptions, 'shard'>): ReadPlan {
  const { columns, where, shuffle, offset = 0, limit = Infinity, signal, ...decoding } = options;
  if (shuffle !== undefined)
    throw invalidArgument(
      phrase`${caller('scanPart')}files are read in order, so ${option('shuffle')} is only for the shards of a dataset.`,
    );
  if (!isRecord(split.schema) || !Array.isArray(split.sections))
    throw invalidArgument('This split has been changed since it was made.');
  const { read, outputs, filter, schema } = project(split.schema, columns, where);
  const files = readSplit(split, storage);
  const isAll = columns === undefined && where === undefined && offset === 0 && limit === Infinity && !signal;

  async function* batches(stop: AbortSignal | undefined): AsyncGenerator<Batch> {
    const query = queryOfColumns(
      read.map((index) => split.schema.fields[index]!),
      outputs,
      filter,
    );
    let seen = 0;
    for await (const part of files.read({ held: [], ignoresNew: false, mayRestart: false, signal: stop })) {
      for (const { record, line, code, problem, path, value } of part.rejects)
        throw new ValueRejection(value, problem, 'correct it', code).inCall(seen + record, path, {
          file: part.file,
          line,
        });
      seen += part.batch.rows;
      const batch = await query.apply(part.batch).catch((error: unknown) => {
        const failure = fromNative(error);
        throw amended(failure, {
          problem: phrase`${part.file}: ${failure.wording.problem}`,
          file: part.file,
        });
      });
      try {
        yield batch;
      } finally {
        batch.close();
      }
    }
  }
  return {
    ...decoding,
    schema,
    signal,
    knownRows: undefined,
    batches: (stop) => rowsBetween(batches(stop), offset, offset + limit),
    openStore: (uri) => storeAt(uri, storage),
    files: isAll ? files : undefined,
  };
}
