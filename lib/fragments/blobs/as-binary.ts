// Fetches the blobs of batches, for outputs that have no handles: Arrow, files and SQL.
import type { Batch, Query } from '../../binding/addon.js';
import { yieldAndClose } from '../../binding/batches.js';
import { addon, native } from '../../binding/load.js';
import type { BlobSource } from '../../columns/blobs/inputs.js';
import { blobOf } from '../../columns/blobs/references.js';
import { LanceError } from '../../errors.js';
import { MAX_ROW_BYTES } from '../../schema/limits.js';
import { type Field, contains } from '../../schema/types.js';
import { queryOfColumns } from '../scan.js';
import { readInTurn } from './read-ahead.js';

/** The most bytes of blobs in a batch of several rows. */
const BATCH_BYTES = 16 << 20;

/**
 * Gives the rows of `batches`, whose first columns are `columns`, with binary values in place of blobs. Each batch is
 * closed when the next is asked for.
 */
export function withBlobBytes(
  batches: AsyncGenerator<Batch>,
  columns: readonly Field[],
  signal: AbortSignal | undefined,
): AsyncGenerator<Batch> {
  if (!columns.some(({ type }) => contains(type, 'blob'))) return batches;
  return (async function* () {
    const query = queryOfColumns(columns);
    for await (const batch of batches) yield* fetchBlobs(query, batch, signal);
  })();
}

/** Gives the rows of a batch of the query's columns in one or more batches, with binary values in place of blobs. */
export async function* fetchBlobs(
  query: Query,
  batch: Batch,
  signal: AbortSignal | undefined,
  pending?: readonly BlobSource[],
): AsyncGenerator<Batch> {
  const blobs = native(() => addon().blobReferences(query, batch)).map((one) => blobOf(one, pending));
  const bytes = blobs.reduce((sum, blob) => sum + ('size' in blob ? blob.size : 0), 0);
  if (bytes > BATCH_BYTES && batch.rows > 1) {
    const rows = Math.ceil(batch.rows / Math.ceil(bytes / BATCH_BYTES));
    for (let start = 0; start < batch.rows; start += rows) {
      const part = batch.slice(start, Math.min(rows, batch.rows - start));
      try {
        yield* fetchBlobs(query, part, signal, pending);
      } finally {
        part.close();
      }
    }
    return;
  }
  if (bytes > MAX_ROW_BYTES) throw tooLarge();
  const values: Uint8Array[] = [];
  let read = 0;
  for await (const pieces of readInTurn(blobs, signal)) {
    const all = [];
    for await (const piece of pieces) {
      if ((read += piece.length) > MAX_ROW_BYTES) throw tooLarge();
      // A stream that a caller gave may reuse its buffer.
      all.push(pending ? Buffer.from(piece) : piece);
    }
    values.push(all.length === 1 ? all[0]! : Buffer.concat(all));
    signal?.throwIfAborted();
  }
  yield* yieldAndClose(native(() => addon().withBlobBytes(query, batch, values)));
}

function tooLarge(): LanceError {
  const problem = `The blobs of a row exceed ${MAX_ROW_BYTES / 1e6} MB, which is the limit for a row of binary values.`;
  return new LanceError('LIMIT_EXCEEDED', problem, {
    remedy: ['leave the column out', 'read the rows as objects, and stream each blob'],
  });
}
