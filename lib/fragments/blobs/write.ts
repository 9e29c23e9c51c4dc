// Writes a batch that has blobs: first their bytes to the blob files, and then the rows that describe them.
import { isYieldDue, yieldToEventLoop } from '../../async/yielding.js';
import type { Batch, FileWriter } from '../../binding/addon.js';
import { native } from '../../binding/load.js';
import type { BlobSource } from '../../columns/blobs/inputs.js';
import { blobOf, contentOf, pendingIndexOf } from '../../columns/blobs/references.js';
import type { BasePathResolver } from '../../table/base-path-resolver.js';
import { ExternalBlob } from './external.js';
import { type Pieces, readInTurn } from './read-ahead.js';

/** The most bytes that are copied to the addon at once. */
const COPY_BYTES = 1 << 20;

export interface BlobWrite {
  readonly writer: FileWriter;
  /** The dataset that is written to. */
  readonly resolver: BasePathResolver;
  readonly pending: readonly BlobSource[] | undefined;
  /** Aborted once the writer has been discarded. */
  readonly stopped: AbortSignal;
  /** Awaits a promise of the writer, and converts its failure to the store's error or a `LanceError`. */
  readonly withWriteError: (call: Promise<void>) => Promise<void>;
}

/** Writes all `rows`, which the writer has conformed, and closes them. The error of a stream is thrown as it is. */
export async function writeWithBlobs(rows: Batch, write: BlobWrite): Promise<void> {
  const { writer, withWriteError } = write;
  try {
    for (let start = 0; start < rows.rows;) {
      const rest = rows.slice(start, rows.rows - start);
      try {
        const [count, references] = native(() => writer.reserveRows(rest));
        await storeBlobs(references, write);
        rest.truncate(count);
        if (!native(() => writer.push(rest, false, [])).hasRoom) await withWriteError(writer.drain());
        start += count;
      } finally {
        rest.close();
      }
    }
  } finally {
    rows.close();
  }
}

async function storeBlobs(references: readonly string[], write: BlobWrite): Promise<void> {
  const { writer, resolver, pending, stopped } = write;
  const kept = references.map((reference) => keptExternal(reference, resolver));
  const copied = readInTurn(
    references.flatMap((one, index) => (kept[index] ? [] : [blobOf(one, pending)])),
    stopped,
  );
  for (const external of kept) {
    if (!external) await append((await copied.next()).value as Pieces, write);
    native(() => writer.endBlob(external?.descriptor));
  }
}

/** An external blob stays where it is while its row moves within its dataset. Any other dataset gets its bytes. */
function keptExternal(reference: string, { root }: BasePathResolver): ExternalBlob | undefined {
  const content = pendingIndexOf(reference) === undefined ? contentOf(reference) : undefined;
  return content instanceof ExternalBlob && content.resolver.root.uri === root.uri ? content : undefined;
}

async function append(pieces: Pieces, { writer, withWriteError }: BlobWrite): Promise<void> {
  for await (const piece of pieces) {
    for (let at = 0; at < piece.length; at += COPY_BYTES) {
      if (!native(() => writer.appendBlob(piece.subarray(at, at + COPY_BYTES))))
        await withWriteError(writer.drainBlobs());
      else if (isYieldDue()) await yieldToEventLoop();
    }
  }
}
