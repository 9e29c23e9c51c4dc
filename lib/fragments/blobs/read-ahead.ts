// Reads many blobs one after another. Small ones are fetched ahead of their turn, and neighbours with one request.
import { onAbort } from '../../async/abort.js';
import { openStream } from '../../async/stream.js';
import { type BlobContent, LazyBlob, PIECE_BYTES } from '../../columns/blobs/handle.js';
import {
  type BlobSource,
  consumedStreams,
  hasBeenRead,
  isStream,
  isWebBlob,
} from '../../columns/blobs/inputs.js';
import { bytesOf, kindOf } from '../../columns/values/kinds.js';
import { LanceError } from '../../errors.js';
import { type Fetch, MAX_GAP, StoredBlob, rangesOf } from './stored.js';

/** The bytes of one blob, in order. */
export type Pieces = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

const MAX_REQUESTS_AHEAD = 16;
const MAX_BYTES_AHEAD = 16 << 20;

/**
 * Gives the pieces of each blob. They must be consumed before those of the next blob are asked for. `stopped` ends the
 * requests, and closes a stream that is being read.
 */
export async function* readInTurn(
  blobs: readonly BlobSource[],
  stopped?: AbortSignal,
): AsyncGenerator<Pieces> {
  const ahead: { bytes: number; blobs: Promise<Pieces[]> }[] = [];
  const bytesAhead = (): number => ahead.reduce((sum, { bytes }) => sum + bytes, 0);
  for (let next = 0; next < blobs.length || ahead.length > 0;) {
    while (next < blobs.length && ahead.length < MAX_REQUESTS_AHEAD && bytesAhead() < MAX_BYTES_AHEAD) {
      const run = runAt(blobs, next);
      const started = run.length > 0 ? fetchRun(run, stopped) : start(blobs[next]!, stopped);
      // A failure is reported when its turn comes.
      started.blobs.catch(() => {});
      ahead.push(started);
      next += Math.max(run.length, 1);
    }
    yield* await ahead.shift()!.blobs;
  }
}

/** The stored blobs from `first` on that one request can fetch. */
function runAt(blobs: readonly BlobSource[], first: number): StoredBlob[] {
  const run: StoredBlob[] = [];
  for (let index = first; index < blobs.length; index++) {
    const blob = blobs[index];
    const content: BlobContent | undefined = blob instanceof LazyBlob ? blob.whole : undefined;
    if (!(content instanceof StoredBlob) || content.size === 0) break;
    const { file, end } = run.at(-1) ?? { file: content.file, end: content.position };
    const isNext = content.position >= end && content.position - end <= MAX_GAP;
    const isInFile = content.file.store === file.store && content.file.key === file.key;
    if (!isNext || !isInFile || content.end - (run[0] ?? content).position > PIECE_BYTES) break;
    run.push(content);
  }
  return run;
}

function fetchRun(
  run: readonly StoredBlob[],
  stopped: AbortSignal | undefined,
): { bytes: number; blobs: Promise<Pieces[]> } {
  const [first, last] = [run[0]!.position, run.at(-1)!.end];
  const all = run[0]!.fetch(first, [last - first], stopped);
  const fetch: Fetch = async (position, lengths) => rangesOf((await all)[0]!, position - first, lengths);
  const reads = run.map(async (blob) => [await blob.read(0, blob.size, stopped, fetch)]);
  return { bytes: last - first, blobs: Promise.all(reads) };
}

/** Begins to read a blob. A stream is left alone until its turn, since its source may depend on that order. */
function start(
  blob: BlobSource,
  stopped: AbortSignal | undefined,
): { bytes: number; blobs: Promise<Pieces[]> } {
  if (ArrayBuffer.isView(blob)) return { bytes: 0, blobs: Promise.resolve([[blob]]) };
  if (isStream(blob)) return { bytes: 0, blobs: Promise.resolve([checkedStream(blob, stopped)]) };
  // The size of a Blob is not relied on: Node gives that of a file of 4 GiB or more modulo 2^32.
  const pieces = isWebBlob(blob) ? blob.stream()[Symbol.asyncIterator]() : blob.pieces(stopped);
  const bytes = Math.min(blob.size, 2 * PIECE_BYTES);
  async function* following(first: IteratorResult<Uint8Array>): AsyncGenerator<Uint8Array> {
    if (first.done) return;
    try {
      yield first.value;
      yield* pieces;
    } finally {
      await pieces.return?.(undefined);
    }
  }
  return { bytes, blobs: pieces.next().then((first) => [following(first)]) };
}

async function* checkedStream(
  stream: AsyncIterable<unknown>,
  stopped: AbortSignal | undefined,
): AsyncGenerator<Uint8Array> {
  if (hasBeenRead(stream))
    throw new LanceError('INVALID_VALUE', 'The stream of a blob has been read from already.', {
      remedy: 'give each blob a new stream',
    });
  consumedStreams.add(stream);
  const open = openStream(stream);
  const unwatch = onAbort(stopped, () => void open.close());
  let next;
  try {
    while (!(next = await open.next()).done) {
      const bytes = bytesOf(next.value);
      if (!bytes)
        throw new LanceError('INVALID_VALUE', `The stream of a blob gave ${kindOf(next.value)}, not bytes.`, {
          remedy: 'make it give Buffers, and set no encoding on it',
        });
      yield bytes;
    }
    // A web stream that has been cancelled ends as if it were whole.
    stopped?.throwIfAborted();
  } finally {
    unwatch();
    if (!next?.done) await open.close();
  }
}
