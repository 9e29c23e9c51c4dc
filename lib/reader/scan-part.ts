import type { Batch } from '../binding/addon.js';
import { fromNative } from '../binding/load.js';
import { ValueRejection } from '../columns/value-rejection.js';
import { LanceError, hasCode, invalidArgument } from '../errors.js';
import { queryOfColumns } from '../fragments/scan.js';
import { type ReadPlan, type ScanOptions, project, scanRules } from '../operations/scan/plan.js';
import { checkFormat, checkOptions, isRecord } from '../options.js';
import { type Shard, checkShard } from '../parts/shard.js';
import type { Json } from '../schema/row-types.js';
import { SPLIT_FORMAT, type Split, readSplit } from '../sources/files/split.js';
import { storeAt } from '../storage/location.js';
import {
  type StorageOptions,
  storageOptionsOf,
  storageRules,
  withoutStorageOptions,
} from '../storage/options.js';
import { type ScannedRow, openDataset } from './dataset.js';
import { Scan } from './scan.js';

/** How to reach a part, and what to read of it. */
export type ScanPartOptions = StorageOptions & Omit<ScanOptions, 'shard'>;

/**
 * Reads a shard or a split of files, in any thread or process. `Row` is taken on trust.
 *
 * @example
 * export default async function* (part, { storage }) {
 *   for await (const row of (await scanPart(part, storage)).rows()) yield enrich(row);
 * }
 */
export async function scanPart<Row = Record<string, unknown>>(
  part: Shard | Split | Json,
  options?: ScanPartOptions,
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
    if (!hasCode(cause, 'NOT_FOUND')) throw cause;
    const remedy = 'To keep a version for its shards, tag it.';
    throw new LanceError(
      'NOT_FOUND',
      `The shard cannot be read. ${(cause as LanceError).message} ${remedy}`,
      { cause },
    );
  });
  return dataset.scan({ ...reading, shard: part } as {});
}

function planSplit(split: Split, storage: StorageOptions, options: Omit<ScanOptions, 'shard'>): ReadPlan {
  const { columns, where, limit = Infinity, signal, ...decoding } = options;
  if (!isRecord(split.schema) || !Array.isArray(split.sections))
    throw invalidArgument('This split has been changed since it was made.');
  const { read, outputs, filter, schema } = project(split.schema, columns, where);
  const files = readSplit(split, storage);
  const isAll = columns === undefined && where === undefined && limit === Infinity && !signal;

  async function* batches(stop: AbortSignal | undefined): AsyncGenerator<Batch> {
    const query = queryOfColumns(
      read.map((index) => split.schema.fields[index]!),
      outputs,
      filter,
    );
    let [seen, remaining] = [0, limit];
    for await (const part of remaining > 0
      ? files.read({ held: [], ignoresNew: false, mayRestart: false, signal: stop })
      : []) {
      for (const { record, line, code, problem, path, value } of part.rejects)
        throw new ValueRejection(value, problem, 'Correct it', code).inCall(seen + record, path, {
          file: part.file,
          line,
        });
      seen += part.batch.rows;
      const batch = await query.apply(part.batch).catch((error: unknown) => {
        const { code, message } = fromNative(error);
        throw new LanceError(code, `${part.file}: ${message}`, { file: part.file });
      });
      try {
        batch.truncate(Math.min(remaining, batch.rows));
        remaining -= batch.rows;
        if (batch.rows > 0) yield batch;
      } finally {
        batch.close();
      }
      if (remaining === 0) return;
    }
  }
  return {
    ...decoding,
    schema,
    signal,
    knownRows: undefined,
    batches,
    open: (uri) => storeAt(uri, storage),
    files: isAll ? files : undefined,
  };
}
