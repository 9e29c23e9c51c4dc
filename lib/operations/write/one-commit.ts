import { streamsIn } from '../../columns/blobs/inputs.js';
import { LanceError } from '../../errors.js';
import { closeUnread, rowsIn } from '../../ingest/source-reader.js';
import { skipsBadRows } from '../../ingest/write-progress.js';
import { TypesWidened } from '../../sources/files/reading.js';
import type { SourceKind } from '../../sources/source.js';
import { hasBlobs } from '../../table/fields.js';
import type { Snapshot } from '../../table/snapshot.js';
import type { WriterContext } from '../../transaction/context.js';
import type { WriteResult } from '../result.js';
import type { WriteOptions } from './options.js';
import { PendingWrite } from './pending-write.js';

/**
 * The most rows of a write that starts from a cached version. Writing so few again on a rare occasion costs
 * less than a request each time.
 */
const MAX_ASSUMING_ROWS = 10_000;

/** Errors that a stale cached version cannot have caused, after which the write is not repeated. */
const FINAL_CODES = new Set(['STORAGE', 'COMMIT_UNKNOWN', 'INTERNAL']);

/**
 * Writes all of `source` in one commit. It starts again if a cached version or the inferred types of files
 * prove wrong.
 */
export async function writeInOneCommit(
  context: WriterContext,
  source: SourceKind,
  options: WriteOptions,
): Promise<WriteResult> {
  const assumed = assumedVersion(context, source, options);
  if (assumed) {
    const head = context.table.listAhead(options.signal);
    try {
      const start = { latest: assumed, isSnapshotAssumed: true, head };
      return await new PendingWrite(context, options, start).run(source);
    } catch (error) {
      await head();
      if (!(error instanceof LanceError) || FINAL_CODES.has(error.code)) throw error;
    }
  }
  // A bad row must be reported once, so a write that skips them learns all types before it starts.
  if (source.kind === 'files' && !skipsBadRows(options)) {
    try {
      return await run(context, { ...source, mayRestart: true }, options);
    } catch (error) {
      if (!(error instanceof TypesWidened)) throw error;
      return run(context, { ...source, files: error.again ?? source.files }, options);
    }
  }
  return run(context, source, options);
}

async function run(context: WriterContext, source: SourceKind, options: WriteOptions): Promise<WriteResult> {
  const write = await PendingWrite.begin(context, options).catch(async (error: unknown) => {
    if (options.signal?.aborted) await closeUnread(source);
    throw error;
  });
  return write.run(source);
}

/**
 * The cached version from which a small append or upsert to a remote store may start, so that its one listing
 * runs beside the upload. That is only for a write that can be repeated unnoticed, should the schema have changed since.
 */
function assumedVersion(
  { table }: WriterContext,
  source: SourceKind,
  options: WriteOptions,
): Snapshot | undefined {
  const { mode = 'append', checkpoint, onBadRow, onProgress, signal } = options;
  const last = table.lastSeen;
  if (
    !last ||
    table.store.capabilities?.isLocal ||
    (mode !== 'append' && mode !== 'upsert') ||
    onBadRow ||
    onProgress ||
    signal?.aborted
  )
    return undefined;
  if (options.newBases || options.targetBases) return undefined;
  if (checkpoint && last.checkpoints[checkpoint.name] === checkpoint.value) return undefined;
  if (source.kind !== 'array' || rowsIn(source)! > MAX_ASSUMING_ROWS) return undefined;
  // The stream of a blob can be read only once.
  return hasBlobs(last.fields) || streamsIn(source.items).length > 0 ? undefined : last;
}
