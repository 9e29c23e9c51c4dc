// An upsert must open every fragment to look for its keys. On a remote store it fetches their ends while its own rows
// are still being written.
import { setMaxListeners } from 'node:events';
import { onAbort } from '../async/abort.js';
import { Semaphore } from '../async/semaphore.js';
import { concurrencyOf } from '../storage/capabilities.js';
import type { BasePathResolver } from '../table/base-path-resolver.js';
import { isOurFileName } from '../table/file-names.js';
import { toNumber } from '../table/messages.js';
import type { Snapshot } from '../table/snapshot.js';
import { TAIL_BYTES, remoteStoreOf } from './file-reads.js';

/** The share of the bytes to read ahead that may be fetched here. The cache must keep them until they are used. */
const WARMED_SHARE = 1 / 2;

/**
 * Puts the end of each remote fragment's only data file into the resolver's cache, unless they are too many together.
 * A failure is left for the search to meet again. Gives the function that stops it, if it has anything to do.
 */
export function warmCache(
  resolver: BasePathResolver,
  snapshot: Snapshot,
  signal: AbortSignal | undefined,
): (() => void) | undefined {
  const { cache, aheadBytes } = resolver.reads;
  if (!cache || resolver.root.capabilities?.isLocal) return undefined;
  const tails = snapshot.fragments.flatMap((fragment) => {
    const [file, ...others] = fragment.files;
    if (!file || others.length > 0 || !isOurFileName(file.path ?? '')) return [];
    if (!remoteStoreOf(resolver, snapshot, fragment)) return [];
    const end = toNumber(file.fileSizeBytes);
    return [{ ...resolver.ofDataFile(snapshot, file), start: Math.max(0, end - TAIL_BYTES), end }];
  });
  if (tails.reduce((bytes, { start, end }) => bytes + end - start, 0) > aheadBytes * WARMED_SHARE)
    return undefined;

  const [stop, permits] = [new AbortController(), new Semaphore(concurrencyOf(resolver.root))];
  setMaxListeners(0, stop.signal);
  const unwatch = onAbort(signal, () => stop.abort());
  for (const { store, key, start, end } of tails) {
    cache.load(store, key, () =>
      permits.run(async () => {
        stop.signal.throwIfAborted();
        const bytes = await store.get(key, { start, end }, { signal: stop.signal });
        return bytes.length === end - start ? bytes : undefined;
      }),
    );
  }
  return () => (unwatch(), stop.abort());
}
